"""Confidence, steering and resuming a conversation, and the exported tracker."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.version import Version

import dst_nb as dst
from dst_nb.core.dialogues import without_acts
from dst_nb.tracking.calibration import fit_curve, through

PETS = {"slots": {"pet": {"values": ["dog", "cat"], "closed": True}, "owner": {}, "time": {"type": "time"}}}


@pytest.fixture(scope="module")
def trackers(trained):
    return {"trippy": trained.tracker, "schema": dst.Tracker.zero_shot(PETS)}


@pytest.fixture(scope="module")
def served(trackers, tmp_path_factory):
    return {kind: each.export(tmp_path_factory.mktemp(kind)) for kind, each in trackers.items()}


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), max_size=40))
def test_a_calibration_keeps_the_order_and_promises_no_certainty(cases):
    curve = fit_curve([chance for chance, _ in cases], [right for _, right in cases])
    low, middle, high = through(curve, [0.1, 0.5, 0.9])
    assert 0 <= low <= middle <= high <= 1
    assert not cases or 0.01 < through(curve, [chance for chance, _ in cases]).mean() < 0.99


def test_training_calibrates_on_dev_and_the_confidence_tells_right_from_wrong(trained, demo):
    tracker = trained.tracker
    dev, test = (dst.score(tracker.track(demo[split])) for split in ("dev", "test"))
    assert tracker.is_calibrated and dev.calibration_error < 10
    assert 100 * fmean(each.state_confidence for each in dev.predictions) == pytest.approx(dev.jga, abs=1.5)
    curve = test.coverage()
    assert curve["accuracy"].iloc[-1] == pytest.approx(test.jga)
    assert curve.query("kept <= 40")["accuracy"].iloc[-1] > test.jga + 10
    assert list(dst.plots.confidence(test).axes[1].lines[0].get_ydata()) == list(curve["accuracy"])


def test_confidences_survive_the_file_and_are_those_of_a_live_chat(trained, demo, tmp_path):
    predictions = trained.tracker.track(demo["test"][:1], out=tmp_path / "out.jsonl")
    assert dst.score(tmp_path / "out.jsonl").predictions == predictions
    chat = trained.tracker.conversation()
    for turn, prediction in zip(demo["test"][0].turns, predictions, strict=True):
        state = chat.update(turn.user, turn.system, turn.informed)
        assert {slot: chat.confidence[slot] for slot in state} == pytest.approx(
            prediction.confidence, abs=0.002
        )


def test_the_application_sets_and_clears_slots(trackers):
    chat = trackers["schema"].conversation(state={"owner": "Ada", "time": "3 pm", "pet": "DOG"})
    assert chat.state == {"owner": "Ada", "time": "15:00", "pet": "dog"} and chat.state_confidence == 1
    assert chat.update("Sorry, I meant my cat.")["pet"] == "cat" and chat.confidence["pet"] < 1
    assert chat.set("time", None) == {"owner": "Ada", "pet": "cat"} == chat.update("Thank you.")
    for slot, value, cause in (
        ("pets", "dog", "Did you mean 'pet'"),
        ("pet", "hen", "dog, cat"),
        ("owner", [], "text"),
    ):
        with pytest.raises(dst.DstError, match=cause):
            chat.set(slot, value)
    assert chat.state == {"owner": "Ada", "pet": "cat"}


@settings(max_examples=12)
@given(st.sampled_from(["trippy", "schema"]), st.integers(0, 49), st.integers(0, 3))
def test_a_resumed_conversation_goes_on_as_the_first(trackers, demo, kind, number, cut):
    tracker, turns = trackers[kind], demo["dev"][number].turns[:4]
    first = tracker.conversation({tracker.slots[1]: "Kim"})
    for turn in turns[:cut]:
        first.update(turn.user, turn.system)
    second = tracker.resume(first.to_json())
    for turn in turns[cut:]:
        assert first.update(turn.user, turn.system) == second.update(turn.user, turn.system)
    assert first.confidence == second.confidence and repr(first) == repr(second)


def test_what_cannot_be_resumed(trackers):
    saved = trackers["schema"].conversation({"owner": "Ada"}).to_json()
    for text, cause in (
        (saved, "lacks: owner"),
        (saved[:-5], "no saved conversation"),
        ({}, "no saved conversation"),
    ):
        with pytest.raises(dst.DstError, match=cause):
            trackers["trippy"].resume(text)


def test_the_exported_trippy_gives_the_same_states_and_confidences(trackers, served, demo):
    dialogues = [*demo["test"][:50], *map(without_acts, demo["test"][50:])]
    ours, theirs = (
        each.track(dialogues) for each in (trackers["trippy"], dst.Tracker.load(served["trippy"]))
    )
    assert [each.predicted for each in ours] == [each.predicted for each in theirs]
    assert [each.state_confidence for each in ours] == pytest.approx(
        [each.state_confidence for each in theirs], abs=0.002
    )


def test_another_process_resumes_on_the_export_without_torch(trackers, served):
    chat = trackers["schema"].conversation({"owner": "Ada"})
    chat.update("It is for my cat.")
    code = f"""
import json, sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "pandas", "jinja2", "pooch", "scipy"]))
import dst_nb as dst
tracker = dst.Tracker.load({str(served["schema"])!r})
assert len(tracker.track([dst.Dialogue("d", [dst.Turn("", "My dog. " * 200), dst.Turn()])])) == 2
print(json.dumps(tracker.resume(sys.stdin.read()).update("Fine.", "Can you come at 3 pm?")))
"""
    state = json.loads(subprocess.check_output([sys.executable, "-c", code], input=chat.to_json(), text=True))
    assert (
        state
        == chat.update("Fine.", "Can you come at 3 pm?")
        == {"owner": "Ada", "pet": "cat", "time": "15:00"}
    )


def test_the_commands_and_a_damaged_export(cli, trained, tmp_path):
    assert cli("export", trained.path, "--out", "served")[0] == 0
    assert cli("track", "served", "demo", "--split", "dev", "--out", "dev.jsonl")[0] == 0
    assert dst.score(tmp_path / "dev.jsonl").jga == trained.result["dev_jga"]
    assert "already in use" in cli("export", trained.path, "--out", "served")[2]
    assert "only tracks" in cli("export", "served", "--out", "again")[2]
    weights = tmp_path / "served" / "read.weights"
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(dst.DstError, match="damaged"):
        dst.Tracker.load(tmp_path / "served")


def test_a_private_slots_values_are_in_neither_the_model_nor_the_export(brief, tmp_path):
    turns = [dst.Turn("", "I am Zebedora, with a cat.", {"owner": "Zebedora", "pet": "cat"})]
    schema = {"slots": {"owner": {"private": True}, "pet": {}}}
    run = dst.train(
        dst.Corpus({"train": [dst.Dialogue("d", turns)]}),
        out=tmp_path / "run",
        schema=schema,
        use_dev="no",
        **brief,
    )
    files = [*run.tracker.export(tmp_path / "served").iterdir(), *(run.path / "model").iterdir()]
    assert not [file for file in files if b"zebedora" in file.read_bytes().lower()]
    assert run.tracker.schema.values == {"owner": [], "pet": ["cat"]}


def test_the_requirements_allow_the_versions_in_use_and_no_later_major_one(served):
    lines = (Path(served["schema"]) / "requirements.txt").read_text().split()
    assert len(lines) > 5
    for requirement in map(Requirement, lines):
        in_use = Version(version(requirement.name))
        assert in_use in requirement.specifier and str(in_use.major + 1) not in requirement.specifier
