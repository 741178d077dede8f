"""Whole studies: of trackers, of generators and of a third kind of model."""

import json
import re
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest
from scipy import stats

import dst_nb as dst
from dst_nb.metrics.predictions import Prediction
from dst_nb.studies import executor
from dst_nb.training import kinds
from dst_nb.training.generator import GeneratorKind
from dst_nb.training.settings import GeneratorRunSettings
from dst_nb.training.trainer import Trainer


@pytest.fixture
def steps(monkeypatch):
    """The phase of every step that is trained in this process."""
    taken = []
    step = Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda trainer: taken.append(trainer.phase.name) or step(trainer))
    return taken


def test_a_killed_study_finishes_without_repeating_a_run(study_file, tmp_path, steps, same_numbers):
    path, out = study_file("seeds = 4\nkeep_weights = false"), tmp_path / "out"
    process = subprocess.Popen(
        [sys.executable, "-m", "dst_nb", "study", path, "--out", out], stderr=subprocess.DEVNULL
    )
    while len(list(out.glob("runs/*/history.csv"))) < 2 and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    finished = {file: file.stat().st_mtime_ns for file in out.glob("runs/*/result.json")}
    assert 1 <= len(finished) < 4

    resumed = dst.Study.load(path).run(out, progress=False)
    after_the_kill = len(steps)
    whole = dst.Study.load(path).run(tmp_path / "whole", progress=False)
    assert after_the_kill <= (len(steps) - after_the_kill) * (4 - len(finished)) / 4
    assert all(file.stat().st_mtime_ns == before for file, before in finished.items())
    assert same_numbers(resumed, whole)
    assert len(list(out.glob("runs/*/predictions/test.jsonl"))) == 4 and not list(out.rglob("*.safetensors"))
    with pytest.raises(dst.DstError, match=r"weights .* have been dropped"):
        dst.Tracker.load(out / "runs" / resumed.runs["run"][0])


def test_a_shared_first_phase_is_trained_once_and_changes_nothing(
    study_file, small_corpus, brief, tmp_path, steps
):
    path = study_file('aux = "demo-class"\nscheme = "itft"\naux_rows = 32\ntrain_share = [1.0, 0.5]')
    results = dst.Study.load(path).run(tmp_path / "out", only={"scheme": "itft"}, progress=False)
    assert steps.count("auxiliary") == 3 * 2 and len(results.missing) == 2
    shared = dst.Run(tmp_path / "out" / "runs" / results.runs["run"][1])
    alone = dst.train(
        small_corpus,
        out=tmp_path / "alone",
        aux="demo-class",
        scheme="itft",
        aux_rows=32,
        train_share=0.5,
        **brief,
    )
    assert shared.history.equals(alone.history)
    assert len({(run.path / "model" / "model.safetensors").read_bytes() for run in (shared, alone)}) == 1


def test_a_failed_run_is_reported_and_tried_again(study_file, tmp_path, monkeypatch, cli):
    path = study_file("seeds = 3")
    train_run = executor.train_run

    def fail_on_seed_1(spec, *more, **options):
        if spec.settings.seed == 1:
            raise RuntimeError("out of memory")
        return train_run(spec, *more, **options)

    with monkeypatch.context() as patch:
        patch.setattr(executor, "train_run", fail_on_seed_1)
        status, out, err = cli("study", path, "--out", "out", "--json")
    assert status == 1 and json.loads(out)["finished"] == 2 and "1 of 3 runs failed" in err
    assert re.search(r"About \d+ (s|min) left", err)
    assert list(json.loads(out)["failures"].values()) == ["RuntimeError: out of memory"]
    assert "out of memory" in dst.report("out").read_text(encoding="utf-8")
    assert cli("study", path, "--out", "out")[0] == 0
    assert (len((results := dst.Results.load("out")).runs), results.failures) == (3, {})


def test_the_tables_alone_carry_a_study_on_and_hold_no_text(study_file, small_corpus, tmp_path, steps):
    out = tmp_path / "out"
    first = dst.Study.load(study_file("seeds = 1")).run(out, progress=False)
    one_run, written = len(steps), "".join(path.read_text() for path in out.glob("*.csv"))
    films = {
        turn.state.get("cinema-film") for dialogue in small_corpus["test"] for turn in dialogue.turns
    } - {None}
    assert films and len(first.values) and not any(film.lower() in written.lower() for film in films)
    shutil.rmtree(out / "runs")
    assert dst.Study.load(study_file("seeds = 2")).run(out, progress=False).runs["seed"].tolist() == [0, 1]
    assert len(steps) == 2 * one_run

    dst.save_corpus(dst.Corpus(small_corpus.splits | {"test": small_corpus["dev"]}), tmp_path / "mine.jsonl")
    with pytest.raises(dst.DstError, match="with other data"):
        dst.Study.load(tmp_path / "study.toml").run(out)


def test_shuffled_labels_teach_nothing(small_corpus, brief, tmp_path):
    (tmp_path / "mood.csv").write_text("text,label\n" + "that is good,yes\nno thanks,no\n" * 100)
    settings = {
        "aux": tmp_path / "mood.csv",
        "scheme": "itft",
        "itft_learning_rate": 3e-3,
        "shuffle_aux_labels": [False, True],
    }
    study = dst.Study(corpus=small_corpus, encoder=brief["encoder"], epochs=1, min_epoch_steps=0, **settings)
    losses = study.run(tmp_path / "out", progress=False).curves.groupby("task")["aux_loss"].min()
    assert losses["mood.csv"] < 0.3 and losses["mood.csv with shuffled labels"] > 0.6


TINY = {"layers": 1, "width": 32, "max_length": 16, "max_reply_length": 4, "epochs": 1, "epoch_steps": 2}


@pytest.fixture(scope="module")
def generators(tmp_path_factory, small_corpus):
    grid = [{"regime": ["SNG", "SNG+RS"], "k": [1, 2]}, {"regime": "SNG+MUL", "alpha": [0.00001, 0.1]}]
    study = dst.Study(model="generator", corpus=small_corpus, seeds=3, grid=grid, **TINY)
    out = tmp_path_factory.mktemp("generators")
    return study, out, study.run(out, progress=False)


def test_alphas_share_a_baseline_and_k_multiplies_only_synthetic_regimes(generators):
    study, out, results = generators
    assert len(results.runs) == 3 * (1 + 2 + 3) and set(study.plan(out)["status"]) == {"finished"}
    assert results.compare()[["task", "scheme", "seeds"]].to_numpy().tolist() == [
        ["alpha=1e-05", "reversed", 3],
        ["alpha=0.1", "reversed", 3],
    ]
    assert len(study.plan(only={"alpha": "0.00001", "regime": "sng+mul"})) == 3


def test_regimes_are_compared_seed_by_seed(generators):
    results = generators[2]
    compared = results.against(regime="sng").compare("dev_loss").set_index("task")
    assert list(compared.index) == ["regime=SNG+RS, k=1", "regime=SNG+RS, k=2", "regime=SNG+MUL"]
    losses = results.runs.query("alpha == 0").groupby("regime")["dev_loss"].apply(list)
    assert compared["p"]["regime=SNG+MUL"] == pytest.approx(
        stats.ttest_rel(losses["SNG+MUL"], losses["SNG"]).pvalue
    )
    assert results.against(k=1).compare()["task"].tolist() == ["k=2"]
    for baseline, cause in (
        ({"regime": "SNG+RS"}, "Several"),
        ({"regime": "MUL"}, "No runs"),
        ({"seed": 0}, "Unknown"),
    ):
        with pytest.raises(dst.DstError, match=cause):
            results.against(**baseline)


def test_the_figures_draw_the_results(generators, small_corpus):
    _, out, results = generators
    swept = results.runs.query("regime == 'SNG+MUL'").groupby("alpha")["dev_loss"].mean()
    assert (
        list(dst.plots.alpha_sweep(results, "dev_loss").axes[0].containers[0][0].get_ydata())
        == swept.tolist()
    )
    table = dst.ngram_overlap(dst.Corpus({"train": small_corpus["train"], "dev": small_corpus["train"]}), n=2)
    assert len(dst.plots.unseen_and_bleu(results, table).axes[0].containers) == 2 * 2
    page = dst.report(out).read_text(encoding="utf-8")
    assert all(
        words in page
        for words in ("BLEU against alpha", "The discriminator", "Scores by regime", "domains so far")
    )
    with pytest.raises(dst.DstError, match="for trackers"):
        dst.plots.training_curves(results)


def test_a_folder_holds_one_kind_of_model(generators, small_corpus):
    with pytest.raises(dst.DstError, match="holds a study of generators"):
        dst.Study(corpus=small_corpus).run(generators[1])
    with pytest.raises(dst.DstError, match='add model = "generator"'):
        dst.Study(corpus=small_corpus, alpha=[0, 0.1])


def test_a_tracker_that_forgets_the_first_domain_fails_on_composed_turns_alone():
    states = [
        {},
        {"taxi-leaveat": "10:30"},
        {"taxi-leaveat": "10:30", "hotel-area": "north"},
        {"hotel-area": "north"},
    ]
    predictions = [
        Prediction("d1", turn, dict(list(state.items())[-1:]), state) for turn, state in enumerate(states)
    ]
    expected = pd.DataFrame({"turns": [1, 1, 2], "jga": [100.0, 100.0, 50.0]})
    assert dst.score(predictions).by("domain_count")[["turns", "jga"]].reset_index(drop=True).equals(expected)


class EchoSettings(GeneratorRunSettings):
    mood: str | None = None


class Echo(GeneratorKind):
    """A third kind, with a score, a table and a treatment that no other has."""

    name = "echo"
    settings_class = EchoSettings
    scores = {"test_echoes": "echoes on test", "dev_bleu": "dev BLEU"}  # noqa: RUF012
    extra_columns = {}  # noqa: RUF012
    tables = {"letters": ["letter", "share"]}  # noqa: RUF012
    model_setting = None
    treatment_settings = ("mood",)

    def variants(self, changes):
        return [changes | {"mood": None}, changes]

    def arms(self, runs):
        return runs["mood"].replace("", "none"), runs["mood"].map(
            lambda mood: "moody" if mood else "baseline"
        )

    def summarise(self, folder, curves, evaluation):
        letters = pd.DataFrame({"letter": ["a", "b"], "share": [0.25, 0.75]})
        return {"test_echoes": -200.0 + len(folder.read()["settings"]["mood"] or "")}, {"letters": letters}


ECHO = Echo()


def test_a_third_kind_of_model_works_in_a_study(small_corpus, tmp_path, monkeypatch):
    monkeypatch.setitem(kinds.KINDS, "echo", f"{__name__}:ECHO")
    tiny = {"layers": 1, "width": 32, "max_length": 16, "max_reply_length": 4, "epochs": 1, "epoch_steps": 1}
    study = dst.Study(model="echo", corpus=small_corpus, mood="glad", **tiny)
    results = study.run(tmp_path, progress=False)
    assert results.compare()[["task", "scheme", "difference"]].to_numpy().tolist() == [["glad", "moody", 4]]
    assert results.letters["letter"].tolist() == ["a", "b"] * 2 and "echoes on test" in repr(results)

    class Improved(EchoSettings):
        weight_decay: float = 0.05

    monkeypatch.setattr(Echo, "settings_class", Improved)
    assert set(study.plan(tmp_path)["status"]) == {"finished"}
