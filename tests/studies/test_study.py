import json
import re
import shutil
import subprocess
import sys
import time

import pytest

import dst_nb as dst
from dst_nb.studies import executor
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
    assert re.search(r"; about \d+ (s|min) left", err)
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


def test_a_dry_run_lists_one_baseline_for_each_seed_and_writes_nothing(study_file, tmp_path, cli):
    path = study_file(
        'Tasks = ["demo-class", "demo-span"]\nschemes = ["baseline", "ITFT", "mtl"]\n'
        "mtl_epochs = [1, 2]\nseeds = [3, 7]"
    )
    status, out, _ = cli("study", path, "--out", "out", "--dry-run", "--no-timing", "--json")
    schemes = [run["scheme"] for run in json.loads(out)["runs"]]
    assert (status, [schemes.count(name) for name in ("baseline", "itft", "mtl")]) == (0, [2, 4, 8])
    assert "2 of 2 runs" in cli("study", path, "--dry-run", "--only", "seed=3", "--only", "scheme=itft")[1]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("sead = [1]", "Did you mean 'seed'"),
        ("seeds = 2.5", "must be a count"),
        ("seeds = []", "seeds is empty"),
        ("seeds = 2\nseed = 1", "given twice"),
        ("batch_size = [8, 0]", "batch_size"),
        ('aux = "rte"', "aux and no scheme"),
        ('scheme = "mtl"', "scheme and no aux"),
        ('[[grid]]\n[[grid]]\ncorpus = "missing.csv"', "does not exist"),
        ('[[grid]]\n[[grid]]\nencoder = "./no/such"', "Cannot load the encoder"),
        ("max_length = [100, 9999]", "reads at most"),
        ("preset = quick", "line 5"),
    ],
)
def test_the_whole_grid_is_checked_first(study_file, tmp_path, more, cause):
    with pytest.raises(dst.DstError, match=cause):
        dst.Study.load(study_file(more)).run(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_another_folder_and_an_empty_filter_are_refused(study_file, tmp_path):
    study = dst.Study.load(study_file(""))
    with pytest.raises(dst.DstError, match="already in use"):
        study.run(tmp_path)
    with pytest.raises(dst.DstError, match="No run of the study has seed = 5"):
        study.run(tmp_path / "out", only={"seed": 5})


def test_a_value_of_the_filter_that_no_run_has_is_named(study_file):
    with pytest.warns(dst.DstWarning, match="has seed = 7, so"):
        plan = dst.Study.load(study_file("seeds = 2")).plan(only={"seed": [1, 7]})
    assert list(plan["seed"]) == [1]


@pytest.mark.parametrize("typed", ["seed=0,1,epochs=2", "seed = 0, 1, epochs = 2", "seed=0,1 epochs=2"])
def test_a_filter_may_be_typed_in_one_go(study_file, cli, typed):
    path = study_file("[[grid]]\nseeds = 3\nepochs = [1, 2]")
    assert "2 of 2 runs" in cli("study", path, "--dry-run", "--no-timing", "--only", typed)[1]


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


def test_runs_on_two_versions_of_a_file_are_not_pooled(small_corpus, brief, tmp_path):
    for seed in (0, 1):
        corpus = dst.Corpus(small_corpus.splits | {"train": small_corpus["train"][seed:]})
        dst.train(corpus, out=tmp_path / str(seed), seed=seed, **brief)
    assert dst.Results.load(tmp_path).summary("dev_jga")["seeds"].tolist() == [1, 1]
