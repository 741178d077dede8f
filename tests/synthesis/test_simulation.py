import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.core.dialogues import text_of
from dst_nb.preprocessing.schema import count_values, fits_form, value_mentions
from dst_nb.synthesis.moves import MOVES, wordings

SLOTS = {
    "wood": {"values": ["oak", "elm"], "closed": True},
    "start": {"type": "time"},
    "town": {"values": ["Ely"]},
}
SCHEMA = {"slots": SLOTS}


def test_it_is_seeded_marked_and_survives_a_file(tmp_path):
    corpus = dst.simulate(SCHEMA)
    assert list(corpus) == ["train"] and len(corpus["train"]) == 200
    assert {each.labelled_by for each in corpus["train"]} == {"moves"}
    assert dst.simulate(SCHEMA)["train"] == corpus["train"]
    assert len(set(map(text_of, (corpus + dst.simulate(SCHEMA, seed=1))["train"]))) == 400
    dst.save_corpus(corpus, tmp_path / "moves.jsonl")
    assert dst.load_corpus(tmp_path / "moves.jsonl")["train"] == corpus["train"]


def test_it_gives_no_held_out_wording():
    turns = [turn for each in dst.simulate(SCHEMA, dialogues=500)["train"] for turn in each.turns]
    said = {turn.user for turn in turns}
    for bank in ("accept", "refuse", "no_answer", "no_preference"):
        assert said & set(wordings(bank)) and not said & set(wordings(bank, held_out=True))


def test_examples_give_no_private_value_and_none_of_dev_or_test():
    def chat(town, owner):
        state = {"town": town, "owner": owner, "note": f"ask for {owner}", "wood": "teak"}
        return [dst.Dialogue(town, [dst.Turn("", f"{owner} in {town}", state)])]

    examples = dst.Corpus(
        {"train": chat("Diss", "Quorra"), "dev": chat("Looe", "Xan"), "test": chat("Rhyl", "Ysolde")}
    )
    slots = SLOTS | {"owner": {"private": True, "values": ["Zebulon"]}, "note": {}}
    with pytest.warns(dst.DstWarning, match=r"owner \(person\), note \(made-up words\)"):
        dialogues = dst.simulate({"slots": slots}, examples)["train"]
    assert set(count_values(dialogues)["town"]) == {"Ely", "Diss"}
    text = " ".join(map(text_of, dialogues))
    assert [word for word in ("quorra", "zebulon", "looe", "rhyl", "ysolde", "teak") if word in text] == []


def test_a_second_request_opens_another_domain_and_keeps_the_first():
    slots = {f"{domain}-day": {"values": ["Monday", "Friday"]} for domain in ("van", "ferry")}
    moves = dict.fromkeys(MOVES, 0) | {"second_request": 1}
    dialogues = dst.simulate({"slots": slots}, dialogues=30, moves=moves)["train"]
    pairs = [each.turns for each in dialogues if len(each.turns) > 1]
    assert pairs and all(first.state.items() < second.state.items() for first, second in pairs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dialogues": 0}, "whole number"),
        ({"seed": 0.5}, "whole number"),
        ({"moves": {"refuze": 1}}, "refuse"),
        ({"moves": ["refuse"]}, "dict of weights"),
        ({"moves": {"refuse": float("nan")}}, "0 or more"),
        ({"moves": dict.fromkeys(MOVES, 0)}, "Every move"),
        ({"examples": ["hello"]}, "list of dialogues"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(dst.DstError, match=message):
        dst.simulate(SCHEMA, **arguments)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([r"[A-Z]{2}-\d{3,5}", r"(INV|ORD) ?\d+", r"#\w{4}\.\d"]))
def test_simulated_values_have_their_form_and_are_said(seed, pattern):
    slots = {name: {"type": name} for name in ("date", "phone", "email")} | {"code": {"pattern": pattern}}
    schema = dst.Schema.load(
        {"slots": slots | {"wood": {"closed": True, "values": {"elm": ["wych"], "oak": []}}}}
    )
    dialogues = dst.simulate(schema, dialogues=40, seed=seed)["train"]
    for dialogue in dialogues:
        for slot, values in count_values([dialogue]).items():
            for value in values:
                assert fits_form(value, slot, schema) and value_mentions(
                    text_of(dialogue), value, slot, schema
                )
    assert all(re.fullmatch(pattern, value) for value in count_values(dialogues)["code"])
    assert any("wych" in text_of(each) for each in dialogues)
