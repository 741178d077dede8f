"""What becomes of the words that a network points at. The network here is scripted."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.models.encoder import tiny_tokenizer
from dst_nb.preprocessing.labels import GATES
from dst_nb.tracking.decoding import gate_probabilities
from dst_nb.tracking.features import Tokenizer
from dst_nb.tracking.predictor import Predictor
from dst_nb.tracking.settings import TrackerSettings

TIME, NUMBER = {"type": "time"}, {"type": "number"}


class Scripted(Predictor):
    """Takes its `gates`, and points at the last place where the input has its `words`."""

    def run(self, call, arrays):
        slots = len(self.schema.slots)
        if call == "decide":
            return 30 * np.eye(len(GATES))[[[GATES.index(each) for each in self.gates]]], np.zeros(
                (1, slots, slots)
            )
        (ids,) = arrays["input_ids"].tolist()
        spans = np.zeros((1, slots, 4, len(ids)))
        spans[..., 0] = 20
        wanted = self.tokenizer([self.words])[0].ids
        for at in [at for at in range(len(ids)) if wanted and ids[at : at + len(wanted)] == wanted][-1:]:
            pointer = 2 * arrays["token_type_ids"][0, at]
            spans[0, :, pointer, at] = spans[0, :, pointer + 1, at + len(wanted) - 1] = 40
        return np.zeros((1, 1)), spans, np.zeros((1, slots, 1))


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer(tiny_tokenizer())


@pytest.fixture(params=["trippy", "schema"])
def network(request):
    return request.param


def talk(tokenizer, network, slots, *turns, today=None, **settings):
    """The conversation after turns of the system's text, the user's, the words pointed at, and the gates."""
    schema = dst.Schema.load({"slots": slots})
    predictor = Scripted(tokenizer, schema, TrackerSettings(network=network, history_turns=0, **settings))
    chat = dst.Tracker(predictor).conversation(today=today)
    for system, user, predictor.words, gates, *informed in turns:
        predictor.gates = gates.split()
        chat.update(user, system, *informed)
    return chat


@pytest.mark.parametrize(
    ("slot", "system", "user", "words", "value", "is_sure"),
    [
        (TIME, "", "This evening, say 7:15?", "7:15", "19:15", True),
        (TIME, "When in the morning?", "6 please", "6", "06:00", True),
        (TIME, "When?", "10:20 please", "10:20", "10:20", False),
        (TIME, "When?", "Not before 4 pm", "4 pm", "Not before 4 pm", True),
        (NUMBER, "", "It reads minus 7 today", "7", "-7", True),
        (NUMBER, "", "At least 12", "12", "At least 12", True),
        ({}, "", "A non-smoking room", "smoking", "non-smoking", True),
    ],
)
def test_a_value_is_read_whole_and_in_its_turn(tokenizer, network, slot, system, user, words, value, is_sure):
    chat = talk(tokenizer, network, {"x": slot}, (system, user, words, "span"))
    assert chat.state == {"x": value} and (chat.confidence["x"] > 0.99) == is_sure


def test_a_time_is_not_changed_by_a_later_turn_or_a_bare_repeat(tokenizer, network):
    turns = [
        ("", "Tonight at 9", "9", "span"),
        ("", "And breakfast?", "", "none"),
        ("", "Yes, 9", "9", "span"),
    ]
    for count in (2, 3):
        chat = talk(tokenizer, network, {"time": TIME}, *turns[:count])
        assert chat.state == {"time": "21:00"} and chat.confidence["time"] > 0.99


def test_a_reference_copies_the_converted_value(tokenizer, network):
    chat = talk(tokenizer, network, {"table": TIME, "taxi": TIME}, ("", "9 tonight", "9", "span refer"))
    assert chat.state == {"table": "21:00", "taxi": "21:00"}


def test_an_offer_is_read_in_the_turn_that_made_it(tokenizer, network):
    turn = ("We have 9:45 this evening.", "Good.", "", "inform", {"time": "9:45"})
    assert talk(tokenizer, network, {"time": TIME}, turn).state == {"time": "21:45"}


@pytest.mark.parametrize(
    ("offer", "value", "is_sure"), [("9 tonight?", "21:00", True), ("9?", "09:00", False)]
)
def test_an_offer_that_is_taken_later_keeps_its_doubt(tokenizer, offer, value, is_sure):
    turns = [(offer, "Is there parking?", "9", "none"), ("There is.", "Good.", "", "inform")]
    chat = talk(tokenizer, "schema", {"time": TIME}, *turns)
    assert chat.state == {"time": value} and (chat.confidence["time"] > 0.99) == is_sure


def test_a_time_that_the_application_offers_is_in_no_doubt(tokenizer, network):
    chat = talk(tokenizer, network, {"time": TIME}, ("At 10:15?", "Good.", "", "inform", {"time": "10:15"}))
    assert chat.state == {"time": "10:15"} and chat.confidence["time"] > 0.99


def test_a_closed_list_of_times_is_never_left(tokenizer, network):
    slot = TIME | {"values": ["09:00"], "closed": True}
    assert talk(tokenizer, network, {"time": slot}, ("", "9 tonight", "9", "span")).state == {"time": "09:00"}


@pytest.mark.parametrize(
    ("words", "value"), [("the sugar", "sugar"), ("sugar-free", "sugar-free"), ("no sugar", "no sugar")]
)
def test_a_known_value_never_drops_a_word_that_changes_it(tokenizer, words, value):
    turn = ("", f"With {words}, please", words, "span")
    chat = talk(tokenizer, "schema", {"taste": {"values": ["sugar"]}}, turn, known_value_bonus=100)
    assert chat.state == {"taste": value}


DATE = {"day": {"type": "date"}}


@pytest.mark.parametrize(
    ("slot", "user", "words", "value"),
    [
        ({"type": "phone"}, "Ring 020 7946 0958 at 5", "7946", "020 7946 0958"),
        ({"type": "email"}, "Kim here, kim@example.org", "Kim here", "kim@example.org"),
        ({"type": "date"}, "Monday is bad, so on the 3rd of May", "3rd", "3rd of May"),
        ({"type": "date"}, "Any day after the 3rd", "3rd", "after the 3rd"),
        ({"type": "date"}, "Monday or Tuesday", "Monday or Tuesday", "Monday or Tuesday"),
        ({"type": "date", "values": ["payday"]}, "On payday", "payday", "payday"),
        ({"type": "date"}, "Let me see", "see", None),
        ({"pattern": "^[A-Z]{2}[0-9]{3}$"}, "Order kx204, please", "Order kx204", "kx204"),
        ({"pattern": "[0-9]{3}"}, "It is 2045 or 204-5", "2045", None),
        ({"closed": True, "values": {"oak": [], "elm": ["wych wood"]}}, "In wych wood", "wych wood", "elm"),
    ],
)
def test_a_slot_takes_only_words_of_its_form(tokenizer, network, slot, user, words, value):
    assert talk(tokenizer, network, {"a": slot}, ("", user, words, "span")).state.get("a") == value


WORDS = st.lists(
    st.sampled_from(["it", "is", "12", "345", "12-345", "-", ",", "12-34"]), min_size=1, max_size=8
)


@given(WORDS, st.data())
def test_wherever_the_network_points_the_value_matches_the_pattern(tokenizer, words, data):
    turn = ("", " ".join(words), data.draw(st.sampled_from(words)), "span")
    chat = talk(tokenizer, "schema", {"a": {"pattern": "[0-9]{2}-[0-9]{3}"}}, turn)
    assert chat.state == ({"a": "12-345"} if "12-345" in words else {})


def test_dates_are_iso_only_with_today_and_a_repeat_keeps_its_day(tokenizer, network):
    turns = [("Which day next week?", "Friday", "Friday", "span"), ("", "Yes, Friday", "Friday", "span")]
    assert talk(tokenizer, network, DATE, *turns).state == {"day": "Friday"}
    chat = talk(tokenizer, network, DATE, *turns, today="2026-06-01")
    assert chat.state == {"day": "2026-06-12"} and chat.confidence["day"] > 0.9
    resumed = dst.Tracker(chat._predictor).resume(chat.to_json())
    assert resumed.state == chat.state and resumed.set("day", "tomorrow") == {"day": "2026-06-02"}
    guess = talk(tokenizer, network, DATE, ("", "next Friday", "Friday", "span"), today="2026-06-01")
    assert guess.state == chat.state and guess.confidence["day"] <= 0.5
    with pytest.raises(dst.DstError, match="not a date"):
        chat.set("day", "soon")
    with pytest.raises(dst.DstError, match="today is 'Monday'"):
        talk(tokenizer, network, DATE, today="Monday")


@pytest.mark.parametrize("slot", [TIME, NUMBER])
def test_a_time_or_a_number_takes_no_other_words(tokenizer, network, slot):
    turn = ("", "Hold on, it is room 12.", "Hold on", "span")
    assert talk(tokenizer, network, {"a": slot}, turn).state == {}
    assert talk(tokenizer, network, {"a": slot | {"values": ["hold on"]}}, turn).state == {"a": "Hold on"}


def test_the_bonus_is_for_the_users_values_and_not_for_offers():
    logits = np.zeros((1, 1, len(GATES)), dtype=np.float32)
    (plain,), (raised,) = (
        gate_probabilities(logits, np.ones((1, 1), bool), np.zeros(1, bool), each)[0] for each in (0, 2)
    )
    assert [gate for gate, is_up in zip(GATES, raised > plain, strict=True) if is_up] == ["span", "value"]
