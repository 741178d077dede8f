"""MTL and ITFT, watched update by update."""

import math

import pytest
import torch

import dst_nb as dst
from dst_nb.data.tasks import load_task
from dst_nb.training.fitting import make_loop, new_tracker
from dst_nb.training.loop import Callback
from dst_nb.training.settings import make_settings


@pytest.fixture
def build(tiny_encoder, small_corpus):
    def loop(rows=10, callbacks=(), preset="default", **changes):
        settings = make_settings(preset, **{"encoder": tiny_encoder, "min_epoch_steps": 0} | changes)
        dialogues = small_corpus["train"][:4]
        task = load_task(settings.aux).sample(rows, 200) if settings.aux else None
        return make_loop(new_tracker(settings, dialogues), dialogues, task, settings, callbacks)

    return loop


def weights(module):
    return torch.cat([weight.detach().flatten() for weight in module.parameters()])


def parts(loop):
    tracker = loop.model["tracker"]
    return {
        "encoder": weights(tracker.encoder),
        "gates": weights(tracker.gates),
        "aux": weights(loop.model["auxiliary"]),
    }


def watch(loop):
    """Run the loop, and note each update's stream, batch, rate, optimizer and the parts that moved."""
    updates, update = [], loop._update

    def watched(stream, step):
        before = parts(loop)
        loss = update(stream, step)
        moved = {name for name, now in parts(loop).items() if not torch.equal(now, before[name])}
        rate = loop.optimizer.param_groups[0]["lr"]
        seen = {"batch": stream.batch(step), "rate": rate, "optimizer": loop.optimizer, "moved": moved}
        updates.append({"name": stream.name, "before": before, "after": parts(loop), **seen})
        return loss

    loop._update = watched
    loop.run()
    return updates


def test_mtl_is_algorithm_1(build):
    loop = build(aux="demo-class", scheme="mtl", epochs=3, mtl_epochs=2, batch_size=4, rows=14)
    updates, steps = watch(loop), loop.phases[0].steps_per_epoch
    assert steps > 4 and steps % 4, "an epoch must end in the middle of the auxiliary stream"
    assert [each["name"] for each in updates] == ["demo-class", "tracker"] * 2 * steps + ["tracker"] * steps
    assert len({id(each["optimizer"]) for each in updates}) == 1

    auxiliary = [each for each in updates if each["name"] != "tracker"]
    laps = [[id(row) for each in auxiliary[at : at + 4] for row in each["batch"]] for at in (0, 4)]
    assert (
        len(set(laps[0])) == len(laps[0]) == 14 and sorted(laps[0]) == sorted(laps[1]) and laps[0] != laps[1]
    )

    tracker = [each for each in updates if each["name"] == "tracker"]
    assert all(each["moved"] == {"encoder", "aux"} for each in auxiliary)
    assert all(each["moved"] == {"encoder", "gates"} for each in tracker)
    assert [each["rate"] for each in auxiliary] == [each["rate"] for each in tracker[: 2 * steps]]
    baseline = build(epochs=3, batch_size=4)
    baseline.run()
    assert [each["rate"] for each in tracker] == [row["learning_rate"] for row in baseline.position.history]


def test_itft_hands_on_the_trained_encoder_with_a_fresh_optimizer(build):
    updates = watch(build(aux="demo-span", scheme="itft", epochs=1, batch_size=4))
    assert [each["name"] for each in updates[:7]] == ["demo-span"] * 6 + ["tracker"]
    start, handed, received = updates[0]["before"], updates[5]["after"], updates[6]["before"]
    assert torch.equal(received["encoder"], handed["encoder"])
    assert not torch.equal(received["encoder"], start["encoder"])
    assert torch.equal(received["gates"], start["gates"])
    assert updates[6]["optimizer"] is not updates[5]["optimizer"]
    assert all(each["moved"] == {"encoder", "gates"} for each in updates[6:])


@pytest.mark.parametrize("accumulation_steps", [1, 3])
def test_paper_sums_the_trackers_loss_and_averages_the_auxiliary(build, accumulation_steps):
    loop = build(
        preset="paper",
        aux="demo-class",
        scheme="mtl",
        batch_size=6,
        rows=12,
        accumulation_steps=accumulation_steps,
    )
    scales = []

    probe = torch.ones((), requires_grad=True)
    probe.register_hook(lambda gradient: scales.append(gradient.item()))
    for stream in loop.phases[0].streams(0):
        stream.loss = lambda examples: probe * len(examples)
    loop.callbacks = [StopAfterOneStep()]
    loop.run()
    batch = len(loop.phases[0].main.batch(0))
    assert sum(scales[:accumulation_steps]) == pytest.approx(1)
    assert sum(scales[accumulation_steps:]) == pytest.approx(batch)


class StopAfterOneStep(Callback):
    def after_step(self, loop):
        loop.position.stopped = True


@pytest.mark.parametrize("scheme", ["itft", "mtl"])
@pytest.mark.parametrize("task", ["demo-class", "demo-span"])
def test_the_auxiliary_heads_learn(build, task, scheme):
    fast = {"learning_rate": 2e-3, "itft_learning_rate": 2e-3, "freeze_embeddings": False, "history_turns": 0}
    length = {"epochs": 1, "itft_epochs": 5} if scheme == "itft" else {"epochs": 1, "min_epoch_steps": 300}
    loop = build(aux=task, scheme=scheme, rows=1000, **fast, **length)
    assert loop.callbacks[0].stream.score() < 65
    loop.run()
    (score,) = (row["aux_score"] for row in loop.position.history if "aux_score" in row)
    assert score > 80


@pytest.mark.parametrize("scheme", ["itft", "mtl"])
@pytest.mark.parametrize("task", ["cola", "sst2", "mrpc", "qqp", "mnli", "qnli", "rte", "wnli", "squad"])
def test_each_real_task_trains_under_both_schemes(
    real_data, small_corpus, brief, tmp_path, task, scheme, monkeypatch
):
    monkeypatch.setattr("dst_nb.training.request._AUXILIARY_DEV_ROWS", 16)
    run = dst.train(small_corpus, out=tmp_path, aux=task, scheme=scheme, aux_rows=24, itft_epochs=2, **brief)
    losses = run.history["aux_loss"].dropna()
    assert len(losses) >= 4 and all(0 < loss < math.inf for loss in losses)
    assert run.history["aux_score"].count() == 1
    assert f"{scheme.upper()} with {task} (24 rows)" in repr(run)
