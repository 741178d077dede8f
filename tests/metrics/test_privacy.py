import json
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.metrics.predictions import Decision, Prediction
from dst_nb.metrics.privacy import Masker
from dst_nb.metrics.scores import by_novelty, score_predictions, value_counts

SCHEMA = dst.Schema.load({"slots": {"driver": {"private": True}, "job": {}}})
GOLD = {"driver": "Bettina Okoro", "job": "brakes"}
DIALOGUE = dst.Dialogue(
    "a",
    [
        dst.Turn("", "BETTINA  Okoro here, the brakes squeak", GOLD),
        dst.Turn("Thanks, Ms Okoro's car is next", "Or my son Dayo", GOLD, informed={"driver": "Okoro"}),
    ],
    closing="Bye, Bettina",
)


def leaks(*things):
    text = " ".join(map(str, things)).lower()
    return [name for name in ("bettina", "okoro", "dayo") if name in text]


@pytest.fixture
def scores():
    span = {"turn": 0, "speaker": "user", "start": 9, "end": 14, "text": "Okoro"}
    predictions = [
        Prediction("a", 0, {"driver": "Bettina", "job": "Okoro"}, GOLD, {"job": Decision("span", span=span)}),
        Prediction("a", 1, GOLD | {"driver": "Dayo"}, GOLD, accepted={"driver": ("B. Okoro",)}),
    ]
    options = {"known_values": {"job": {"brakes"}}, "dialogues": {"a": DIALOGUE}, "variants": {}}
    return score_predictions(predictions, SCHEMA.slots, schema=SCHEMA, **options)


def test_no_table_of_scores_has_a_private_value(scores):
    tables = [scores.mistakes, scores.lenient.mistakes, value_counts(scores), scores.by("slot")]
    assert not leaks(scores, scores.to_dict(), *(table.to_csv() for table in tables))
    assert scores.mistakes["kind"].tolist() == ["partial", "wrong value", "wrong value"]
    assert scores.mistakes["gold"].tolist() == ["(private)", "brakes", "(private)"]


def test_masked_scores_have_the_same_numbers_and_no_private_text(scores):
    shown = scores.masked()
    assert not leaks(shown.predictions, shown.lenient.predictions, asdict(shown.dialogues["a"]))
    assert shown.to_dict() == scores.to_dict() and shown.mistakes.equals(scores.mistakes)
    assert shown.dialogues["a"].turns[0].user[14:] == " here, the brakes squeak"
    assert len(leaks(scores.predictions)) == 3


def test_a_private_value_is_neither_seen_nor_unseen(scores):
    summary = by_novelty(value_counts(scores))
    assert (summary["oov_by_turn"], summary["seen_accuracy"]) == (0, 50)
    assert scores.mistakes["unseen"].isna().tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("slot", "value", "text", "shown"),
    [
        ({}, "山田太郎", "私は山田太郎です", "私は••••です"),
        ({}, "555 0134", "call 555-0134 or 5550134", "call •••••••• or •••••••"),
        ({}, "jo@mail.example", "It's Jo@mail.example.", "It's •••••••••••••••."),
        ({"type": "number"}, "47", "I am forty-seven", "I am •••••••••••"),
        ({}, "dontcare", "dontcare", "dontcare"),
    ],
)
def test_a_value_is_hidden_however_it_is_written(slot, value, text, shown):
    schema = dst.Schema.load({"slots": {"secret": {"private": True, **slot}}})
    dialogue = dst.Dialogue("a", [dst.Turn("", text, {"secret": value})])
    assert Masker(schema, [dialogue]).dialogue(dialogue).turns[0].user == shown


@given(st.text(max_size=20), st.text(max_size=20))
def test_a_label_is_hidden_in_any_other_dialogue_and_offsets_hold(before, after):
    text = f"{before}. Bettina Okoro said {after}"
    shown = Masker(SCHEMA, [DIALOGUE]).text(text, "another")
    assert len(shown) == len(text) and not leaks(shown)


def test_a_description_has_no_private_value_even_in_another_slot():
    schema = {"slots": {"driver": {"private": True}, "job": {"closed": True, "values": ["brakes", "tyres"]}}}
    slips = [
        dst.Dialogue(name, [dst.Turn("", name, {"driver": "Dayo Okoro", "job": job})])
        for name, job in (("b", "Dayo Okoro"), ("c", "Dayo"), ("d", "Tyres"))
    ]
    description = dst.describe(dst.Corpus({"train": [DIALOGUE], "test": slips}), schema=schema)
    assert not leaks(description, description._repr_html_(), json.dumps(description.to_dict()))
    assert "'Tyres' to 'tyres'" in str(description) and "dialogue c, turn 0" in str(description)
