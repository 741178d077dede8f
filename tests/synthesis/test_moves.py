from random import Random

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.preprocessing.labels import Labeller
from dst_nb.preprocessing.schema import LabelRules, converted, declared_schema, disallowed_labels
from dst_nb.synthesis.moves import MOVES, Phrasebook, Script, compose, wordings
from dst_nb.synthesis.services import services
from dst_nb.synthesis.slot_words import slot_words, word_file
from dst_nb.tracking.memory import gold_memories, remembering_labels

EVEN = dict.fromkeys(MOVES, 1)
KINDS = [
    {},
    {"type": "time"},
    {"type": "number"},
    {"type": "time", "values": ["09:30", "21:30", "00:00"], "closed": True},
    {"values": ["yes", "no"], "closed": True},
    {"values": ["solo"], "closed": True},
    {"values": ["oak", "{a} & <b>"], "closed": True},
    {"values": ["Leeds", "York", "Hull"]},
    {"values": ["Secret"], "private": True},
]
NAMES = ["day", "start", "guestCount", "van-size", "van-from", "ferry-from", "ferry-deck"]
schemas = st.dictionaries(st.sampled_from(NAMES), st.sampled_from(KINDS), min_size=1).map(
    lambda slots: dst.Schema.load({"slots": slots})
)


@pytest.mark.parametrize("bank", word_file("training"))
def test_a_bank_has_no_wording_twice_and_none_of_the_held_out(bank):
    def bare(held_out):
        return {" ".join(regex.findall(r"[\w{}=&*]+", each.lower())) for each in wordings(bank, held_out)}

    assert not bare(False) & bare(True)
    for held_out in (False, True):
        assert len(set(wordings(bank, held_out))) == len(wordings(bank, held_out)) > 0


@pytest.mark.parametrize("held_out", [False, True])
def test_a_wording_has_the_gaps_that_its_move_relies_on(held_out):
    says_it = [
        "answer",
        "clause",
        "offer",
        "choose_named",
        "correct_at_once",
        "correct_later",
        "another_request",
    ]
    for bank in says_it:
        assert all("{a}" in each for each in wordings(bank, held_out))
    for bank in ["withdraw", "no_answer", "no_preference", "small_talk", "before", "after"]:
        assert not any("{a}" in each for each in wordings(bank, held_out))
    for bank in ["negate", "correct_at_once", "confirm"]:
        assert all("{x}" in each for each in wordings(bank, held_out))
    assert not any("{x}" in each for each in wordings("accept", held_out))


@given(schemas, st.integers(), st.booleans())
def test_every_change_follows_from_the_text_and_the_move(schema, seed, held_out):
    slots = {each.name: each for each in slot_words(schema)}
    dialogue, moves = compose(Phrasebook(list(slots.values()), held_out), EVEN, Random(seed), "d")
    assert disallowed_labels([dialogue], schema) == []
    before, waiting = {}, {}
    for turn, move in zip(dialogue.turns, moves, strict=True):
        text = f"{turn.system} {turn.user}"
        assert turn.user and "Secret" not in text
        said = {span.slot: turn.text(span.speaker)[span.start : span.end] for span in turn.spans}
        assert converted(said, schema, [turn.user, turn.system]).items() <= turn.state.items() or (
            move == "no_answer" and turn.offers
        )
        assert len(before.keys() - turn.state.keys()) == (move == "withdraw")
        changed = dict(turn.state.items() - before.items())
        assert list(changed.values()).count("dontcare") == (move == "no_preference")
        for slot, value in changed.items():
            assert slot in said or value in ("dontcare", "yes", "no") or value in waiting.get(slot, ())
            is_told_by_its_value = move == "correct_later" and slot in before
            assert (
                slots[slot].is_recognisable or slots[slot].phrase in text or is_told_by_its_value or waiting
            )
        if move in ("accept", "refuse"):
            assert (turn.informed.items() <= turn.state.items()) == (move == "accept")
        if move == "correct_later":
            assert len(changed.keys() & before.keys()) == 1
        before, waiting = turn.state, turn.offers if move == "no_answer" else {}


@given(st.integers())
def test_a_choice_by_place_takes_the_offer_in_that_place(seed):
    values = ["oak", "elm", "yew", "fir"]
    book = Phrasebook(slot_words(dst.Schema.load({"slots": {"wood": {"values": values}}})), held_out=True)
    script = Script(book, Random(seed))
    script.play("choose", book.slots[0])
    (turn,) = script.turns
    offers = regex.findall("|".join(values), turn.system)
    assert turn.informed == {"wood": tuple(offers)}
    for word, place in {"first": 0, "second": 1, "middle": 1, "last": -1}.items():
        if any(each in turn.user for each in wordings(f"choose_{word}", held_out=True)):
            assert turn.state == {"wood": offers[place]}


def test_no_choice_is_by_a_place_that_is_also_a_value():
    slots = {"class": {"values": ["first", "second"], "closed": True}}
    only = dict.fromkeys(MOVES, 0) | {"choose": 1}
    for dialogue in dst.simulate({"slots": slots}, dialogues=60, moves=only)["train"]:
        assert any(span.speaker == "user" for span in dialogue.turns[-1].spans)


@given(st.integers())
def test_the_earliest_offer_is_the_earliest_time(seed):
    book = Phrasebook(slot_words(dst.Schema.load({"slots": {"start": {"type": "time"}}})), held_out=True)
    script = Script(book, Random(seed))
    script.play("choose", book.slots[0])
    (turn,) = script.turns
    for bank, pick in {"choose_earliest": min, "choose_latest": max}.items():
        if any(each in turn.user for each in wordings(bank, held_out=True)):
            assert turn.state == {"start": pick(turn.offers["start"])}


def test_moves_on_the_simulated_services_give_labels_that_the_gates_can_reach():
    changes = missed = 0
    for service in services()[::4]:
        schema = declared_schema(service.slots)
        dialogue, _ = compose(Phrasebook(slot_words(schema)), EVEN, Random(service.name), "d")
        before = {}
        labels = remembering_labels(
            dialogue, gold_memories(dialogue, schema, True), Labeller(schema, LabelRules())
        )
        for turn, updates in zip(dialogue.turns, labels, strict=True):
            changed = {slot for slot, _ in turn.state.items() ^ before.items()}
            changes += len(changed)
            missed += len(changed - updates.keys())
            before = turn.state
    assert changes > 300 and missed == 0
