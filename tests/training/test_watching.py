"""Callbacks and loggers see the whole run, and change nothing of it."""

import json
import random

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dst_nb as dst
from dst_nb.training import callbacks as watching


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
    monkeypatch.setattr(watching, "get_available_trackers", list)
    with pytest.raises(dst.DstError, match=cause):
        dst.train(small_corpus, out=tmp_path / "run", **brief, **asked)
    assert not (tmp_path / "run").exists()


def test_a_callback_cannot_pass_a_cut_run_off_as_finished(small_corpus, brief, tmp_path):
    class Stop(dst.Callback):
        def after_step(self, trainer):
            trainer.state.stopped = True

    with pytest.raises(dst.DstError, match="Stop changed state"):
        dst.train(small_corpus, out=tmp_path, callbacks=[Stop()], **brief)
    assert dst.Run(tmp_path).result is None
