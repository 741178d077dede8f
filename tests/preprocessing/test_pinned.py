"""The labels and swapped dialogues of the demo corpus, so that no change to them goes unnoticed."""

import hashlib
import json
from random import Random

import pytest

from dst_nb.core.dialogues import fingerprint, without_acts
from dst_nb.preprocessing.augmentation import (
    find_open_slots,
    random_phrases,
    slots_to_swap,
    swap_values,
    with_unseen_values,
)
from dst_nb.preprocessing.labels import Labeller
from dst_nb.preprocessing.schema import LabelRules, learn_schema


def hash_of_labels(training, dialogues, rules):
    schema = learn_schema(training, rules)
    rows = [[schema.slots, schema.values, schema.sources, schema.closed]]
    for dialogue in dialogues:
        for index, updates in enumerate(Labeller(schema, rules)(dialogue)):
            for slot, update in updates.items():
                mention = update.mention
                place = mention and [mention.turn, mention.speaker, mention.start, mention.end]
                rows.append([dialogue.id, index, slot, update.gate, place, update.source, update.value])
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("switches", "expected"),
    [
        ({}, "607c77e7008a6449"),
        ({"history_turns": None, "max_values": 5}, "209f0737726cc3ef"),
        ({"value_gate": False, "clear_gate": False, "context_spans": False}, "c32caa10324aaf13"),
    ],
)
def test_the_labels_are_those_of_stored_runs(demo, switches, expected):
    dialogues = [*demo["test"], *map(without_acts, demo["dev"])]
    assert hash_of_labels(demo["train"], dialogues, LabelRules(**switches)) == expected


def test_swapped_training_dialogues_are_those_of_stored_runs(demo):
    slots = slots_to_swap(demo["train"])
    phrases = random_phrases(demo["train"], slots, ["marble", "signal", "pepper", "violet", "engine"])
    random = Random(0)
    swapped = [swap_values(dialogue, slots, phrases, random, rate=0.7) for dialogue in demo["train"]]
    assert fingerprint(swapped)[:16] == "c141a6b8d24255d9"


def test_the_copy_with_unseen_values_is_that_of_stored_runs(demo):
    swapped = with_unseen_values(demo["dev"], find_open_slots(demo["train"]))
    assert fingerprint(swapped)[:16] == "dc50f0106ee89d51"
