"""The error browser and the curve picker, moved by code as a hand would move them."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from matplotlib.colors import to_rgb

import dst_nb as dst

STUDIES = Path(__file__).parents[2] / "nbs" / "studies"
GOLD = {"a": "1", "b": "2"}


def write(path, states, **more):
    """A file with a dialogue of one turn for each predicted state."""
    rows = [
        {"dialogue_id": f"d{number}", "turn": 0, "predicted": state, "gold": GOLD} | more
        for number, state in enumerate(states)
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def labels(dropdown):
    return {label for label, value in dropdown.options if value}


def text_of(html):
    return " ".join(re.sub("<.*?>", " ", html, flags=re.DOTALL).split())


def test_a_mistake_that_two_systems_share_is_marked_and_counts_once(tmp_path):
    one = write(tmp_path / "one.jsonl", [{"a": "1"}, {"b": "2"}, GOLD])
    other = write(tmp_path / "other.jsonl", [{"a": "1"}, GOLD, {}])
    filters, slider, page = dst.explore_errors(one, other).children
    slot, kind, _, made_by = filters.children
    assert {each.label for each in (slot, kind, made_by)} == {"any"}
    assert labels(made_by) == {"both (1 new)", "only one (1 new)", "only other (2 new)"}
    assert labels(slot) == {"a (2 new)", "b (2 new)"} and labels(kind) == {"missed (4 new)"}
    for number, who in enumerate(["both", "only one", "only other"]):
        made_by.value = who
        assert slider.children[0].max == 1 and f"Dialogue d{number}" in page.value
        assert ("wrong in both" in page.value) == (who == "both")
    made_by.value, slot.value = "both", "a"
    assert page.value == "No dialogue has such a mistake."


@pytest.mark.parametrize("order", [1, -1])
def test_files_that_differ_by_a_dialogue_are_shown_on_the_others(tmp_path, order):
    files = [write(tmp_path / "long.jsonl", [{}] * 3), write(tmp_path / "short.jsonl", [{}] * 2)]
    with pytest.warns(dst.DstWarning, match="are scored: .*d2"):
        filters, slider, _ = dst.explore_errors(*files[::order]).children
    assert slider.children[1].value == "of 2 with such a mistake, among 2 dialogues that both have"
    assert labels(filters.children[3]) == {"both (4 new)"}


def test_the_gate_and_the_value_each_have_their_own_confidence(tmp_path):
    updates = {"b": {"gate": "span", "label": "none", "confidence": 0.37}}
    path = write(tmp_path / "mine.jsonl", [{"a": "1", "b": "3"}], updates=updates, confidence={"b": 0.9})
    shown = text_of(dst.explore_errors(path).still().data)
    assert "predicted 3 (90% sure)" in shown and "gate span (37% sure), should be none" in shown


@pytest.fixture(scope="module")
def run(demo, brief, tmp_path_factory):
    """A run with its corpus in memory, which is evaluated on dev and not on test."""
    dev = [each for each in demo["dev"] if len({slot[:4] for slot in each.turns[-1].state}) > 1][:3]
    corpus = dst.Corpus({"train": demo["train"][:12], "dev": dev, "test": demo["test"][:2]})
    run = dst.train(corpus, out=tmp_path_factory.mktemp("run"), **brief | {"epochs": 1})
    run.evaluate("dev", progress=False)
    return run, dev


@pytest.mark.parametrize("order", [1, -1])
def test_a_file_with_no_gold_is_read_against_the_corpus_of_the_run_beside_it(run, tmp_path, order):
    run, dev = run
    states = {each.id.upper(): [{"state": turn.state} for turn in each.turns] for each in dev}
    (tmp_path / "theirs.json").write_text(json.dumps(states))
    filters, _, page = dst.explore_errors(*[run, tmp_path / "theirs.json"][::order]).children
    assert [value for _, value in filters.children[3].options] == ["", f"only {run.path.name}"]
    assert "user:" in page.value and "no text" not in page.value


def test_a_file_of_one_domain_is_not_blamed_for_the_others(run, tmp_path):
    run, dev = run
    domain = min(dev[0].turns[-1].state).partition("-")[0]

    def turn_of(turn):
        state = {slot: value for slot, value in turn.state.items() if slot.startswith(domain)}
        return {"gt": state, "pr": state}

    path = tmp_path / "theirs.json"
    path.write_text(json.dumps({each.id: list(map(turn_of, each.turns)) for each in dev}))
    with pytest.warns(dst.DstWarning, match="gold states"):
        filters, slider, _ = dst.explore_errors(run, path).children
    assert all(label.startswith(domain) for label in labels(filters.children[0]))
    assert [value for _, value in filters.children[3].options] == ["", f"only {run.path.name}"]
    assert "a file does not cover" in slider.children[1].value


@pytest.mark.filterwarnings("ignore::dst_nb.DstWarning")
def test_a_run_beside_each_published_file(real_corpus, real_data, brief, tmp_path):
    test = real_corpus("multiwoz21-heldout")["test"]
    test = [each for each in test if "attraction-name" in each.turns[-1].state][:8]
    train = [replace(each, id=f"copy-{each.id}", turns=each.turns[:2]) for each in test]
    corpus = dst.Corpus({"train": train[:6], "dev": train[6:], "test": test})
    run = dst.train(corpus, out=tmp_path / "mine", **brief | {"epochs": 1})
    run.evaluate("test", progress=False)
    for name in ("trade_layout.json.gz", "gt_pr_layout.json", "mwzeval_layout.json.gz"):
        filters, slider, page = dst.explore_errors(run, real_data / "predictions" / name).children
        assert "among 8 dialogues that both have" in slider.children[1].value and "user:" in page.value
        assert {"both", "only mine"} <= {who for _, who in filters.children[3].options}
        domains = {label.partition("-")[0] for label in labels(filters.children[0])}
        assert (domains == {"attraction"}) == (name == "gt_pr_layout.json")


def test_the_curve_picker_draws_any_baseline_in_the_grey_that_it_names():
    results = dst.Results.load(STUDIES / "tracker_regimes").against(regime="SNG+MUL")
    figure = dst.explore_curves(results).still()
    assert "grey line is the baseline" in figure.get_suptitle()
    for ax in figure.axes[:2]:
        colours = {line.get_label(): to_rgb(line.get_color()) for line in ax.lines}
        assert [name for name, colour in colours.items() if len(set(colour)) == 1] == ["regime=SNG+MUL"]
