"""The script that makes a starter's `extra_data`, on invented files in the publishers' layouts."""

import json
import runpy
from pathlib import Path

import pytest

import dst_nb as dst
from dst_nb.core.files import load_tensors
from dst_nb.data.tasks import Question
from dst_nb.models.starter import starter_file
from dst_nb.training.pretraining import STARTER, extra_corpora
from dst_nb.training.runs import train_model

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "starter_data.py"))
CALL = {"api": "dyeWool", "parameters": {"colour": "teal", "batch": "API_call_0"}}
ARGUMENTS = {name: {"description": f"the {name}"} for name in ("colour", "batch", "weight")}
PIECES = [{"text": "Play some "}, {"text": "polka ", "entity": "genre"}]
FILES = {
    "Seal-Tools/Seal-Tools_Dataset/tool.jsonl": {"api_name": "dyeWool", "parameters": ARGUMENTS},
    **{
        f"Seal-Tools/Seal-Tools_Dataset/{part}.jsonl": {"query": f"Dye it teal, {part}.", "calling": [CALL]}
        for part in ("dev", "test_in_domain", "test_out_domain")
    },
    "task-specific-datasets/nlupp/data/ontology.json": {
        "slots": {
            "date": {"description": "Which day?", "domain": ["general"]},
            "rooms": {"description": "How many rooms?", "domain": ["hotels"]},
        }
    },
    "task-specific-datasets/nlupp/data/banking/fold0.json": [
        {"text": "pay it on Friday", "slots": {"date": {"text": "Friday"}}},
        {"text": "hello"},
    ],
    "nlu-benchmark/2017-06-custom-intent-engines/Play/train_Play_full.json": {"Play": [{"data": PIECES}]},
}


def test_each_data_set_becomes_a_corpus_that_a_starter_trains_on(tmp_path, small_corpus, tiny_encoder):
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    for name in ("seal_tools", "nlupp", "snips"):
        SCRIPT["save"](name, SCRIPT[name](tmp_path), tmp_path / "extra")
    question = Question("What does the mill grind?", "It is very old. The mill grinds rye.", ((32, 35),))
    SCRIPT["save"]("squad", SCRIPT["squad"]([question]), tmp_path / "extra")
    found = [(schema.slots, own[0].turns[0].state) for schema, own in extra_corpora(str(tmp_path / "extra"))]
    assert found == [
        (["banking-date"], {"banking-date": "Friday"}),
        (["dyeWool-colour", "dyeWool-weight"], {"dyeWool-colour": "teal"}),
        (["Play-genre"], {"Play-genre": "polka"}),
        (["topic0-does_mill_grind"], {"topic0-does_mill_grind": "rye"}),
    ]
    brief = {"encoder": tiny_encoder, "epochs": 1, "epoch_steps": 2, "dev_dialogues": 1}
    changes = brief | {"extra_data": tmp_path / "extra"}
    first = train_model(STARTER, small_corpus, tmp_path / "first", "default", changes, progress=False)
    assert dst.Tracker.zero_shot({"slots": {"day": {}}}, starter=first).is_calibrated
    changes = brief | {"starter": first.path, "learning_rate": 1e-9, "head_learning_rate": 1e-9}
    second = train_model(
        STARTER, small_corpus, tmp_path / "second", "default", changes | {"seed": 1}, progress=False
    )
    heads = [load_tensors(starter_file(each.path))[0]["heads.gate.gates.weight"] for each in (first, second)]
    assert heads[0].equal(heads[1])


def test_a_folder_with_no_corpus_is_refused(tmp_path):
    with pytest.raises(dst.DstError, match="has no corpus"):
        extra_corpora(str(tmp_path))
