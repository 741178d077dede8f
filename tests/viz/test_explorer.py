"""A dialogue that is saved from the explorer can be made again from what its file records."""

import json

import pytest
from PIL import Image

import dst_nb as dst
from dst_nb.synthesis.moves import MOVES

pytestmark = pytest.mark.filterwarnings("ignore:.*joints have no topic change")


def test_a_saved_dialogue_records_its_settings(demo, tmp_path):
    *controls, buttons = dst.explore_synthetic(demo, folder=tmp_path).children[0].children
    by_name = {each.description: each for each in (*controls, *buttons.children)}
    for name, value in {"method": "random", "percent_copy": 35, "K": 5, "seed": 7, "sample": 4}.items():
        by_name[name].value = value
    for name in ("Next", "Save JSON Lines", "Save picture"):
        by_name[name].click()

    (path,) = tmp_path.glob("*-random-4_k5_copy35_seed7.jsonl")
    settings = json.loads(path.read_text(encoding="utf-8"))["synthesis"]
    (saved,) = dst.load_corpus(path)["train"]
    assert saved in dst.synthesize(demo, **settings)["train"]
    assert saved not in dst.synthesize(demo, **settings | {"seed": 0})["train"]
    with Image.open(path.with_suffix(".png")) as picture:
        assert "percent_copy=35.0 seed=7" in picture.info["Title"]
    assert b"percent_copy=35.0 seed=7" in path.with_suffix(".pdf").read_bytes()


SLOTS = {"wood": {"values": ["<b>oak</b>", "<b>elm</b>"], "closed": True}}
JSON_SCHEMA = {"type": "object", "properties": {"wood": {"enum": SLOTS["wood"]["values"]}}}


@pytest.mark.parametrize("content", [{"slots": SLOTS}, JSON_SCHEMA])
@pytest.mark.parametrize("as_file", [False, True])
def test_a_schema_gets_a_slider_for_each_move(tmp_path, content, as_file):
    (tmp_path / "wood.json").write_text(json.dumps(content))
    controls, call, chat = dst.explore_synthetic(tmp_path / "wood.json" if as_file else content).children
    by_name = {each.description: each for each in controls.children}
    for name in MOVES:
        by_name[name].value = 0
    assert "Raise at least one" in chat.value
    by_name["accept"].value = 1
    by_name["seed"].value = 3
    assert ">accept<" in chat.value and "wood = &lt;b&gt;" in chat.value and "moves-3-0" in chat.value
    by_name["accept"].value, by_name["withdraw"].value = 0, 1  # there is nothing to withdraw at first
    assert ">answer<" in chat.value and "an answer does" in call.value
