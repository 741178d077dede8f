"""MTL and ITFT, watched update by update."""

import math
from unittest.mock import patch

import pytest
import torch

import dst_nb as dst
from dst_nb.data.tasks import load_task, split_tasks
from dst_nb.training.tracker import TRACKER, new_model, new_trainer
from dst_nb.training.trainer import update


@pytest.fixture
def build(tiny_encoder, small_corpus):
    def make(rows=10, preset="default", **changes):
        settings = TRACKER.settings(preset, {"encoder": tiny_encoder, "min_epoch_steps": 0} | changes)
        dialogues = small_corpus["train"][:4]
        tasks = settings.aux and [load_task(name).sample(rows, 200) for name in split_tasks(settings.aux)]
        return new_trainer(new_model(settings, dialogues), dialogues, tasks, settings)

    return make


def weights(module):
    return torch.cat([weight.detach().flatten() for weight in module.parameters()])


def parts(trainer):
    tracker = trainer.network["tracker"]
    return {
        "encoder": weights(tracker.encoder),
        "gates": weights(tracker.gates),
        "aux": weights(trainer.network["auxiliary"]),
    }


def watch(trainer):
    """Run the trainer, and note each update's stream, batch, rate, optimizer and the parts that moved."""
    updates = []

    def watched(trainer, stream, step):
        before = parts(trainer)
        loss = update(trainer, stream, step)
        moved = {name for name, now in parts(trainer).items() if not torch.equal(now, before[name])}
        rate = trainer.optimizer.param_groups[0]["lr"]
        seen = {"batch": stream.batch(step), "rate": rate, "optimizer": trainer.optimizer, "moved": moved}
        updates.append({"name": stream.name, "before": before, "after": parts(trainer), **seen})
        return loss

    with patch("dst_nb.training.trainer.update", watched):
        trainer.fit()
    return updates


def test_mtl_is_algorithm_1(build):
    trainer = build(aux="demo-class", scheme="mtl", epochs=3, mtl_epochs=2, batch_size=4, rows=14)
    updates, steps = watch(trainer), trainer.phases[0].steps_per_epoch
    assert steps > 4 and steps % 4, "an epoch must end in the middle of the auxiliary stream"
    assert [each["name"] for each in updates] == ["demo-class", "tracker"] * 2 * steps + ["tracker"] * steps
    assert len({id(each["optimizer"]) for each in updates}) == 1

    auxiliary = [each for each in updates if each["name"] != "tracker"]
    passes = [[id(row) for each in auxiliary[at : at + 4] for row in each["batch"]] for at in (0, 4)]
    assert (
        len(set(passes[0])) == len(passes[0]) == 14
        and sorted(passes[0]) == sorted(passes[1])
        and passes[0] != passes[1]
    )

    tracker = [each for each in updates if each["name"] == "tracker"]
    assert all(each["moved"] == {"encoder", "aux"} for each in auxiliary)
    assert all(each["moved"] == {"encoder", "gates"} for each in tracker)
    assert [each["rate"] for each in auxiliary] == [each["rate"] for each in tracker[: 2 * steps]]
    baseline = build(epochs=3, batch_size=4)
    baseline.fit()
    assert [each["rate"] for each in tracker] == [row["learning_rate"] for row in baseline.state.history]


def test_itft_hands_on_the_trained_encoder_with_a_fresh_optimizer(build):
    updates = watch(build(aux="demo-span", scheme="itft", epochs=1, batch_size=4))
    assert [each["name"] for each in updates[:7]] == ["demo-span"] * 6 + ["tracker"]
    start, handed, received = updates[0]["before"], updates[5]["after"], updates[6]["before"]
    assert torch.equal(received["encoder"], handed["encoder"])
    assert not torch.equal(received["encoder"], start["encoder"])
    assert torch.equal(received["gates"], start["gates"])
    assert updates[6]["optimizer"] is not updates[5]["optimizer"]
    assert all(each["moved"] == {"encoder", "gates"} for each in updates[6:])


@pytest.mark.parametrize("scheme", ["itft", "mtl"])
def test_several_tasks_take_turns_and_move_only_their_own_head(build, scheme):
    lengths = {"epochs": 1, "epoch_steps": 6, "itft_epochs": 1, "batch_size": 4, "rows": 12}
    trainer = build(aux="demo-span + Demo-Class", scheme=scheme, **lengths)
    heads, moved, rows = trainer.network["auxiliary"], [], []

    def watched(trainer, stream, step):
        before = [weights(head) for head in heads]
        loss = update(trainer, stream, step)
        moved.append([not torch.equal(weights(head), old) for head, old in zip(heads, before, strict=True)])
        if stream.name != "tracker":
            rows.extend(id(example) for _, example in stream.batch(step))
        return loss

    with patch("dst_nb.training.trainer.update", watched):
        trainer.fit()
    first, second, neither = [True, False], [False, True], [False, False]
    order = {"mtl": [first, neither, second, neither] * 3, "itft": [first, second] * 3 + [neither] * 6}
    assert moved == order[scheme]
    assert len(set(rows)) == len(rows) == 24
    (row,) = (row for row in trainer.state.history if "aux_score" in row)
    assert row["aux_score"] == pytest.approx((row["aux_score/demo-class"] + row["aux_score/demo-span"]) / 2)


def test_a_study_file_joins_tasks_however_they_are_typed(study_file, tmp_path):
    (tmp_path / "mood+tone.csv").write_text("text,label\n" + "Fine,good\nDull,bad\n" * 5)
    typed = ["mood+tone.csv", "Demo-Span + mood+tone.csv", "mood+tone.csv+demo-span"]
    study = dst.Study.load(study_file(f'aux = {typed}\nscheme = "mtl"\naux_rows = 6\nepoch_steps = 2'))
    assert study.plan()["task"].tolist() == ["none", "mood+tone.csv", "mood+tone.csv+demo-span"]
    results = study.run(tmp_path / "out", only={"aux": "demo-span + mood+tone.csv"}, progress=False)
    assert results.runs[["task", "aux_rows_used"]].to_numpy().tolist() == [["mood+tone.csv+demo-span", 12]]
    history = dst.Run(tmp_path / "out" / "runs" / results.runs["run"][0]).history
    assert history["aux_score/mood+tone.csv"].count() == 1


@pytest.mark.parametrize(
    ("aux", "cause"),
    [("squad+", "a task is missing"), ("rte+RTE", "twice"), ("squad+mprc", "auxiliary task 'mprc'")],
)
def test_slips_in_joined_tasks(aux, cause, tmp_path):
    with pytest.raises(dst.DstError, match=cause):
        dst.train("demo", out=tmp_path, aux=aux, scheme="mtl")


@pytest.mark.parametrize("accumulation_steps", [1, 3])
def test_paper_sums_the_trackers_loss_and_averages_the_auxiliary(build, accumulation_steps):
    trainer = build(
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
    for stream in trainer.phases[0].streams(0):
        stream.loss = lambda examples: probe * len(examples)
    trainer.begin_phase()
    trainer.step()
    batch = len(trainer.phases[0].main.batch(0))
    assert sum(scales[:accumulation_steps]) == pytest.approx(1)
    assert sum(scales[accumulation_steps:]) == pytest.approx(batch)


@pytest.mark.parametrize("scheme", ["itft", "mtl"])
@pytest.mark.parametrize("task", ["demo-class", "demo-span"])
def test_the_auxiliary_heads_learn(build, task, scheme):
    fast = {"learning_rate": 2e-3, "itft_learning_rate": 2e-3, "freeze_embeddings": False, "history_turns": 0}
    length = {"epochs": 1, "itft_epochs": 5} if scheme == "itft" else {"epochs": 1, "min_epoch_steps": 300}
    trainer = build(aux=task, scheme=scheme, rows=1000, **fast, **length)
    assert trainer.callbacks[0].scorers[task]() < 65
    trainer.fit()
    (score,) = (row["aux_score"] for row in trainer.state.history if "aux_score" in row)
    assert score > 80


@pytest.mark.parametrize(
    ("task", "scheme"),
    [(task, "itft") for task in ("cola", "mrpc", "mnli", "rte", "squad")]
    + [(task, "mtl") for task in ("sst2", "qqp", "qnli", "wnli", "squad")],
)
def test_each_real_task_trains(real_data, small_corpus, brief, tmp_path, task, scheme, monkeypatch):
    monkeypatch.setattr("dst_nb.training.tracker._AUXILIARY_DEV_ROWS", 16)
    run = dst.train(small_corpus, out=tmp_path, aux=task, scheme=scheme, aux_rows=24, itft_epochs=2, **brief)
    losses = run.history["aux_loss"].dropna()
    assert len(losses) >= 4 and all(0 < loss < math.inf for loss in losses)
    assert run.history["aux_score"].count() == 1
    assert f"{scheme.upper()} with {task} (24 rows)" in repr(run)
