"""Figures, tables, widgets and the report, on runs whose every name and word is awkward."""

import csv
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


def test_no_csv_has_a_formula_and_ours_read_back(folder, results, tmp_path):
    dst.save_table(results.slot_table(), tmp_path / "slots.csv")
    for path in (tmp_path / "slots.csv", folder / "slots.csv"):
        cells = {cell for row in csv.reader(path.read_text(encoding="utf-8").splitlines()) for cell in row}
        assert f"'{AWKWARD}" in cells and not any(cell.startswith("=") for cell in cells)
    assert set(results.slots["slot"]) == {AWKWARD, "area"}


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


def test_many_conditions_are_drawn_as_small_multiples():
    results = dst.Results.load(Path(__file__).parents[2] / "nbs" / "studies" / "out_of_task")
    conditions = len(results.summary().query("setup == setup.iloc[0]"))
    panels = [set(ax.get_legend_handles_labels()[1]) for ax in dst.plots.training_curves(results).axes]
    assert max(len(names - {"end of MTL"}) for names in panels) == 3
    assert len(set.union(*panels) - {"end of MTL"}) == conditions == 10
    assert "squad (4,719 of 130,319 rows)" in " ".join(dst.plots.differences(results).get_supxlabel().split())
