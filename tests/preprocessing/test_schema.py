import json

import pytest

import dst_nb as dst
from dst_nb.preprocessing.labels import Labeller
from dst_nb.preprocessing.schema import (
    LabelRules,
    disallowed_labels,
    learn_schema,
    value_span,
    with_converted_labels,
)

AREAS = ["centre", "north"]
CLINIC = """\
[slots.species]
description = "the kind of animal, such as a café's cat"
values = ["dog", "cat"]

[slots.reason]
values = ["checkup", "injury"]
closed = true

[slots.owner]
private = true

[slots.time]
type = "time"

[slots.pet]
"""


@pytest.fixture
def clinic(tmp_path):
    (tmp_path / "clinic.toml").write_text(CLINIC, encoding="utf-8")
    return dst.Schema.load(tmp_path / "clinic.toml")


def saying(text, **state):
    return dst.Dialogue(text, [dst.Turn(user=text, state=state)])


def test_a_file_gives_its_slots_in_order(clinic):
    assert clinic.slots == ["species", "reason", "owner", "time", "pet"]
    assert (clinic.closed, clinic.private, clinic.types) == (["reason"], ["owner"], {"time": "time"})
    assert dst.Schema.load(clinic.to_dict()) == clinic


@pytest.mark.parametrize(
    "content",
    [
        CLINIC.encode("utf-8-sig"),
        CLINIC.replace("\n", "\r\n").encode(),
        CLINIC.replace("\n", "\r").encode(),
        CLINIC.replace("closed", "Closed").replace('"time"', '"Time"').replace("[slots", "[Slots").encode(),
    ],
)
def test_a_file_as_people_save_it_is_the_same_schema(clinic, tmp_path, content):
    (tmp_path / "saved.toml").write_bytes(content)
    assert dst.Schema.load(tmp_path / "saved.toml") == clinic


def test_another_encoding_is_named_or_given(clinic, tmp_path):
    (tmp_path / "old.toml").write_bytes(CLINIC.encode("cp1252"))
    with pytest.raises(dst.DstError, match="Save it as UTF-8"):
        dst.Schema.load(tmp_path / "old.toml")
    assert dst.Schema.load(tmp_path / "old.toml", encoding="cp1252") == clinic


def test_values_need_not_be_quoted(tmp_path):
    lines = [
        "a.values = [1, 2]",
        "b.values = [true, false]",
        'c = {values = [15:00:00, "4 pm"], type = "time"}',
    ]
    (tmp_path / "schema.toml").write_text("\n".join(["[slots]", *lines]))
    values = dst.Schema.load(tmp_path / "schema.toml").values
    assert values == {"a": ["1", "2"], "b": ["true", "false"], "c": ["15:00", "16:00"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no slots|one table"),
        ("[pet]", "one table, called slots"),
        ("[slots.pet]\nvalue = []", "Did you mean 'values'"),
        ("[slots.pet]\nvalues = 'dog, cat'", "must be a list"),
        ("[slots.pet]\nvalues = ['dog', 'none']", "empty slot"),
        ("[slots.pet]\nclosed = true", "closed and has no values"),
        ("[slots.pet]\ntype = 'colour'", "'time', 'number', 'date'"),
        ("[slots.pet]\ntype = time", "not valid TOML"),
        ("[slots]\npet = 'an animal'", "not a table"),
        ("[slots.pet]\n[slots.' pet']", "given twice"),
        ("[slots.hotel.area]", "hotel-area"),
    ],
)
def test_a_slip_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "slip.toml").write_text(text)
    with pytest.raises(dst.DstError, match=rf"slip\.toml.*({cause})"):
        dst.Schema.load(tmp_path / "slip.toml")


def test_sgds_layout_gives_the_slots_of_the_state(tmp_path):
    def service(name):
        slots = [
            {
                "name": "bikes",
                "description": "How many",
                "is_categorical": True,
                "possible_values": ["1", "2"],
            },
            {"name": "shop", "description": "Where", "is_categorical": False, "possible_values": []},
            {"name": "phone", "description": "The shop's number"},
        ]
        intent = {"required_slots": ["bikes"], "optional_slots": {"shop": "dontcare"}}
        return {"service_name": name, "slots": slots, "intents": [intent]}

    (tmp_path / "schema.json").write_text(json.dumps([service("Bikes_1"), service("Bikes_2")]))
    schema = dst.Schema.load(tmp_path / "schema.json", domains=["Bikes_2"])
    assert schema.slots == ["Bikes_2-bikes", "Bikes_2-shop"] and schema.closed == ["Bikes_2-bikes"]
    with pytest.raises(dst.DstError, match="Did you mean 'Bikes_2'"):
        dst.Schema.load(tmp_path / "schema.json", domains=["bikes_2"])


def test_sgds_schemas_allow_every_slot_of_its_dev_split(real_data):
    corpus = dst.load_corpus(real_data / "sgd" / "dev")
    assert len(corpus.slots) > 80 and set(corpus.slots) <= set(dst.Schema.load(real_data / "sgd").slots)


def test_a_learnt_list_closes_only_on_enough_dialogues():
    few = [saying("My dog.", pet="dog"), saying("A birdie.", pet="parrot"), saying("A cat.", pet="cat")]
    assert learn_schema(few * 2, LabelRules()).closed == []
    assert learn_schema(few * 20, LabelRules()).closed == ["pet"]
    assert learn_schema(few * 2, LabelRules(closed_list_risk=None)).closed == ["pet"]


def test_a_rare_value_stays_on_the_list_however_like_a_frequent_one_it_is():
    usual = [saying(fare, fare=fare) for fare in ("refundable", "flexible")] * 60
    schema = learn_schema([*usual, saying("nonrefundable", fare="nonrefundable")], LabelRules())
    assert schema.values["fare"] == ["refundable", "flexible", "nonrefundable"]


def test_training_adds_values_to_open_lists_alone(clinic):
    dialogue = saying("...", species="ferret", reason="jabs", owner="Ada", time="3 pm", colour="red")
    schema = learn_schema([dialogue] * 50, LabelRules(), clinic)
    assert schema.values == clinic.values | {"species": ["dog", "cat", "ferret"], "time": ["15:00"]}
    assert schema.closed == ["reason"]


@pytest.mark.parametrize("label", ["15:00", "3 pm", "3PM"])
def test_a_time_is_found_however_it_is_labelled(clinic, label):
    dialogue = with_converted_labels(saying("Is 3 pm free?", time=label), clinic)
    (labels,) = Labeller(clinic, LabelRules())(dialogue)
    assert labels["time"].gate == "span" and labels["time"].mention.text(dialogue.turns) == "3 pm"


def test_data_checks_a_corpus_against_a_schema(clinic, cli):
    dialogues = [
        saying("Jabs at 3 pm.", reason="jabs", time="15:00"),
        saying("Red, hurt.", colour="red", reason="Injury"),
    ]
    dst.save_corpus(dst.Corpus({"train": dialogues}), "mine.jsonl")
    status, out, _ = cli("data", "mine.jsonl", "--schema", "clinic.toml", "--json")
    found = json.loads(out)
    assert status == 0 and found["unlabelled_slots"] == ["owner", "pet", "species"]
    assert [each.partition(" (")[0] for each in found["disallowed_labels"]] == [
        "reason = jabs",
        "the slot colour",
    ]
    assert "reason = jabs" in cli("data", "mine.jsonl", "--schema", "clinic.toml")[1]


def test_a_typed_list_keeps_every_value_that_means_something_else():
    lists = {"time": ["before noon", "noon", "after noon"], "number": ["4", "4+", "over 4", "4k", "$9", "€9"]}
    slots = {kind: {"type": kind, "closed": True, "values": values} for kind, values in lists.items()}
    schema = dst.Schema.load({"slots": slots})
    assert schema.values["time"] == ["before noon", "12:00", "after noon"]
    assert schema.values["number"] == ["4", "4+", "over 4", "4000", "$9", "€9"]
    assert disallowed_labels([saying("...", time="after noon", number="€9")], schema) == []


def test_a_label_is_converted_in_the_turn_that_sets_it(clinic):
    said = [("When tonight?", "9", "9"), ("", "Breakfast is at 9?", "9"), ("", "Make it 10:30 am.", "10:30")]
    said.append(("So 10:30?", "Yes, and dinner later.", "10:30"))
    dialogue = dst.Dialogue("d", [dst.Turn(system, user, {"time": time}) for system, user, time in said])
    once = with_converted_labels(dialogue, clinic)
    assert [turn.state["time"] for turn in once.turns] == ["21:00", "21:00", "10:30", "10:30"]
    assert with_converted_labels(once, clinic) == once


@pytest.mark.parametrize(("label", "copied"), [("16:00", "4 pm"), ("after 4 pm", "after 4 pm")])
def test_a_qualifier_is_copied_if_the_training_labels_have_it(clinic, label, copied):
    schema = learn_schema([saying("Come after 4 pm.", time=label)], LabelRules(), clinic)
    text = "Come after 4 pm."
    assert text[slice(*value_span(text, 11, 12, "time", schema))] == copied


def test_a_learnt_closed_list_takes_the_new_labels_of_later_training():
    few = [saying("My dog.", pet="dog"), saying("A birdie.", pet="parrot")]
    learnt = learn_schema(few * 20, LabelRules())
    assert learnt.closed == ["pet"]
    assert "newt" in learn_schema([saying("A newt.", pet="newt")], LabelRules(), learnt).values["pet"]


def test_a_private_value_is_not_learnt_or_named_through_another_slot(clinic):
    dialogue = saying("...", owner="Ida Voss", pet="Ida Voss's cat", reason="Ida Voss", species="newt")
    schema = learn_schema([dialogue], LabelRules(), clinic)
    (fault,) = disallowed_labels([dialogue], clinic)
    assert "newt" in schema.values["species"] and fault.startswith("reason = (private)")
    assert "Voss" not in f"{vars(schema)}{schema._repr_html_()}"


def test_forms_and_other_words_survive_training_saving_and_scoring(brief, tmp_path):
    slots = {"pet": {"closed": True, "values": {"dog": ["pup"], "cat": []}}, "tag": {"pattern": "[0-9]{4}"}}
    declared = {"slots": slots | {"day": {"type": "date"}}}
    assert dst.Schema.load(declared).to_dict() == declared
    states = [{"pet": "pup", "tag": f"100{number}", "day": "the 3rd"} for number in range(3)]
    turns = [dst.Turn("", "My {pet}, {tag}, on {day}".format(**state), state) for state in states]
    corpus = dst.Corpus({"train": [dst.Dialogue(f"d{at}", [turn]) for at, turn in enumerate(turns)]})
    run = dst.train(corpus, out=tmp_path / "run", schema=declared, use_dev="no", **brief)
    tracker = dst.Tracker.load(run.tracker.save(tmp_path / "saved"))
    assert tracker.conversation({"pet": "Pup"}).state == {"pet": "dog"}
    with pytest.raises(dst.DstError, match="pattern"):
        tracker.conversation({"tag": "12"})
    found = [{"dialogue_id": "d0", "turn": 0, "predicted": {"pet": "dog"}, "gold": {"pet": "pup"}}]
    assert dst.score(found, schema={"slots": slots}).jga == 100


def test_a_json_schema_gives_formats_and_whole_patterns():
    keys = {
        "a": {"format": "date"},
        "b": {"format": "email"},
        "c": {"pattern": "^[^$]+$"},
        "d": {"pattern": "x"},
    }
    schema = dst.Schema.load({"properties": keys})
    assert (schema.types, schema.patterns) == ({"a": "date", "b": "email"}, {"c": "[^$]+"})
