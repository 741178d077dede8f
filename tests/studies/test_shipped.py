"""The shipped study files and tables agree with each other, and the docs agree with them."""

from pathlib import Path

import pandas as pd
import pytest

import dst_nb as dst

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "nbs" / "studies"


def row_of(page, start):
    lines = (ROOT / page).read_text(encoding="utf-8").splitlines()
    (line,) = (line for line in lines if line.startswith(f"| {start}"))
    return [cell.strip(" *") for cell in line.strip("|").split("|")[1:]]


@pytest.mark.parametrize("preset", ["default", "quick"])
def test_the_readmes_headline_scores_are_those_of_the_shipped_tables(preset):
    runs = dst.Results.load(SHIPPED / "baselines").runs
    means = runs[runs["preset"] == preset].groupby("corpus")["test_jga"].mean()
    assert row_of("README.md", f"`{preset}` (") == [f"{means[corpus]:.1f}" for corpus in ("sim-m", "woz2")]


@pytest.mark.parametrize("name", ["baselines", "out_of_task", "generator", "tracker_regimes"])
def test_the_shipped_tables_are_those_of_their_study_file(real_data, name):
    plan, results = (
        dst.Study.load(SHIPPED / f"{name}.toml").plan(SHIPPED / name),
        dst.Results.load(SHIPPED / name),
    )
    assert len(results.runs) and set(plan.loc[plan["status"] == "finished", "run"]) == set(
        results.runs["run"]
    )
    assert set(plan.loc[plan["status"] != "finished", "run"]) == set(results.missing)


@pytest.mark.parametrize("table", [1, 3])
def test_the_papers_grids_are_whole(table):
    assert "380 runs" in repr(dst.Study.load(SHIPPED / f"paper_table_{table}.toml"))


@pytest.mark.parametrize(
    ("name", "runs"), [("generator_full", 5 * (2 * 11 + 11 + 6)), ("tracker_regimes_full", 3 * (12 + 6 + 2))]
)
def test_the_full_size_grids_load(name, runs):
    study = dst.Study.load(SHIPPED / f"{name}.toml")
    assert f"of {runs} runs" in repr(study)


def test_the_shipped_overlap_is_what_the_code_counts(real_corpus):
    shipped = pd.read_csv(SHIPPED / "overlap.csv").query("labels == 'id'").drop(columns=["n", "labels"])
    counted = dst.ngram_overlap(real_corpus("multiwoz21-table"), labels="id")
    pd.testing.assert_frame_equal(shipped.reset_index(drop=True), counted, atol=1e-3)


def test_what_the_docs_and_notebooks_say_of_out_of_task_training():
    results = dst.Results.load(SHIPPED / "out_of_task")
    runs = results.runs
    assert len(runs) == 50 and not results.missing
    assert runs["hardware"].str.contains("fp32").sum() == 9
    for metric in ("test_jga", "unseen_accuracy", "spa"):
        assert results.compare(metric)["p_holm"].min() > 0.05

    small = "sim-m, all-MiniLM-L6-v2"
    gains = results.compare("test_jga").set_index(["setup", "task", "scheme"])
    assert gains["p"].idxmin() == gains["difference"].idxmax() == (small, "squad", "mtl")
    best = gains.loc[small, "squad", "mtl"]
    said = (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    assert f"{best['difference']:+.1f} points over five seeds" in said
    assert f"{best['low']:+.1f} to {best['high']:+.1f}" in said
    assert f"at {best['difference']:+.1f}" in (ROOT / "README.md").read_text(encoding="utf-8")
    assert (gains.drop(small)["difference"] < 0).all()

    by_seed = runs.query("setup == @small and scheme == 'mtl'").pivot(
        index="seed", columns="task", values="test_jga"
    )
    assert (by_seed["mrpc"] > by_seed["mrpc with shuffled labels"]).all()

    first, last = (results.compare(loss).query(f"setup == '{small}'") for loss in ("first_loss", "last_loss"))
    assert (first["difference"] / first["baseline"]).between(-0.02, 0).all()
    assert (last.query("scheme == 'mtl'")["difference"] > 0).all()


def test_what_the_results_page_says_of_composition():
    generators, trackers = (dst.Results.load(SHIPPED / name) for name in ("generator", "tracker_regimes"))
    assert (len(generators.runs), len(trackers.runs)) == (27, 4)
    assert not generators.missing and not trackers.missing

    plain = generators.runs.query("alpha == 0").groupby("regime").mean(numeric_only=True)
    lead = plain["test_bleu"] - plain["test_bleu_constant"]
    assert list(lead.index[lead > 0.5]) == ["SNG+MUL"]
    assert (plain["test_bleu_other_history"] / plain["test_bleu"]).between(0.4, 0.6).all()

    sweep = generators.runs.query("regime == 'SNG+MUL'").groupby("alpha").mean(numeric_only=True)
    above_majority = sweep["discriminator_accuracy"] - sweep["majority_accuracy"]
    assert list(sweep.index[above_majority < above_majority[0] / 2]) == [0.01, 0.1]
    assert sweep["dev_bleu_mul"].idxmax() == 0.001
    assert (generators.compare("test_bleu_mul")["p_holm"] > 0.05).all()
    assert (generators.against(regime="SNG").compare("test_bleu_composed")["p_holm"] > 0.05).all()

    composed = trackers.runs.set_index("regime")["test_jga_composed"]
    gain = composed - composed["SNG"]
    assert gain["SNG+TS"] <= 0 < gain["SNG+MUL"] / 2 < gain["SNG+RS"] < gain["SNG+MUL"]
