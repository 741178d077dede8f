import json
from dataclasses import replace

import pytest
from filelock import FileLock

import dst_nb as dst
from dst_nb.metrics.predictions import Decision, Prediction
from dst_nb.metrics.scores import score_predictions
from dst_nb.training import callbacks


def test_training_learns_and_the_saved_tracker_is_the_best_epoch(trained):
    dev = trained.history["dev_jga"].dropna()
    assert trained.evaluate("dev").jga == dev.max() == trained.result["dev_jga"]
    assert dev.max() > dev.iloc[0] + 15


def test_whoever_can_read_a_run_can_read_its_weights(trained):
    assert (trained.path / "model" / "model.safetensors").stat().st_mode == (
        trained.path / "run.json"
    ).stat().st_mode


def test_saved_predictions_give_the_runs_scores(trained):
    scores, saved = trained.evaluate("test"), []
    for line in (trained.path / "predictions" / "test.jsonl").read_text().splitlines():
        record = json.loads(line)
        record.pop("turns_in_file", None)
        updates = {slot: Decision(**decision) for slot, decision in record.pop("updates").items()}
        saved.append(Prediction(**record, updates=updates))
    assert score_predictions(saved, trained.tracker.slots, scores.title).to_dict() == scores.to_dict()
    assert json.loads((trained.path / "scores" / "test.json").read_text())["jga"] == scores.jga


def test_other_data_never_replaces_a_runs_own_predictions(trained, small_corpus):
    trained.evaluate("test")
    own = (trained.path / "predictions" / "test.jsonl").read_bytes()
    trained.evaluate("test", small_corpus)
    trained.evaluate("test", swap_values=True, acts=False)
    assert (trained.path / "predictions" / "test.jsonl").read_bytes() == own


def test_early_stopping_keeps_the_best_epoch(small_corpus, brief, tmp_path, monkeypatch):
    dev_scores, select, saved = iter([10.0, 30.0, 20.0, 25.0]), callbacks.KeepBest, []
    monkeypatch.setattr(
        callbacks,
        "KeepBest",
        lambda names, _, save, patience: select(
            names, lambda: {"dev_jga": next(dev_scores)}, lambda: saved.append(save()), patience
        ),
    )
    run = dst.train(small_corpus, out=tmp_path, **brief | {"epochs": 9, "patience": 2})
    assert (run.history["epoch"].max(), run.result["best_epoch"], len(saved)) == (4, 2, 2)


def test_a_small_corpus_gets_enough_updates(small_corpus, tiny_encoder, tmp_path):
    run = dst.train(
        small_corpus, out=tmp_path, encoder=tiny_encoder, epochs=1, train_share=0.1, progress=False
    )
    assert len(run.history) >= 40


def test_the_test_split_has_no_part_in_training(small_corpus, brief, tmp_path):
    odd = dst.Dialogue("odd", [dst.Turn(user="zebra", state={"animal": "zebra"})])
    first = dst.train(small_corpus, out=tmp_path / "first", **brief)
    second = dst.train(dst.Corpus(small_corpus.splits | {"test": [odd]}), out=tmp_path / "second", **brief)
    assert first.history.equals(second.history)
    with pytest.warns(dst.DstWarning, match="never came up in training.* count as wrong: animal"):
        assert second.evaluate("test").jga == 0


def test_bf16_follows_fp32(small_corpus, brief, tmp_path):
    losses = [
        dst.train(small_corpus, out=tmp_path / precision, precision=precision, **brief)
        .history["loss"]
        .tolist()
        for precision in ("fp32", "bf16")
    ]
    assert losses[0] != losses[1] and losses[0] == pytest.approx(losses[1], rel=0.02)


def test_native_multiwoz_with_acts_trains(real_corpus, brief, tmp_path):
    native = real_corpus("multiwoz21-heldout")
    corpus = dst.Corpus({"train": native["dev"][:150], "dev": native["dev"][150:170]})
    corpus.gold = native.gold
    run = dst.train(corpus, out=tmp_path, learning_rate=2e-3, **brief)
    first, second = run.history.groupby("epoch")["loss"].mean()
    assert second < 0.9 * first
    labels = {made.label for each in run.tracker.track(corpus["train"]) for made in each.updates.values()}
    assert labels >= {"span", "inform", "refer", "value", "dontcare", "clear"}

    table = real_corpus("multiwoz21-table")
    mixed = dst.Corpus({"test": table["test"][:3]})
    mixed.gold = table.gold
    with pytest.warns(dst.DstWarning, match="native labels and is scored on the DST-STAR table's"):
        run.evaluate(corpus=mixed)


def test_a_corpus_with_other_slots_is_refused(trained):
    other = dst.Corpus({"test": [dst.Dialogue("d", [dst.Turn(user="x", state={"colour": "red"})])]})
    with pytest.raises(dst.DstError, match="slots that this tracker lacks: colour"):
        trained.evaluate(corpus=other)


def test_a_used_folder_is_never_overwritten(small_corpus, brief, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    dst.train(small_corpus, out=tmp_path, **brief)
    before = contents()
    assert dst.train(small_corpus, out=tmp_path, **brief).result
    with pytest.raises(dst.DstError, match="seed is 0 there and 1 here"):
        dst.train(small_corpus, out=tmp_path, seed=1, **brief)
    changed = dst.Corpus(small_corpus.splits | {"train": [replace(small_corpus["train"][0], id="x")]})
    with pytest.raises(dst.DstError, match="train data is"):
        dst.train(changed, out=tmp_path, **brief)
    with pytest.raises(dst.DstError, match="not a run folder"):
        dst.train(small_corpus, out=tmp_path / "model", **brief)
    assert contents() == before


def test_two_trainings_cannot_share_a_folder(small_corpus, brief, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(dst.DstError, match="Another process is training"):
        dst.train(small_corpus, out=tmp_path, **brief)


def test_a_run_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(dst.DstError, match="later release"):
        dst.Run(tmp_path)
