"""What `few-shot` adds to each update, and what it keeps from the starter."""

import json

import pytest

import dst_nb as dst
from dst_nb.core.migrations import with_any_starter
from dst_nb.models.starter import SHIPPED, starter_calibration
from dst_nb.studies.store import data_digest
from dst_nb.training.tracker import TRACKER, new_model, new_trainer

SCHEMA = {
    "slots": {
        "wood": {"values": ["oak", "elm", "yew"], "closed": True},
        "owner": {"private": True},
        "code": {"pattern": "[0-9]{60}"},  # no value can be made up for it
    }
}
TURNS = [dst.Turn("", "I am Zebedora.", {"owner": "Zebedora"})]
TURNS.append(dst.Turn("Would oak do?", "Yes.", {"owner": "Zebedora", "wood": "oak"}))
CORPUS = dst.Corpus({"train": [dst.Dialogue("d", TURNS)]})
BRIEF = {"preset": "few-shot", "schema": SCHEMA, "epochs": 2, "epoch_steps": 1, "progress": False}


def test_a_batch_has_real_turns_moves_and_other_schemas():
    settings = TRACKER.settings("few-shot", {"schema": SCHEMA})
    model = new_model(settings, CORPUS["train"])
    stream = new_trainer(model, CORPUS["train"], None, settings).phases[0].main
    examples = [example for _, example in stream.batch(0)]
    own = [each for each in examples if each.schema is model.schema]
    assert (len(own), len(examples) - len(own)) == (2 + settings.move_turns, settings.rehearsal_turns)
    moves = [each for number in range(20) for _, each in stream.batch(number)[2 : len(own)]]
    assert {slot for each in moves for slot in each.targets} == {"wood", "owner"}
    assert not any("zebedora" in model.tokenizer.pretrained.decode(each.input.ids) for each in moves)


def test_with_no_starter_nothing_is_added_unless_asked_for():
    plain, asked = (
        TRACKER.settings("few-shot", {"starter": None} | more) for more in ({}, {"move_turns": 2})
    )
    assert (plain.rehearsal_turns, plain.move_turns, asked.move_turns) == (0, 0, 2)
    with pytest.raises(dst.DstError, match="network=schema"):
        TRACKER.settings("quick", {"rehearsal_turns": 4})


def test_a_tracker_is_calibrated_with_no_labels_with_few_and_with_more_slots(tmp_path):
    dst.train(CORPUS, out=tmp_path, **BRIEF)
    stored = json.loads((tmp_path / "model" / "tracker.json").read_text())["calibration"]
    assert stored["filled"] == list(starter_calibration(SHIPPED).filled) != [1, 0]
    for tracker in (dst.Tracker.zero_shot(SCHEMA), dst.Tracker.load(tmp_path)):
        assert tracker.is_calibrated and tracker.with_slots({"slots": {"day": {}}}).is_calibrated


def on_an_earlier_starter(folder):
    """Rewrites a run's record, and gives it as it was and as it is."""
    today = json.loads((folder / "run.json").read_text())
    _, earlier = with_any_starter(today)
    assert data_digest(earlier) != data_digest(today)
    (folder / "run.json").write_text(json.dumps(earlier))
    return today, earlier


def test_a_run_on_an_earlier_starter_stays_finished_or_must_restart(tmp_path, cut_off):
    done = dst.train(CORPUS, out=tmp_path / "done", **BRIEF).result
    on_an_earlier_starter(tmp_path / "done")
    assert dst.train(CORPUS, out=tmp_path / "done", **BRIEF).result == done
    with cut_off():
        dst.train(CORPUS, out=tmp_path / "cut", **BRIEF)
    on_an_earlier_starter(tmp_path / "cut")
    with pytest.raises(dst.DstError, match="earlier release, and must restart"):
        dst.train(CORPUS, out=tmp_path / "cut", **BRIEF)


def test_a_studys_row_on_an_earlier_starter_stays_finished(tmp_path):
    other = dst.Dialogue("e", [dst.Turn("", "Elm.", {"wood": "elm"})])
    dst.save_corpus(CORPUS + dst.Corpus({"test": [other]}), tmp_path / "mine.jsonl")
    (tmp_path / "study.toml").write_text(
        'corpus = "mine.jsonl"\npreset = "few-shot"\nseeds = 1\nepochs = 1\nepoch_steps = 1\n'
    )
    dst.Study.load(tmp_path / "study.toml").run(tmp_path / "out", progress=False)
    (folder,) = (file.parent for file in (tmp_path / "out").glob("runs/*/run.json"))
    today, earlier = map(data_digest, on_an_earlier_starter(folder))
    table = tmp_path / "out" / "runs.csv"
    table.write_text(table.read_text().replace(today, earlier))
    results = dst.Study.load(tmp_path / "study.toml").run(tmp_path / "out", progress=False)
    assert results.runs["data"].tolist() == [earlier]
