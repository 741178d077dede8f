"""The synthetic dialogues of the demo corpus, as version 0.1.0 made them.

Stored runs in the regimes SNG+RS and SNG+TS were trained on these. A change to them needs a new recorded
setting (`core.files.Before`) whose earlier value gives these hashes, so that stored runs keep their
meaning.
"""

import hashlib
import json

import pytest

from dst_nb.core.dialogues import fingerprint
from dst_nb.training.small_data import training_dialogues
from dst_nb.training.tracker import TRACKER

pytestmark = pytest.mark.filterwarnings("ignore:.*joints have no topic change")


def hash_of(dialogues):
    "The fingerprint, with what it leaves out: the closing replies and the origins."
    rows = [fingerprint(dialogues), [dialogue.closing for dialogue in dialogues]]
    for dialogue in dialogues:
        for turn in dialogue.turns:
            rows.append({speaker: [origin.dialogue, origin.turn] for speaker, origin in turn.source.items()})
    return hashlib.sha256(json.dumps(rows, sort_keys=True).encode()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("method", "chain", "expected"),
    [
        ("random", 2, "868322d603bb2bcc"),
        ("random", 3, "984bf4fc0e723ecd"),
        ("targeted", 2, "131b38df0958253d"),
        ("targeted", 3, "033b613d4c4805aa"),
    ],
)
def test_synthetic_dialogues_are_those_of_stored_runs(demo, method, chain, expected):
    changes = {"regime": {"random": "SNG+RS", "targeted": "SNG+TS"}[method], "k": 2, "chain": chain}
    stored = TRACKER.settings("quick", changes, preset_values=TRACKER.first_release_values("quick", demo))
    then, now = (
        [each for each in training_dialogues(demo, settings) if method in each.id]
        for settings in (stored, TRACKER.settings("quick", changes))
    )
    assert hash_of(then) == expected
    assert method == "targeted" or hash_of(now) != expected
