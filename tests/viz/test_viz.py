"""Figures, tables, widgets and the report, on runs whose every name and word is awkward."""

import base64
import csv
import html
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import dst_nb as dst

AWKWARD = "=1+1 <script>x</script> $x_{ $ caf\u00e9 \U0001f37f \u5317\u4eac"
pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_encoder):
    def dialogue(name, value):
        turn = dst.Turn(AWKWARD, f"{AWKWARD} {value}", {AWKWARD: value, "area": "north"})
        return dst.Dialogue(f"{AWKWARD} {name}", [turn, replace(turn, user="Thanks")])

    known, new = [dialogue(number, "old") for number in range(4)], [dialogue("new", AWKWARD)]
    folder = tmp_path_factory.mktemp("viz")
    dst.save_corpus(dst.Corpus({"train": known, "dev": known, "test": known + new}), folder / "$a$.jsonl")
    settings = {"encoder": tiny_encoder, "epochs": 2, "min_epoch_steps": 0, "aux_rows": 8, "mtl_epochs": 1}
    study = dst.Study(
        title=AWKWARD,
        corpus=folder / "$a$.jsonl",
        aux="demo-class",
        scheme=["itft", "mtl"],
        seeds=3,
        **settings,
    )
    study.run(folder / "study", progress=False)
    return folder / "study"


@pytest.fixture(scope="module")
def results(folder):
    return dst.Results.load(folder)


def test_the_report_is_self_contained_and_keeps_text_as_text(folder, tmp_path):
    page = dst.report(folder, export=tmp_path).read_text(encoding="utf-8")
    assert page.count("<script>") == 1 and html.escape(AWKWARD) in page and "First wrong turn" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    pictures = [base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]+)"', page)]
    assert len(pictures) == len(list(tmp_path.glob("*.pdf"))) == 7
    assert sum(html.escape(AWKWARD) in picture for picture in pictures) == 3
    assert {path.suffix for path in tmp_path.glob("scores-by-condition.*")} == {".md", ".tex", ".csv"}


def test_no_csv_has_a_formula_and_ours_read_back(folder, results, tmp_path):
    dst.save_table(results.slot_table(), tmp_path / "slots.csv")
    for path in (tmp_path / "slots.csv", folder / "slots.csv"):
        cells = {cell for row in csv.reader(path.read_text(encoding="utf-8").splitlines()) for cell in row}
        assert f"'{AWKWARD}" in cells and not any(cell.startswith("=") for cell in cells)
    assert set(results.slots["slot"]) == {AWKWARD, "area"}


def test_one_run_and_a_folder_of_runs_have_reports_too(folder, results, tmp_path):
    for name in results.runs["run"][:2]:
        shutil.copytree(folder / "runs" / name, tmp_path / name)
    assert "too few seeds" in dst.report(tmp_path).read_text(encoding="utf-8")
    assert "Test scores" in dst.report(tmp_path / name).read_text(encoding="utf-8")
    shutil.rmtree(tmp_path / name / "predictions")
    assert "not yet scored on test" in dst.report(tmp_path / name).read_text(encoding="utf-8")
    with pytest.raises(dst.DstError, match="holds no study"):
        dst.report(tmp_path / name / "model")


def test_the_figures_draw_the_tables_numbers(results):
    ax = Figure().subplots()
    assert dst.plots.differences(results.runs, "last_loss", ax=ax) is ax.figure
    drawn = [tuple(line.get_xdata()) for line in ax.lines]
    for row in results.compare("last_loss").itertuples():
        assert (row.low, row.high) in drawn and (row.difference,) in drawn

    losses = results.curves.query("phase == 'tracker'").groupby(["scheme", "epoch"])["loss"].mean()
    lines = {line.get_label(): line for line in dst.plots.loss_reduction(results).axes[0].lines}
    assert lines["MTL"].get_ydata() == pytest.approx((losses["baseline"] - losses["mtl"]).to_numpy())
    assert lines["end of MTL"].get_xdata()[0] == 1.5
    assert dst.plots.training_curves(results).axes[0].lines[0].get_ydata() == pytest.approx(
        losses["baseline"].to_numpy()
    )


def test_the_threshold_picks_the_high_oov_slots(results):
    assert [results.slot_table(threshold)["high-OOV slots"][0] for threshold in (0, 50, 51)] == [
        f"{AWKWARD}, area",
        AWKWARD,
        "",
    ]


def test_the_error_browser_filters_and_shows_two_runs(folder, results):
    first, second = (folder / "runs" / name for name in results.runs["run"][:2])
    filters, slider, page = dst.explore_errors(first, second).children
    assert slider.children[0].max == 5 and first.name in page.value and second.name in page.value
    slider.children[0].value = 4
    filters.children[2].value = True
    assert (
        slider.children[0].max == 1
        and html.escape(f"{AWKWARD} new") in page.value
        and "<script>" not in page.value
    )
    assert "unseen value" in page.value and "carried on" in page.value and "% sure" in page.value
    filters.children[0].value = "area"
    assert page.value == "No dialogue has such a mistake."


def test_the_error_browser_shows_the_mistakes_that_two_systems_share(tmp_path):
    gold = {"a": "1", "b": "2"}
    states = {"one": [{"a": "1"}, {"b": "2"}, gold], "other": [{"a": "1"}, gold, {}]}
    for name, own in states.items():
        rows = [{"dialogue_id": f"d{n}", "turn": 0, "predicted": own[n], "gold": gold} for n in range(3)]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    filters, slider, page = dst.explore_errors(tmp_path / "one.jsonl", tmp_path / "other.jsonl").children
    assert {each.label for each in filters.children if hasattr(each, "label")} == {"any"}
    for number, made_by in enumerate(["both", "only one", "only other"]):
        filters.children[3].value = made_by
        assert slider.children[0].max == 1 and f"Dialogue d{number}" in page.value
        assert ("wrong in both" in page.value) == (made_by == "both")


def test_many_conditions_are_drawn_as_small_multiples():
    results = dst.Results.load(Path(__file__).parents[2] / "nbs" / "studies" / "out_of_task")
    conditions = len(results.summary().query("setup == setup.iloc[0]"))
    panels = [set(ax.get_legend_handles_labels()[1]) for ax in dst.plots.training_curves(results).axes]
    assert max(len(names - {"end of MTL"}) for names in panels) == 3
    assert len(set.union(*panels) - {"end of MTL"}) == conditions == 10
    assert "squad (4,719 of 130,319 rows)" in " ".join(dst.plots.differences(results).get_supxlabel().split())


def test_typing_to_a_tracker(trained, demo):
    system, user, buttons, page = dst.explore_tracker(trained).children
    chat = trained.tracker.conversation()
    for turn in (*demo["train"][0].turns[:2], dst.Turn(AWKWARD, AWKWARD)):
        system.value, user.value = turn.system, turn.user
        buttons.children[0].click()
        state = chat.update(turn.user, turn.system)
    assert state and all(slot in page.value for slot in state) and user.value == ""
    assert html.escape(AWKWARD) in page.value and "<script>" not in page.value
    buttons.children[1].click()
    assert "script" not in page.value
