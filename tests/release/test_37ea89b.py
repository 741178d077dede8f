"""What users stored with release 37ea89b opens whole, predicts as it did and counts as finished."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

import dst_nb as dst
from dst_nb.viz.labelling import LabelFile

from .stored import (
    CORPUS,
    SECOND,
    assert_contains,
    assert_has_rows,
    assert_same_predictions,
    contents,
    read_json,
    read_lines,
    stored_copy,
)
from .surface import withdrawn

# Later code may say that a finished run came from other code.
pytestmark = pytest.mark.filterwarnings("ignore::dst_nb.DstWarning")

ASKED = read_json(SECOND / "expected" / "asked.json")
ANSWERS = read_json(SECOND / "expected" / "answers.json")
TRACKERS = ["tracker", "paper", "few_shot"]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path):
    with stored_copy(tmp_path, SECOND):
        yield


def released_scores(run):
    record = read_json(f"{run}/scores/test.json")
    return {name: record[name] for name in ("turns", "jga", "sa", "sga", "spa", "slot_f1")}


def has_no_number(state):
    """The release let a number slot take other words, such as "is". That has been corrected."""
    return not any(map(str.isdigit, state.get("cinema-tickets", "1")))


@pytest.mark.parametrize("name", [*TRACKERS, "sheet", "cut_off"])
def test_a_run_opens_with_its_settings_history_and_result(name):
    run = dst.Run(name)
    settings = read_json(f"{name}/run.json")["settings"]
    assert_contains(run.settings, {key: settings[key] for key in settings.keys() - withdrawn()})
    assert_has_rows(run.history, f"{name}/history.csv")
    assert run.result == (None if name == "cut_off" else read_json(f"{name}/result.json"))


@pytest.mark.parametrize("path", [*TRACKERS, "tracker-export", "few_shot-export"])
def test_a_tracker_predicts_as_it_did(path):
    shutil.rmtree("encoder")
    shutil.rmtree("starter")
    predictions = [asdict(each) for each in dst.Tracker.load(path).track(dst.load_corpus(CORPUS)["test"])]
    is_typed = path.startswith("tracker")
    released = f"{path.removesuffix('-export')}/predictions/test.jsonl"
    assert_same_predictions(
        predictions, released, is_corrected=lambda state: is_typed and has_no_number(state)
    )


@pytest.mark.parametrize("name", [*TRACKERS, "sheet"])
def test_a_run_is_scored_as_it_was_and_finds_its_corpus_again(name):
    released = released_scores(name)
    if name in ("tracker", "few_shot"):  # the release took a copied "four" for a wrong span where gold is 4
        assert dst.score(name).spa > released.pop("spa")
    by_slot = dst.score(name).by("seen")
    assert_contains(dst.score(name).to_dict(), released)
    for outputs in ("predictions", "scores"):
        shutil.rmtree(f"{name}/{outputs}")
    scores = dst.Run(name).evaluate(progress=False)
    assert Path(name, "predictions/test.jsonl").is_file()
    if name == "tracker":  # see has_no_number
        assert scores.sa > released["sa"] and scores.jga >= released["jga"]
    else:
        assert_contains(scores.to_dict(), released)
        assert scores.by("seen").equals(by_slot)


@pytest.mark.parametrize("name", TRACKERS)
def test_a_finished_run_asked_for_in_the_same_words_stays_as_it_is(name):
    before = contents(name)
    dst.train(CORPUS, out=name, progress=False, **ASKED[name])
    assert contents(name) == before


def test_a_cut_off_run_goes_on_from_its_checkpoint():
    shutil.copy("cut_off/history.csv", "before.csv")
    run = dst.train(CORPUS, out="cut_off", progress=False, **ASKED["cut_off"])
    assert len(run.history) == 30 and run.result and not Path("cut_off/earlier").exists()
    assert_has_rows(run.history, "before.csv")


def test_a_starter_tracks_as_it_did_and_can_be_fine_tuned():
    schema = ASKED["few_shot"]["schema"]
    tracker = dst.Tracker.zero_shot(schema, starter="starter", encoder="encoder")
    states = [each.predicted for each in tracker.track(dst.load_corpus(CORPUS)["test"])]
    assert any(states) and not any(map(has_no_number, states))
    assert all(
        new == old or has_no_number(old) for new, old in zip(states, ANSWERS["zero_shot"], strict=True)
    )
    assert dst.train(CORPUS, out="new", progress=False, **ASKED["few_shot"] | {"epoch_steps": 1}).result


def test_a_few_shot_tracker_takes_another_slot():
    tracker = dst.Tracker.load("few_shot")
    assert tracker.with_slots({"slots": {"mood": {}}}).slots == [*tracker.slots, "mood"]


@pytest.mark.parametrize("path", ["tracker", "few_shot", "tracker-export", "few_shot-export"])
def test_a_saved_conversation_goes_on_as_it_did(path):
    name = path.removesuffix("-export")
    released = ANSWERS["conversations"][name]
    chat = dst.Tracker.load(path).resume(Path(f"{name}-conversation.json").read_text(encoding="utf-8"))
    assert chat.state == released["state"]
    assert_contains(chat.confidence, released["confidence"], tolerance=1e-3)
    later = dst.load_corpus(CORPUS)["test"][0].turns[4:]
    assert [chat.update(turn.user, turn.system) for turn in later] == released["later"]


def test_a_labelling_file_keeps_its_labels_and_its_draft():
    confirmed, drafted = read_lines("labelled.jsonl")
    schema = dst.Schema.load({"slots": {slot: {} for slot in dst.load_corpus(CORPUS).slots}})
    for _ in ("as released", "as written again"):
        file = LabelFile(dst.load_corpus("chats.jsonl"), Path("labelled.jsonl"), schema)
        assert file.done == {("train", confirmed["id"])}
        assert file.entries["train", drafted["id"]].states == drafted["draft"]
    (labelled,) = dst.load_corpus("labelled.jsonl").labelled("train")
    assert [turn.state for turn in labelled.turns] == [turn["state"] for turn in confirmed["turns"]]


@pytest.mark.parametrize("path", ["few_shot", "starter", "study"])
def test_a_report_is_written(path):
    assert CORPUS in dst.report(path).read_text(encoding="utf-8")


def test_a_study_opens_with_its_tables_and_its_conditions_apart():
    results = dst.Results.load("study")
    assert (len(results.runs), results.missing, results.failures) == (4, [], {})
    for path in Path("study").glob("*.csv"):
        assert_has_rows(getattr(results, path.stem), path)
    assert_contains(json.loads(results.summary("last_loss").to_json(orient="records")), ANSWERS["summary"])


def test_a_study_stays_finished_and_takes_another_seed():
    lines = Path("study.toml").read_text(encoding="utf-8").replace("seeds = 2", "seeds = 3").splitlines()
    kept = [line for line in lines if line.partition(" =")[0] not in withdrawn()]
    Path("study.toml").write_text("\n".join(kept), encoding="utf-8")
    study = dst.Study.load("study.toml")
    plan = study.plan("study")
    assert list(plan["status"] == "finished") == list(plan["seed"] < 2)
    results = study.run("study", progress=False)
    assert (len(results.runs), results.missing) == (4 + sum(plan["seed"] == 2), [])
    assert results.summary("last_loss")["seeds"].max() == 3
