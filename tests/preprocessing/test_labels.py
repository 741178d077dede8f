from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dst_nb import Dialogue, Turn
from dst_nb.core.dialogues import Span
from dst_nb.core.text import normalise_state
from dst_nb.preprocessing.labels import Labeller, Update, decode_labels
from dst_nb.preprocessing.schema import LabelRules, learn_schema


def label(*turns, **switches):
    dialogue, rules = Dialogue("d", turns), LabelRules(**switches)
    return Labeller(learn_schema([dialogue], rules), rules)(dialogue)


def assert_decodes(dialogue, labels):
    decoded = [normalise_state(state) for state in decode_labels(dialogue, labels)]
    assert decoded == [normalise_state(turn.state) for turn in dialogue.turns]


NORTH = Turn(user="a hotel in the north for 2", state={"hotel-area": "north", "hotel-people": "2"})


@pytest.mark.parametrize(
    ("turn", "switches", "gate"),
    [
        (Turn("Ely?", "Ely", {"x": "ely"}, {"x": "Ely"}), {}, "span"),
        (Turn("Ely?", "yes", {"x": "ely"}, {"x": "Ely"}), {}, "inform"),
        (Turn("Ely?", "yes", {"x": "ely"}), {}, "span"),
        (Turn("Ely?", "yes", {"x": "ely"}), {"context_spans": False}, "value"),
        (Turn("", "any", {"x": "do not care"}), {}, "dontcare"),
        (Turn("", "same area", NORTH.state | {"x": "north"}), {}, "refer"),
        (Turn("", "two stars", NORTH.state | {"x": "2"}), {"history_turns": 0}, "value"),
        (Turn("", "moderately priced", {"x": "moderate"}), {}, "value"),
        (Turn("", "moderately priced", {"x": "moderate"}), {"value_gate": False}, None),
        (Turn("Parking?", "yes", {"x": "yes"}), {}, "value"),
    ],
)
def test_the_first_gate_that_can_give_the_value(turn, switches, gate):
    update = label(NORTH, turn, **switches)[1].get("x")
    assert (update and update.gate) == gate


def test_clear_and_repeats_are_switches():
    later = Turn(user="just the north", state={"hotel-area": "north"})
    gates = {slot: update.gate for slot, update in label(NORTH, later)[1].items()}
    assert gates == {"hotel-people": "clear", "hotel-area": "span"}
    assert label(NORTH, later, clear_gate=False, label_repeats=False)[1] == {}


def test_the_annotated_span_wins_over_the_last_occurrence():
    text, state = "2 tickets at 2 pm", {"tickets": "2"}
    assert label(Turn("", text, state))[0]["tickets"].mention.start == 13
    assert (
        label(Turn("", text, state, spans=(Span("tickets", "user", 0, 1),)))[0]["tickets"].mention.start == 0
    )


WORDS = st.sampled_from(["north", "2", "yes", "Old Mill", "old", "10:30", "dontcare"])
STATES = st.dictionaries(st.sampled_from(["a-area", "b-area", "b-name"]), WORDS)
TEXTS = st.lists(WORDS, max_size=3).map(" ".join)


@given(
    st.lists(st.builds(Turn, TEXTS, TEXTS, STATES, st.none() | STATES), min_size=1, max_size=5),
    st.integers(0, 2),
)
def test_decoding_undoes_labelling_for_any_states(turns, history_turns):
    assert_decodes(Dialogue("d", turns), label(*turns, history_turns=history_turns))


def test_a_repeat_is_copied_from_this_turn_and_only_for_a_slot_it_surely_means():
    confirmed = Turn("That area?", "yes", NORTH.state, {"hotel-area": "north"})
    assert label(NORTH, confirmed)[1] == {"hotel-area": Update("inform", value="north")}
    both = Turn(user="north", state={"hotel-area": "north", "taxi-area": "north"})
    assert label(both, both)[1] == {}
    annotated = replace(both, spans=(Span("taxi-area", "user", 0, 5),))
    assert list(label(both, annotated)[1]) == ["taxi-area"]


def test_two_new_slots_do_not_refer_to_each_other():
    updates = label(Turn(user="downtown", state={"a-area": "centre", "b-area": "centre"}))[0]
    assert [update.gate for update in updates.values()] == ["value", "value"]
