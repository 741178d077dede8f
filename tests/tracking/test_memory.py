"""Several offers for a slot: in a corpus, in the memory and in a saved conversation."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.metrics.privacy import Masker
from dst_nb.preprocessing.labels import GATES
from dst_nb.tracking.memory import PICKS, Memory, inferred_offers, picked_places
from dst_nb.tracking.predictor import Predictor

SCHEMA = dst.Schema.load({"slots": {"time": {"type": "time"}, "town": {"values": ["Ely", "Hull", "York"]}}})


@given(st.lists(st.times().map(lambda time: f"{time:%H:%M}"), min_size=2, max_size=5, unique=True))
def test_the_lowest_and_highest_offers_do_not_depend_on_their_order(times):
    places = dict(zip(PICKS, picked_places(times), strict=True))
    picked = [times[places[pick]] for pick in ("first", "last", "lowest", "highest")]
    assert picked == [times[0], times[-1], min(times), max(times)]


def test_numbers_are_compared_as_numbers():
    assert picked_places(["100", "nine", "25"])[-2:].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("system", "state", "offers"),
    [
        ("York, Ely or Hull?", {"town": "Ely"}, {"town": ("York", "Ely", "Hull")}),
        ("It runs from York to Ely.", {"town": "Ely"}, {"town": ("Ely",)}),
        ("I have 4 pm, or else 9:30 am.", {"time": "09:30"}, {"time": ("16:00", "09:30")}),
        ("It leaves at 9:30 am and arrives at 4 pm.", {"time": "09:30"}, {"time": ("09:30",)}),
    ],
)
def test_only_a_list_gives_several_offers(system, state, offers):
    dialogue = dst.Dialogue("d", [dst.Turn(system, "That one.", state)])
    assert inferred_offers(dialogue, SCHEMA, several=True) == [offers]


def test_a_list_keeps_its_places_when_it_holds_the_value_in_the_state():
    memory = Memory({"town": "Ely"})
    assert memory.with_turn(dst.Turn(), {"town": ("Ely",)}, SCHEMA).offers == {}
    assert memory.with_turn(dst.Turn(), {"town": ("Ely", "Hull")}, SCHEMA).offers == {"town": ("Ely", "Hull")}


def test_lists_of_offers_survive_a_file_and_a_data_set(tmp_path):
    given = [{"town": ["Ely", "Hull"], "time": "09:30"}, {"town": ["York"], "time": []}, {"town": "Ely"}]
    turns = [{"system": "Well?", "user": "Hm.", "state": {}, "informed": each} for each in given]
    (tmp_path / "in.jsonl").write_text(json.dumps({"id": "d", "turns": turns}))
    corpus = dst.load_corpus(tmp_path / "in.jsonl")
    wanted = [{"town": ("Ely", "Hull"), "time": "09:30"}, {"town": "York"}, {"town": "Ely"}]
    dst.save_corpus(corpus, tmp_path / "out.jsonl")
    for each in (corpus, dst.load_corpus(tmp_path / "out.jsonl"), dst.load_corpus(corpus.to_datasets())):
        assert [turn.informed for turn in each["train"][0].turns] == wanted


def test_every_offer_of_a_private_slot_is_masked():
    turn = dst.Turn("Is it Imre or Noor?", "Neither.", {}, {"owner": ("Imre", "Noor")})
    dialogue = dst.Dialogue("d", [turn])
    masked = Masker(dst.Schema.load({"slots": {"owner": {"private": True}}}), [dialogue]).dialogue(dialogue)
    assert "Imre" not in repr(masked.turns) and "Noor" not in repr(masked.turns)


@pytest.mark.parametrize(("reply", "time"), [("The second one.", "09:00"), ("The first one.", "16:00")])
@pytest.mark.parametrize("informed", [None, {"time": ["4 pm", "9 am"]}])
def test_the_starter_picks_among_offers_a_turn_later_and_after_resuming(trackers, informed, reply, time):
    chat = trackers["schema"].conversation()
    assert chat.update("Let me think.", "I can do 4 pm or 9 am.", informed) == {}
    assert trackers["schema"].resume(chat.to_json()).update(reply, "Take your time.") == {"time": time}


@pytest.mark.parametrize(("pick", "time"), [("lowest", "09:00"), ("highest", "16:00"), ("last", "11:00")])
def test_the_way_of_picking_decides_which_offer_is_taken(trackers, monkeypatch, pick, time):
    def decide(self, summary, memories):
        gates, picks = np.eye(len(GATES))[GATES.index("none")], np.eye(len(PICKS))[PICKS.index(pick)]
        gates = np.stack([gates, gates, np.eye(len(GATES))[GATES.index("inform")]])
        return 30 * gates[None], np.zeros((1, 3, 2)), 30 * np.stack([picks] * 3)[None]

    monkeypatch.setattr(Predictor, "decide", decide)
    chat = trackers["schema"].conversation()
    assert chat.update("That one.", informed={"time": ["4 pm", "9 am", "11 am"]}) == {"time": time}


def test_a_conversation_that_held_one_offer_resumes(trackers):
    turns = [{"system": "Can you come at 3 pm?", "user": "Let me check.", "state": {}}]
    saved = {"format_version": 2, "turns": turns, "memory": {"offers": {"time": "15:00"}}, "raw": {}}
    chat = trackers["schema"].resume(json.dumps(saved))
    assert json.loads(chat.to_json())["memory"]["offers"] == {"time": ["15:00"]}


def test_trippy_takes_the_first_of_several_offers(trackers, demo):
    tracker = trackers["trippy"]
    for dialogue in demo["dev"][:10]:
        one, several = tracker.conversation(), tracker.conversation()
        for turn in dialogue.turns:
            lists = {slot: [value, "other"] for slot, value in turn.informed.items()}
            assert several.update(turn.user, turn.system, lists) == one.update(
                turn.user, turn.system, turn.informed
            )
