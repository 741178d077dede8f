"""Early stopping, checkpoints, loggers and the user's own callbacks."""

import json
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dst_nb as dst
from dst_nb.core.run_folder import RunFolder
from dst_nb.training import callbacks

# Trains with a checkpoint after every step, and dies in the middle of writing the seventh.
DOOMED = """
import json, os, signal, sys
import dst_nb as dst
from safetensors import torch as weights
from dst_nb.training import callbacks

callbacks.CHECKPOINT_SECONDS, save_file, written = 0, weights.save_file, []

def save_or_die(tensors, path, note):
    save_file(tensors, path, note)
    written.extend(["checkpoint"] if "checkpoint" in path.name else [])
    if len(written) == 7:
        os.truncate(path, 100)
        os.kill(os.getpid(), signal.SIGKILL)

weights.save_file = save_or_die
dst.train(sys.argv[1], out=sys.argv[2], **json.loads(sys.argv[3]))
"""


def assert_same_result(first, second):
    assert first.history.equals(second.history)
    ours, theirs = (load_file(run.path / "model" / "model.safetensors") for run in (first, second))
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_a_killed_process_resumes_to_the_same_result(small_corpus, brief, tmp_path, capsys):
    dst.save_corpus(small_corpus, corpus := tmp_path / "corpus.jsonl")
    settings = brief | {
        "aux": "demo-span+demo-class",
        "scheme": "mtl",
        "aux_rows": 40,
        "epochs": 3,
        "slot_value_dropout": 0.3,
    }
    command = [sys.executable, "-c", DOOMED, corpus, tmp_path / "killed", json.dumps(settings)]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert dst.Run(tmp_path / "killed").result is None
    (tmp_path / "killed" / ".tmpAb12Cd").write_bytes(b"what safetensors leaves when it is killed")
    resumed = dst.train(corpus, out=tmp_path / "killed", **settings | {"progress": True})
    assert "Resuming the tracker phase at step 6 " in capsys.readouterr().err
    assert_same_result(resumed, dst.train(corpus, out=tmp_path / "whole", **settings))
    assert not list(resumed.path.rglob("*checkpoint*")) + list(resumed.path.glob(".tmp*"))


@pytest.mark.parametrize("scheme", ["itft", "mtl"])
def test_an_interrupt_before_any_write_resumes_to_the_same_result(
    small_corpus, brief, tmp_path, monkeypatch, scheme
):
    """One run is interrupted just before each of its files appears, and started again every time."""
    corpus = dst.Corpus({"train": small_corpus["train"][:4], "dev": small_corpus["dev"][:1]})
    settings = brief | {"aux": "demo-class", "scheme": scheme, "aux_rows": 20, "itft_epochs": 1}
    whole = dst.train(corpus, out=tmp_path / "whole", **settings)
    monkeypatch.setattr(callbacks, "CHECKPOINT_SECONDS", 0)
    checkpoint, replace, interrupted = RunFolder(tmp_path / "broken").checkpoint, Path.replace, set()

    def interrupt_once(scratch, target):
        moment = (target.name, hash(checkpoint.read_bytes()) if checkpoint.exists() else None)
        if moment not in interrupted:
            interrupted.add(moment)
            raise KeyboardInterrupt
        return replace(scratch, target)

    monkeypatch.setattr(Path, "replace", interrupt_once)
    for _ in range(60):
        try:
            resumed = dst.train(corpus, out=tmp_path / "broken", **settings)
            break
        except KeyboardInterrupt:
            continue
    assert {name for name, _ in interrupted} >= {
        "run.json",
        "model.safetensors",
        checkpoint.name,
        "result.json",
    }
    assert_same_result(resumed, whole)


def test_the_seed_alone_decides_the_result(small_corpus, brief, tmp_path):
    first = dst.train(small_corpus, out=tmp_path / "first", seed=1, **brief)
    state = torch.manual_seed(99).get_state()
    assert_same_result(first, dst.train(small_corpus, out=tmp_path / "second", seed=1, **brief))
    assert torch.equal(torch.get_rng_state(), state)
    assert not first.history.equals(dst.train(small_corpus, out=tmp_path / "other", seed=2, **brief).history)


@pytest.mark.parametrize("room", [0.9, 0.1, 0.0], ids=["for no checkpoint", "for no model", "for nothing"])
def test_a_full_disk_leaves_the_last_checkpoint_usable(small_corpus, brief, tmp_path, monkeypatch, room):
    """After the first checkpoint, the system lets no file grow past a share of that one's size."""
    resource, save = pytest.importorskip("resource"), callbacks.save_tensors
    usual, kept = resource.getrlimit(resource.RLIMIT_FSIZE), []

    def save_and_fill(path, *more):
        save(path, *more)
        kept.append(path.read_bytes())
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(room * len(kept[0])), usual[1]))

    with monkeypatch.context() as patch, pytest.raises(dst.DstError, match=r"free space.*resumes from it"):
        patch.setattr(callbacks, "save_tensors", save_and_fill)
        try:
            dst.train(small_corpus, out=tmp_path / "full", **brief)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert [RunFolder(tmp_path / "full").checkpoint.read_bytes()] == kept
    assert dst.Tracker.load(tmp_path / "full").slots and not list(tmp_path.rglob("*.partial"))
    assert_same_result(*(dst.train(small_corpus, out=tmp_path / name, **brief) for name in ("full", "whole")))


def test_an_interrupt_in_a_checkpoint_says_what_is_kept(small_corpus, tiny_encoder, cli, monkeypatch):
    from safetensors import torch as weights

    save_file = weights.save_file

    def save_half(tensors, path, note):
        if "checkpoint" in path.name and (path.parent / "checkpoint.safetensors").exists():
            path.write_bytes(b"half a file")
            raise KeyboardInterrupt
        save_file(tensors, path, note)

    dst.save_corpus(small_corpus, "mine.jsonl")
    command = [
        "train",
        "mine.jsonl",
        "--out",
        "run",
        "--encoder",
        tiny_encoder,
        "--epochs",
        2,
        "--set",
        "epoch_steps=2",
    ]
    with monkeypatch.context() as patch:
        patch.setattr(weights, "save_file", save_half)
        status, _, said = cli(*command)
    assert status == 130 and "The last checkpoint in run is whole" in said
    status, _, said = cli(*command)
    assert status == 0 and "Resuming the tracker phase at step 2 of 4" in said


def test_early_stopping_keeps_the_best_epoch(small_corpus, brief, tmp_path, monkeypatch):
    dev_scores, select, saved = iter([10.0, 30.0, 20.0, 25.0]), callbacks.EarlyStopping, []
    monkeypatch.setattr(
        callbacks,
        "EarlyStopping",
        lambda names, _, save, patience: select(
            names, lambda: {"dev_jga": next(dev_scores)}, lambda: saved.append(save()), patience
        ),
    )
    run = dst.train(small_corpus, out=tmp_path, **brief | {"epochs": 9, "patience": 2})
    assert (run.history["epoch"].max(), run.result["best_epoch"], len(saved)) == (4, 2, 2)


class Nosy(dst.Callback):
    """Notes its calls, and does all that could upset a run short of writing to its weights."""

    def __init__(self, interrupt_at=None):
        self.events = []
        self.rows = []
        self.interrupt_at = interrupt_at

    def before_fit(self, trainer):
        self.events.append("start")

    def before_phase(self, trainer):
        self.events.append(trainer.phase.name)

    def after_step(self, trainer):
        self.rows.append(dict(trainer.state.history[-1]))
        torch.rand(random.randint(1, 9))
        trainer.network.eval()
        sum(weight.sum() for weight in trainer.network.parameters()).backward()
        if len(self.rows) == self.interrupt_at:
            raise KeyboardInterrupt

    def after_phase(self, trainer):
        self.events.append("phase over")

    def after_fit(self, trainer):
        self.events.append("end")


def logged(folder, name):
    events = EventAccumulator(str(folder / "logs" / "dst_nb")).Reload()
    return {event.step: event.value for event in events.Scalars(name)}


@pytest.fixture
def words(brief):
    return brief | {"epoch_steps": 2, "aux": "demo-class", "aux_rows": 16, "scheme": "itft", "itft_epochs": 1}


def test_a_watched_and_resumed_run_is_the_same_run(small_corpus, words, tmp_path):
    plain = dst.train(small_corpus, out=tmp_path / "plain", **words)
    first, second = Nosy(interrupt_at=4), Nosy()
    out = tmp_path / "watched"
    with pytest.raises(KeyboardInterrupt):
        dst.train(small_corpus, out=out, callbacks=[first], log_with="tensorboard", **words)
    run = dst.train(small_corpus, out=out, callbacks=[second], log_with="tensorboard", **words)

    for file in ("run.json", "history.csv", "model/model.safetensors"):
        assert (out / file).read_bytes() == (plain.path / file).read_bytes()
    assert first.events == ["start", "auxiliary", "phase over", "tracker", "phase over", "end"]
    assert second.events == ["start", "tracker", "phase over", "end"]
    assert [row["step"] for row in first.rows + second.rows] == [1, 1, 2, 3, 3, 4]
    assert second.rows[-1]["dev_jga"] == pytest.approx(run.history["dev_jga"].iloc[-1])
    for name in ("loss", "aux_loss", "dev_jga", "learning_rate"):
        column = run.history[name].dropna()
        assert logged(out, name) == pytest.approx({row + 1: value for row, value in column.items()})

    late = Nosy()
    dst.train(small_corpus, out=plain.path, callbacks=[late], log_with="tensorboard", **words)
    assert late.events == [] and not (plain.path / "logs").exists()
    dst.train(small_corpus, out=out, restart=True, **words)
    assert (out / "earlier/1/logs").is_dir() and not (out / "logs").exists()


def test_a_generator_is_watched_and_the_command_logs(small_corpus, tmp_path, cli):
    brief = {"epochs": 1, "epoch_steps": 2, "width": 32, "layers": 1, "use_dev": "no"}
    nosy = Nosy()
    run = dst.train_generator(small_corpus, out=tmp_path / "one", callbacks=[nosy], progress=False, **brief)
    assert [row["loss"] for row in nosy.rows] == pytest.approx(run.history["loss"].tolist())

    dst.save_corpus(small_corpus, tmp_path / "mine.jsonl")
    flags = [f"--set={name}={value}" for name, value in brief.items()]
    status, out, _ = cli(
        "train", "mine.jsonl", "--model=generator", "--out=two", "--log-with=TensorBoard", "--json", *flags
    )
    assert (status, json.loads(out)["run"]) == (0, "two")
    assert list(logged(tmp_path / "two", "loss").values()) == pytest.approx(run.history["loss"].tolist())


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"callbacks": [Nosy]}, "Give instances"),
        ({"callbacks": print}, "Give instances"),
        ({"log_with": "tensorbored"}, "tensorboard"),
        ({"log_with": ["tensorboard"]}, "pip install tensorboard"),
    ],
)
def test_a_slip_is_refused_before_there_is_a_folder(small_corpus, brief, tmp_path, monkeypatch, asked, cause):
    monkeypatch.setattr(callbacks, "get_available_trackers", list)
    with pytest.raises(dst.DstError, match=cause):
        dst.train(small_corpus, out=tmp_path / "run", **brief, **asked)
    assert not (tmp_path / "run").exists()


def test_live_curves_replace_one_picture(small_corpus, brief, tmp_path, monkeypatch):
    with pytest.raises(dst.DstError, match="draws in a notebook"):
        dst.train(small_corpus, out=tmp_path, live=True, **brief)
    shown = []
    monkeypatch.setattr("IPython.get_ipython", lambda: "a shell")
    for action in ("display", "update"):
        monkeypatch.setattr(
            f"IPython.display.DisplayHandle.{action}",
            lambda _, image, action=action: shown.append((action, image.data[:4])),
        )
    dst.train(small_corpus, out=tmp_path, live=True, **brief)
    assert shown[0] == ("display", b"\x89PNG") and set(shown[1:]) == {("update", b"\x89PNG")}


def test_a_callback_that_stops_at_once_still_leaves_a_scored_model(small_corpus, words, tmp_path):
    class Stop(dst.Callback):
        def after_step(self, trainer):
            trainer.state.stopped = True

    run = dst.train(small_corpus, out=tmp_path, callbacks=[Stop()], **words)
    assert run.history["phase"].tolist() == ["auxiliary", "tracker", "tracker"]
    assert run.result["dev_jga"] == run.evaluate("dev", progress=False).jga
