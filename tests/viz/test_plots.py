"""The figures draw the numbers of the tables, and nothing that was not measured."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import dst_nb as dst

SHIPPED = Path(__file__).parents[2] / "nbs" / "studies"


@pytest.fixture(scope="module")
def results():
    return dst.Results.load(SHIPPED / "out_of_task")


@pytest.fixture(scope="module")
def generators():
    return dst.Results.load(SHIPPED / "generator")


def test_differences_are_those_of_the_table(results):
    ax = Figure().subplots()
    assert dst.plots.differences(results.runs, "last_loss", ax=ax) is ax.figure
    drawn = [tuple(line.get_xdata()) for line in ax.lines]
    for row in results.compare("last_loss").dropna(subset="p").itertuples():
        assert (row.low, row.high) in drawn and (row.difference,) in drawn


def test_curves_are_means_over_seeds(results):
    curves = results.curves.query("setup == setup.iloc[0] and task in ['none', 'mrpc']")
    losses = curves.query("phase == 'tracker'").groupby(["scheme", "epoch"])["loss"].mean()
    lines = {line.get_label(): line for line in dst.plots.loss_reduction(curves).axes[0].lines}
    assert lines["MTL"].get_ydata() == pytest.approx((losses["baseline"] - losses["mtl"]).to_numpy())
    assert lines["end of MTL"].get_xdata()[0] == 3.5
    baseline = dst.plots.training_curves(curves).axes[0].lines[0]
    assert baseline.get_ydata() == pytest.approx(losses["baseline"].to_numpy())


def test_many_conditions_are_drawn_as_small_multiples(results):
    conditions = len(results.summary().query("setup == setup.iloc[0]"))
    panels = [set(ax.get_legend_handles_labels()[1]) for ax in dst.plots.training_curves(results).axes]
    assert max(len(names - {"end of MTL"}) for names in panels) == 3
    assert len(set.union(*panels) - {"end of MTL"}) == conditions == 10


def test_the_differences_are_narrow_enough_for_a_phone_and_name_the_samples(results):
    figure = dst.plots.differences(results)
    figure.draw_without_rendering()
    assert figure.get_figwidth() < 6.5 and figure.axes[0].get_position().width > 0.5
    assert "squad (4,719 of 130,319 rows)" in " ".join(figure.get_supxlabel().split())


def test_the_threshold_picks_the_high_oov_slots(results):
    chosen = [results.slot_table(threshold)["high-OOV slots"][0] for threshold in (0, 100, 101)]
    assert chosen == ["date, movie, num_tickets, theatre_name, time", "movie", ""]


def test_each_reading_of_alpha_has_its_own_baseline_and_only_measured_points(generators):
    other = generators.runs.query("regime == 'SNG+MUL' and alpha in [0, 0.01, 0.1]")
    other = other.assign(
        scheme=other["scheme"].replace("reversed", "joint"), test_bleu_mul=20 + other["alpha"]
    )
    ours, published = dst.plots.alpha_sweep([generators, other]).axes
    lines = {bars.get_label(): np.array(bars.lines[0].get_ydata(), float) for bars in ours.containers}
    assert list(lines["joint loss"]) == pytest.approx([20, np.nan, np.nan, np.nan, 20.01, 20.1], nan_ok=True)
    assert (lines["gradient reversed"] < 15).all() and "Published" in published.get_title()
    only_baselines = dst.plots.alpha_sweep([generators, other.query("alpha == 0")]).axes[0]
    assert [bars.get_label() for bars in only_baselines.containers] == ["gradient reversed"]


def test_overlap_names_its_corpus_and_is_not_drawn_against_another(generators, demo):
    table = dst.ngram_overlap(demo, n=2)
    assert dst.plots.overlap(table).axes[0].get_title() == "Measured: 2-grams of demo"
    with pytest.raises(dst.DstError, match="overlap is of demo"):
        dst.plots.unseen_and_bleu(generators, table)


def test_runs_with_a_removed_setting_never_go_by_a_bare_preset():
    results = dst.Results.load(SHIPPED / "learning_curves")
    runs = results.against(preset="few-shot").runs
    assert set(runs["task"]) == {"preset=few-shot", "preset=quick, near_spellings=True"}
    for shown in (results, results.findings(), dst.plots.learning_curves(results).get_supxlabel()):
        assert "near_spellings=True" in str(shown)
