"""Schemas in the forms that people already have. `test_schema` has our own TOML."""

import json
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

import dst_nb as dst
from dst_nb.preprocessing.schema_files import Slot, read_slots


class Bike(Enum):
    "A class's own description."

    ROAD = "road"
    CARGO = "cargo"


class Hire(BaseModel):
    bike: Bike | None = Field(None, description="the kind of bike")
    days: int | None = None
    helmet: bool
    lock: Literal["chain", "none"]
    shop: Literal["quay"] | str
    name: str = Field(examples=["Ola"])


SLOTS = {
    "bike": Slot(description="the kind of bike", values=["road", "cargo"], closed=True),
    "days": Slot(type="number"),
    "helmet": Slot(values=["true", "false"], closed=True),
    "lock": Slot(values=["chain"], closed=True),
    "shop": Slot(values=["quay"]),
    "name": Slot(values=["Ola"]),
}
PARAMETERS = Hire.model_json_schema()
FORMS = {
    "JSON Schema": PARAMETERS,
    "OpenAI's chat tool": {"type": "function", "function": {"name": "hire", "parameters": PARAMETERS}},
    "OpenAI's Responses tool": [{"type": "function", "name": "hire", "parameters": PARAMETERS}],
    "Anthropic's tool": {"name": "hire", "input_schema": PARAMETERS},
    "a list of MCP tools": {"tools": [{"name": "hire", "inputSchema": PARAMETERS}]},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_models_slots(tmp_path, form):
    (tmp_path / "hire.json").write_text(json.dumps(FORMS[form]))
    assert read_slots(tmp_path / "hire.json") == read_slots(FORMS[form]) == SLOTS
    assert dst.Schema.load(FORMS[form]) == dst.Schema.load(Hire)


def test_objects_are_domains_and_lists_are_named_as_left_out():
    class Trip(BaseModel):
        hire: Hire
        stops: list[str]
        back: "Trip | None" = None

    with pytest.warns(dst.DstWarning, match="In Trip, left out.*stops, back"):
        assert list(read_slots(Trip)) == [f"hire-{name}" for name in SLOTS]


def test_the_usual_names_of_types():
    names = {"Integer": "number", "float": "number", "text": None, "string": None}
    slots = read_slots({"slots": {name: {"type": name} for name in names}})
    assert {name: slot.type for name, slot in slots.items()} == names


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("domain.yaml", "slots:\n  bike:\n    type: text\n", "YAML, which is not read"),
        (
            "words.toml",
            '[slots.bike]\nvalues = {road = ["racer"], track = ["Racer"]}',
            "stands for two values",
        ),
        ("pattern.toml", '[slots.bike]\npattern = "[0-9"', "no regular expression"),
        ("far.json", '{"properties": {"bike": {"$ref": "bike.json"}}}', "another file"),
        ("lost.json", '{"properties": {"bike": {"$ref": "#/$defs/Bike"}}}', "is missing"),
        ("none.json", '{"type": "object", "properties": {}}', "no slots"),
    ],
)
def test_what_is_not_read_says_why(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(dst.DstError, match=f"{name}.*{cause}"):
        read_slots(tmp_path / name)


def test_a_model_with_no_json_schema_is_named():
    class Odd(BaseModel):
        model_config = ConfigDict(arbitrary_types_allowed=True)
        days: range

    with pytest.raises(dst.DstError, match="Odd has no JSON Schema"):
        read_slots(Odd)
