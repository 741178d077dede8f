"""A dialogue that is saved from the explorer can be made again from what its file records."""

import json

import pytest
from PIL import Image

import dst_nb as dst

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
