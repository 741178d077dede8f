import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dst_nb as dst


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


def test_the_application_cannot_set_what_is_not_of_the_type(trackers):
    chat = trackers["schema"].conversation({"time": "4 pm"})
    for value in ("teatime", "before 6 pm", "25:70", 99):
        with pytest.raises(dst.DstError, match="not a time"):
            chat.set("time", value)
    assert chat.state == {"time": "16:00"} and chat.set("time", "dontcare") == {"time": "dontcare"}


@pytest.mark.parametrize("kind", ["trippy", "schema"])
def test_offers_may_be_numbers_or_none_and_a_bad_one_loses_nothing(trackers, kind):
    tracker = trackers[kind]
    slot = next(each for each in tracker.slots if each.endswith("time"))
    chat, as_text = tracker.conversation(), tracker.conversation()
    for offer, text in ((18, {slot: "18"}), (19.0, {slot: "19"}), (None, {}), (float("nan"), {})):
        said = ("Perfect.", f"There is a showing at {offer}.")
        assert chat.update(*said, {slot: offer}) == as_text.update(*said, text)
    for informed, cause in (({"tiem": "1"}, "Unknown slot"), ({slot: [["1"]]}, "a list"), ([slot], "a dict")):
        with pytest.raises(dst.DstError, match=cause):
            chat.update("Yes.", informed=informed)
    assert chat.to_json() == as_text.to_json() and tracker.resume(chat.to_json()).state == chat.state


def test_a_conversation_that_was_saved_with_an_unknown_offer_resumes(trackers):
    saved = json.loads(trackers["schema"].conversation({"pet": "cat"}).to_json())
    saved["turns"] = [{"user": "Hm.", "state": {"pet": "cat"}, "informed": {"room": 4}}]
    saved["memory"]["offers"] = {"room": "4"}
    saved["format_version"] = 2
    assert trackers["schema"].resume(json.dumps(saved)).update("Thank you.") == {"pet": "cat"}


@pytest.mark.parametrize("kind", ["trippy", "schema"])
def test_half_an_emoji_is_tracked_saved_and_resumed(trackers, kind, tmp_path):
    tracker, text = trackers[kind], "\ud83d My name is Jo\ude00e, and I need tickets on Friday for my cat."
    chat = tracker.conversation()
    state = chat.update(text, system="Hello \ud83d")
    assert state and tracker.resume(chat.to_json()).state == state
    (prediction,) = tracker.track(
        [dst.Dialogue("d", [dst.Turn("Hello \ud83d", text)])], out=tmp_path / "p.jsonl"
    )
    assert prediction.predicted == state


def test_threads_share_a_tracker(trackers, demo):
    def states(dialogue):
        chat = trackers["trippy"].conversation()
        return [chat.update(turn.user, turn.system) for turn in dialogue.turns]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(states, demo["dev"][:24])) == list(map(states, demo["dev"][:24]))
