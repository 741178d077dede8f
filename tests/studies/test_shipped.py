"""The shipped tables are whole and fit their study files, and they support what the docs conclude."""

import json
import re
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import dst_nb as dst

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "nbs" / "studies"
WITH_TABLES = sorted(record.parent.name for record in SHIPPED.glob("*/study.json"))
WHOLE = {
    "out_of_task": 50,
    "generator": 27,
    "generator_joint": 12,
    "joint_confirmation": 10,
    "multiwoz": 4,
    "tracker_regimes": 12,
    "learning_curves": 75,
    "squad_control": 45,
    "paper_baseline": 4,
}
SMALL = "sim-m, all-MiniLM-L6-v2"


@cache
def shipped(name):
    return dst.Results.load(SHIPPED / name)


def sweep_runs():
    return shipped("generator").runs.query("regime == 'SNG+MUL'")


def unseen_on_mul():
    table = pd.read_csv(SHIPPED / "overlap.csv").query("labels == 'state' and n == 4 and eval == 'MUL'")
    return table.set_index("train")["unseen"]


def figures(text):
    """The numbers in a text as they are written, with any sign and without thousands separators."""
    plain = text.replace("\N{MINUS SIGN}", "-")
    return {found.replace(",", "") for found in re.findall(r"(?<![\w.])[+-]?\d+(?:,\d{3})*(?:\.\d+)?", plain)}


def stored_text(notebook):
    """The text of a companion notebook's stored outputs."""
    (path,) = (ROOT / "nbs" / "analysis").glob(f"*_{notebook}.ipynb")
    outputs = [
        output for cell in json.loads(path.read_bytes())["cells"] for output in cell.get("outputs", [])
    ]
    return "\n".join("".join(each.get("text") or each["data"].get("text/plain", "")) for each in outputs)


@pytest.mark.parametrize(("name", "runs"), WHOLE.items())
def test_a_finished_study_has_all_its_runs(name, runs):
    results = shipped(name)
    assert (len(results.runs), results.missing, results.failures) == (runs, [], {})


@pytest.mark.parametrize("name", WITH_TABLES)
def test_every_run_has_its_scores_and_its_rows_in_the_other_tables(name):
    results = shipped(name)
    runs = results.runs.set_index("run")
    assert runs.index.is_unique
    score = "jga" if "test_jga" in runs else "bleu"
    assert runs[f"test_{score}"].between(0, 100, inclusive="neither").all()
    assert not runs.duplicated(["setup", "task", "scheme", "seed"]).any()

    best = results.curves.groupby("run")[f"dev_{score}"].max()
    assert best.to_dict() == pytest.approx(runs[f"dev_{score}"].to_dict(), nan_ok=True)
    assert not results.curves.duplicated(["run", "phase", "epoch"]).any()
    if score == "jga":
        assert results.slots.groupby("run")["sa"].mean().to_dict() == pytest.approx(runs["sa"].to_dict())
    if runs["corpus"].str.startswith("multiwoz").all():
        turns = results.domains.groupby("run")["turns"].sum()
        assert set(turns.index) == set(runs.index) and turns.nunique() == 1


@pytest.mark.parametrize("name", WITH_TABLES)
@pytest.mark.filterwarnings("ignore::dst_nb.DstWarning")  # the runs came from earlier code
def test_a_run_in_the_tables_counts_as_finished_on_the_real_data(real_data, name):
    plan = dst.Study.load(SHIPPED / f"{name}.toml").plan(SHIPPED / name)
    finished = plan["status"] == "finished"
    assert finished.any()
    assert set(plan.loc[finished, "run"]) == set(shipped(name).runs["run"])
    assert (~finished).sum() == len(shipped(name).missing)


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("paper_table_1", 380),
        ("paper_table_3", 380),
        ("generator_full", 5 * (2 * 11 + 11 + 6)),
        ("tracker_regimes_full", 3 * (12 + 6 + 2)),
    ],
)
def test_the_full_size_grids_are_whole(name, runs):
    assert str(runs) in figures(repr(dst.Study.load(SHIPPED / f"{name}.toml")))


def test_the_shipped_overlap_is_what_the_code_counts(real_corpus):
    table = pd.read_csv(SHIPPED / "overlap.csv").query("labels == 'id'").drop(columns=["n", "labels"])
    counted = dst.ngram_overlap(real_corpus("multiwoz21-table"), labels="id")
    pd.testing.assert_frame_equal(table.reset_index(drop=True), counted, atol=1e-3)


@pytest.mark.parametrize(
    ("notebook", "name", "baseline", "metric", "decimals"),
    [
        ("out_of_task", "out_of_task", {}, "test_jga", 1),
        ("out_of_task", "paper_terms", {}, "test_jga", 1),
        ("unseen_values", "paper_terms", {}, "unseen_accuracy", 1),
        ("unseen_values", "out_of_task", {}, "unseen_accuracy", 1),
        ("training_curves", "out_of_task", {}, "first_loss", 3),
        ("learning_curves", "learning_curves", {}, "test_jga", 1),
        ("alpha_sweep", "generator", {}, "test_bleu_mul", 2),
        ("alpha_sweep", "generator_joint", {}, "test_bleu_mul", 2),
        ("alpha_sweep", "joint_confirmation", {}, "test_bleu_mul", 2),
        ("composition", "generator", {"regime": "SNG"}, "test_bleu_composed", 2),
        ("composition", "tracker_regimes", {"regime": "SNG"}, "test_jga_composed", 1),
    ],
)
def test_a_notebooks_stored_outputs_are_those_of_the_tables(notebook, name, baseline, metric, decimals):
    results = shipped(name).against(**baseline) if baseline else shipped(name)
    differences = results.compare(metric)[["difference", "low", "high"]].stack().dropna()
    assert len(differences) >= 3
    assert figures(stored_text(notebook)) >= {f"{value:+.{decimals}f}" for value in differences}


def test_the_overlap_notebooks_stored_outputs_are_those_of_the_table():
    unseen = unseen_on_mul()
    closed = {f"{unseen['SNG'] - unseen[other]:.1f}" for other in ("MUL", "SNG+RS", "SNG+TS")}
    assert figures(stored_text("overlap")) >= closed


# The docs and notebooks draw these conclusions in words. If new runs overturn one, rewrite it there too.


def test_the_paper_preset_is_just_short_of_its_bar_and_worst_on_films():
    results = shipped("paper_baseline")
    runs = results.runs.query("encoder == 'FacebookAI/roberta-base'").set_index("run")
    scores = runs["test_jga"]
    assert len(scores) == 3 and 85 < scores.mean() < 86 and scores.min() < 88.8 < scores.max()
    assert runs["dev_jga"].mean() < scores.mean()
    accuracy = results.slots.pivot(index="run", columns="slot", values="sa").loc[runs.index]
    assert (accuracy.idxmin(axis="columns") == "movie").all()
    stated = {f"{scores.mean():.1f}", f"{scores.std():.1f}"}
    assert figures(stored_text("out_of_task")) & figures((ROOT / "README.md").read_text("utf-8")) >= stated


def test_no_auxiliary_task_helps_by_more_than_noise():
    results = shipped("out_of_task")
    assert results.runs["hardware"].str.contains("fp32").sum() == 9
    for metric in ("test_jga", "unseen_accuracy", "spa"):
        assert results.compare(metric)["p_holm"].min() > 0.05
    gains = results.compare("test_jga").set_index(["setup", "task", "scheme"]).sort_index()
    assert gains["p"].idxmin() == gains["difference"].idxmax() == (SMALL, "squad", "mtl")
    assert (gains.drop(SMALL)["difference"] < 0).all()


def test_with_few_dialogues_squad_helps_a_little_and_the_starter_a_lot():
    results = shipped("learning_curves")
    trippy, starter = results.runs.query("preset == 'quick'"), results.runs.query("preset == 'few-shot'")
    pairs = trippy.pivot(index=["train_dialogues", "sum_loss", "seed"], columns="task", values="test_jga")
    assert ((pairs["squad"] > pairs["none"]).sum(), len(pairs)) == (28, 30)
    overall, unseen = results.compare("test_jga"), results.compare("unseen_accuracy")
    for gains in (overall, unseen):
        assert (gains["p_holm"] < 0.05).sum() == 1
    assert overall["difference"].between(1, 3).all() and overall["low"].max() < overall["high"].min()
    assert (unseen["difference"] > overall["difference"]).sum() == 5
    best = trippy.groupby("train_dialogues")["test_jga"].max()
    assert (starter.groupby("train_dialogues")["test_jga"].mean() > best).all()


def test_on_new_seeds_squad_beats_the_baseline_and_shuffled_labels_which_gain_little():
    results = shipped("squad_control")
    assert set(results.runs["seed"]).isdisjoint(shipped("learning_curves").runs["seed"])
    pooled = results.pooled().set_index(["task", "against"])
    assert pooled["verdict"].to_dict() == {
        ("squad", "baseline"): "higher",
        ("squad", "shuffled labels"): "higher",
        ("squad with shuffled labels", "baseline"): "not significant",
    }
    gain = pooled.loc["squad", "difference"]
    assert gain["shuffled labels"] > gain["baseline"] / 2
    stated = {f"{value:+.1f}" for value in pooled.loc["squad", ["difference", "low", "high"]].stack()}
    assert figures(stored_text("out_of_task")) & figures(stored_text("learning_curves")) >= stated


def test_mrpc_beats_its_control_at_every_seed():
    runs = shipped("out_of_task").runs.query("setup == @SMALL and scheme == 'mtl' and aux == 'mrpc'")
    by_seed = runs.pivot(index="seed", columns="shuffle_aux_labels", values="test_jga")
    assert len(by_seed) == 5 and (by_seed[False] > by_seed[True]).all()


def test_both_schemes_lower_the_first_loss_and_mtl_raises_the_last():
    first = shipped("out_of_task").compare("first_loss").query("setup == @SMALL")
    last = shipped("out_of_task").compare("last_loss").query("setup == @SMALL and scheme == 'mtl'")
    assert len(first) > len(last) > 0
    assert (first["difference"] / first["baseline"]).between(-0.02, 0).all()
    assert (last["difference"] > 0).all()


def test_on_the_papers_terms_a_task_lowers_the_first_loss_and_leaves_the_last():
    first = shipped("paper_terms").compare("first_loss").set_index(["task", "scheme"])
    change = 100 * first["difference"] / first["baseline"]
    assert (change < 0).all() and round(change.min(), 1) == -1.5
    significant = set(first.index[first["p_holm"] < 0.05])
    assert significant == {("squad", "mtl"), ("mrpc", "mtl"), ("mrpc+squad", "mtl"), ("squad", "itft")}
    assert shipped("paper_terms").compare("last_loss")["p_holm"].min() > 0.05


def test_the_generator_uses_its_input_but_is_well_above_a_constant_only_with_real_dialogues():
    plain = shipped("generator").runs.query("alpha == 0").groupby("regime").mean(numeric_only=True)
    lead = plain["test_bleu"] - plain["test_bleu_constant"]
    assert (lead > 0).all() and list(lead.index[lead > 1]) == ["SNG+MUL"]
    assert (plain["test_bleu_other_history"] < plain["test_bleu"] / 2).all()


def test_a_large_alpha_fools_the_discriminator_and_no_alpha_gains_bleu():
    results = shipped("generator")
    sweep = sweep_runs().groupby("alpha").mean(numeric_only=True)
    above_majority = sweep["discriminator_accuracy"] - sweep["majority_accuracy"]
    assert list(sweep.index[above_majority < above_majority[0] / 2]) == [0.01, 0.1]
    assert sweep["dev_bleu_mul"].idxmax() == 0
    gains = results.compare("test_bleu_mul").set_index("task")
    assert list(gains.index[gains["p_holm"] < 0.05]) == ["alpha=0.01"]
    assert gains.loc["alpha=0.01", "difference"] < 0 and gains.loc["alpha=0.001", "high"] < 0.99


def test_the_joint_loss_shows_the_domains_and_gains_in_every_pair_but_not_significantly():
    results = shipped("generator_joint")
    assert results.runs["hardware"].str.endswith("fp32").all()
    sweep = results.runs.groupby("alpha").mean(numeric_only=True)
    assert sweep["discriminator_accuracy"].is_monotonic_increasing
    assert sweep["dev_bleu_mul"].idxmax() == 0.1
    bleu = results.runs.pivot(index="alpha", columns="seed", values="test_bleu_mul")
    assert (bleu.drop(0) > bleu.loc[0]).all(axis=None)
    gains = results.compare("test_bleu_mul")
    assert gains["difference"].between(0, 1).all() and (gains["p_holm"] > 0.05).all()


def test_on_new_seeds_the_joint_loss_is_still_open():
    results = shipped("joint_confirmation")
    assert set(results.runs["seed"]).isdisjoint(shipped("generator_joint").runs["seed"])
    bleu = results.runs.pivot(index="seed", columns="alpha", values="test_bleu_mul")
    assert (bleu[0.1] > bleu[0]).sum() == 4
    gain = results.compare("test_bleu_mul").squeeze()
    published = dst.published_table(4)["BLEU on MUL"].astype(float)
    assert gain["low"] < 0 < published["0.1"] - published["0"] < gain["high"]
    stated = {f"{gain[name]:.2f}" for name in ("difference", "low", "high")}
    assert figures((ROOT / "README.md").read_text("utf-8")) >= stated


def test_only_real_dialogues_help_the_generator_by_more_than_noise():
    regimes = shipped("generator").against(regime="SNG")
    gains = regimes.compare("test_bleu_composed").set_index("task")
    assert list(gains.index[gains["p_holm"] < 0.05]) == ["regime=SNG+MUL"]
    spliced = gains.drop("regime=SNG+MUL")
    assert (spliced["difference"] / gains.loc["regime=SNG+MUL", "difference"]).between(0, 0.3).all()
    plain = regimes.runs.query("alpha == 0")
    by_seed = plain.pivot(index="seed", columns="regime", values="test_bleu_composed")
    assert (by_seed.idxmin(axis="columns") == "SNG").all()


def test_bleu_follows_the_large_difference_in_overlap_and_not_the_small_ones():
    plain = shipped("generator").runs.query("alpha == 0")
    bleu = plain.pivot(index="seed", columns="regime", values="dev_bleu_mul")
    unseen = unseen_on_mul()[bleu.columns]
    assert bleu.mean().idxmax() == unseen.idxmin() == "SNG+MUL"
    assert unseen["SNG+TS"] < unseen["SNG+RS"] and (bleu["SNG+TS"] < bleu["SNG+RS"]).all()


def test_both_kinds_of_splice_give_the_tracker_nearly_half_the_real_gain():
    gains = shipped("tracker_regimes").against(regime="SNG").compare("test_jga_composed").set_index("task")
    assert len(gains) == 3 and (gains["p_holm"] < 0.05).all()
    share = gains["difference"] / gains.loc["regime=SNG+MUL", "difference"]
    assert share.drop("regime=SNG+MUL").between(0.4, 0.5).all()


def test_targeted_splices_are_no_better_than_random_ones_and_neither_teaches_a_third_domain():
    results = shipped("tracker_regimes").against(regime="SNG+RS")
    targeted = results.compare("test_jga_composed").set_index("task").loc["regime=SNG+TS"]
    assert targeted["low"] < targeted["difference"] < 0 < targeted["high"]
    third = results.domains.query("domains == 3").groupby("task")["jga"].mean()
    assert list(third.index[third > 1]) == ["regime=SNG+MUL"]
