import json
from math import exp

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.metrics.predictions import Decision, Prediction
from dst_nb.metrics.scores import score_predictions, value_counts


@pytest.mark.parametrize(
    ("gold", "predicted", "right"),
    [
        ({"area": "dontcare"}, {}, False),
        ({"area": "dontcare"}, {"area": "north"}, False),
        ({"area": "north"}, {"area": "north", "food": "thai"}, False),
        ({"time": "10:30"}, {"time": "10"}, False),
        ({"name": "pizza hut fen ditton"}, {"name": "pizza hut"}, False),
        ({"type": "Guest  House"}, {"type": "guest house"}, True),
        ({}, {"area": "none"}, True),
    ],
)
def test_scoring_is_strict(gold, predicted, right):
    assert score_predictions([Prediction("d", 0, predicted, gold)]).jga == 100 * right


def test_every_score_on_a_worked_example():
    gold, north = {"area": "north", "food": "thai"}, {"text": "north"}
    predictions = [
        Prediction(
            "d", 0, {"area": "north"}, {"area": "north"}, {"area": Decision("span", "span", span=north)}
        ),
        Prediction("d", 1, {"area": "north"}, gold, {"food": Decision("none", "span")}),
        Prediction("d", 2, gold, gold, {"food": Decision("value", "span")}),
        Prediction("d", 3, gold | {"area": "east"}, gold, {"area": Decision("inform", "none")}),
    ]
    scores = score_predictions(predictions, ["area", "food", "idle"])
    assert scores.jga == 50
    assert scores.per_slot["sa"].to_dict() == {"area": 75, "food": 75, "idle": 100}
    assert scores.per_slot["sga"].to_dict() == {"area": 75, "food": 50, "idle": 100}
    assert (scores.sa, scores.sga, scores.spa) == pytest.approx((250 / 3, 75, 50))
    assert (scores.slot_precision, scores.slot_recall, scores.slot_f1) == pytest.approx(
        (500 / 6, 500 / 7, 1000 / 13)
    )
    assert json.loads(json.dumps(scores.to_dict(), allow_nan=False))["per_slot"]["idle"]["spa"] is None


STATES = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["x", "y", "dontcare"]))


@given(st.lists(st.tuples(STATES, STATES), min_size=1))
def test_no_slot_is_right_less_often_than_the_whole_state(pairs):
    scores = score_predictions([Prediction("d", turn, *pair) for turn, pair in enumerate(pairs)], "abc")
    assert scores.jga == pytest.approx(100 * sum(predicted == gold for predicted, gold in pairs) / len(pairs))
    assert scores.jga <= scores.per_slot["sa"].min()


@given(st.lists(st.tuples(STATES, STATES), min_size=1, max_size=8))
def test_mistakes_slots_and_values_tell_the_same_story(pairs):
    predictions = [Prediction("d", turn, *pair) for turn, pair in enumerate(pairs)]
    scores = score_predictions(predictions, "abc", known_values={"a": {"x"}})
    mistakes = scores.mistakes
    assert scores.jga == pytest.approx(100 * (1 - mistakes["turn"].nunique() / len(pairs)))
    assert scores.sa == pytest.approx(100 * (1 - len(mistakes) / (3 * len(pairs))))
    values = value_counts(scores)
    unseen = values[values["unseen"]]
    assert (unseen["turns"] - unseen["right"]).sum() == mistakes["unseen"].sum()


def test_a_mistake_is_not_carried_into_the_next_dialogue():
    places = [("a", 0), ("a", 1), ("b", 2), ("b", 0)]
    scores = score_predictions([Prediction(*place, {}, {"area": "north"}) for place in places])
    assert scores.mistakes["new"].tolist() == [True, False, True, True]
    assert scores.fga == pytest.approx(100 * (1 - exp(-0.5)) / 4)


def test_a_mistake_tells_the_gates_confidence_from_the_values():
    decisions = {"area": Decision("span", "none", 0.4, {"text": "east"})}
    prediction = Prediction("d", 0, {"area": "east"}, {"area": "north"}, decisions, confidence={"area": 0.9})
    row = score_predictions([prediction]).mistakes.iloc[0]
    assert (row["confidence"], row["value_confidence"]) == (0.4, 0.9)


def test_a_span_is_right_if_it_converts_to_the_gold_value():
    decisions = {"time": Decision("span", "span", span={"text": "half past two"})}
    prediction = Prediction("d", 0, {"time": "14:30"}, {"time": "2:30 pm"}, decisions)
    assert (
        score_predictions([prediction], schema=dst.Schema.load({"slots": {"time": {"type": "time"}}})).spa
        == 100
    )
