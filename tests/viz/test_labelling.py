"""Labelling: nothing is lost, and nothing counts as a label until it is confirmed."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.viz import labelling
from dst_nb.viz.labelling import LabelFile, Labelling, corrected

VALUES = st.sampled_from([None, "a", "b"])


@pytest.fixture
def chats(demo):
    plain = [
        dst.Dialogue(each.id, [dst.Turn(turn.system, turn.user) for turn in each.turns])
        for each in demo["dev"]
    ]
    return dst.Corpus({"train": plain[:8]})


@pytest.fixture
def start(trained, tmp_path):
    tracker = trained.tracker
    return lambda corpus: Labelling(
        LabelFile(corpus, tmp_path / "done.jsonl"), tracker.schema, tracker, tmp_path / "runs"
    )


@given(st.lists(VALUES, min_size=1), st.data(), VALUES)
def test_a_correction_lasts_until_the_slot_next_changes(values, data, new):
    turn = data.draw(st.integers(0, len(values) - 1))
    states = [{"other": "x"} | ({"slot": value} if value else {}) for value in values]
    end = next((at for at in range(turn, len(values)) if values[at] != values[turn]), len(values))
    found = corrected(states, turn, "slot", new)
    assert [state.get("slot") for state in found] == [*values[:turn], *[new] * (end - turn), *values[end:]]
    assert all(state["other"] == "x" for state in found)


def test_the_least_certain_comes_first_and_a_draft_before_it(start, chats, trained):
    def sureness(dialogue):
        return sum(each.state_confidence for each in trained.tracker.track([dialogue])) / len(dialogue.turns)

    order = [each.id for each in sorted(chats["train"], key=sureness)]
    work = start(chats)
    assert work.dialogue.id == order[0]
    work.skip()
    work.set(0, "cinema-film", "Zebra")
    again = start(chats)
    assert again.dialogue.id == order[1] and again.states == work.states


def test_only_confirmed_dialogues_are_trained_on(start, chats, brief, tmp_path, monkeypatch):
    work = start(chats)
    with pytest.raises(dst.DstError, match="No training dialogue is confirmed"):
        work.retrain()
    first, states = work.dialogue.id, work.states
    work.confirm()
    work.set(0, "cinema-film", "Zebra")
    (done,) = dst.load_corpus(tmp_path / "done.jsonl").labelled("train")
    assert (done.id, [turn.state for turn in done.turns]) == (first, states)

    tiny = brief | {"starter": None}
    monkeypatch.setattr(labelling, "train", lambda corpus, **options: dst.train(corpus, **options | tiny))
    before = work.tracker
    assert work.retrain() == 1 and work.tracker is not before and work.states[0]["cinema-film"] == "Zebra"
    assert labelling.latest_tracker(tmp_path / "runs", work.schema).schema == work.tracker.schema
    with pytest.warns(dst.DstWarning, match="1 of the train dialogues.*no labels"):
        dst.train(tmp_path / "done.jsonl", out=tmp_path / "own", use_dev="no", **brief)


def test_a_review_starts_at_a_slip_and_keeps_the_rest(start, demo, trained, tmp_path):
    right = [each for each in demo["dev"] if dst.score(trained.tracker.track([each])).jga == 100][:4]
    slot, value = next(iter(right[2].turns[-1].state.items()))
    slip = replace(
        right[2],
        turns=[
            *right[2].turns[:-1],
            replace(right[2].turns[-1], state=right[2].turns[-1].state | {slot: "oops"}),
        ],
    )
    work = start(dst.Corpus({"train": right[:2], "test": [slip, right[3]]}))
    assert work.dialogue == slip
    work.set(len(slip.turns) - 1, slot, value)
    assert dst.load_corpus(tmp_path / "done.jsonl")["test"][0] == slip
    work.confirm()
    assert dst.load_corpus(tmp_path / "done.jsonl").splits == {"train": right[:2], "test": right[2:]}


def test_no_work_is_overwritten(start, chats, tmp_path):
    one, other = start(chats), start(chats)
    one.confirm()
    saved = (tmp_path / "done.jsonl").read_bytes()
    with pytest.raises(dst.DstError, match="Something else has changed"):
        other.confirm()
    renamed = [replace(each, turns=[dst.Turn(user="Other words")]) for each in chats["train"]]
    with pytest.raises(dst.DstError, match="another dialogue under the id"):
        start(dst.Corpus({"train": renamed}))
    with pytest.raises(dst.DstError, match="not be the corpus itself"):
        dst.label(tmp_path / "done.jsonl", out=tmp_path / "done.jsonl")
    assert (tmp_path / "done.jsonl").read_bytes() == saved


def test_the_widget_has_choices_and_the_texts_words_and_keeps_text_as_text(trained, tmp_path):
    schema = trained.tracker.schema.to_dict()
    schema["slots"]["cinema-day"] = {"values": ["Monday"], "closed": True}
    corpus = dst.Corpus({"train": [dst.Dialogue("<i>", [dst.Turn("", "<script> for Storm 42")])]})
    widget = dst.label(corpus, schema=schema, tracker=trained, out=tmp_path / "done.jsonl")
    editors = {each.description: each for each in widget.children[2].children}
    assert editors["cinema-day"].options[:3] == ("", "Monday", "dontcare")
    assert "Storm 42" in editors["cinema-film"].options and not (tmp_path / "done.jsonl").exists()
    assert "<script>" not in widget.still().data and "&lt;script&gt;" in widget.still().data
