"""Score a starter with no labelled dialogue, and print the table as CSV.

Usage: python benchmarks/zero_shot.py [STARTER] > nbs/studies/zero_shot.csv
"""

import sys
from collections.abc import Iterator
from typing import Any

import pandas as pd

import dst_nb as dst
from dst_nb.core.dialogues import has_acts, without_acts
from dst_nb.metrics.scores import Scores
from dst_nb.training.pretraining import Cases, by_service, corpus_schema, held_out_cases

SERVICES = ["Restaurants_2", "Media_2", "Services_4", "Alarm_1"]
AREAS = ["north", "south", "east", "west", "centre"]
PRICES = ["cheap", "moderate", "expensive"]


def all_cases() -> Iterator[tuple[str, str, Cases]]:
    """The dialogues' name, what their schemas hold, and each schema with its dialogues."""
    sgd = dst.load_corpus("sgd")
    schema = corpus_schema(sgd)
    services = by_service(sgd["dev"], SERVICES)
    cases = {name: (dst.Schema.load(schema, domains=[name]), services[name]) for name in SERVICES}
    yield "SGD dev, four new services", "SGD's own", list(cases.values())
    for name, case in cases.items():
        yield f"SGD dev, {name}", "SGD's own", [case]
    for name in ("sim-m", "sim-r", "multiwoz21-table", "woz2"):
        corpus = dst.load_corpus(name)
        bare: dict[str, Any] = {slot: {} for slot in corpus.slots}
        yield f"{name} test", "names only", [(dst.Schema.load({"slots": bare}), corpus["test"])]
    lists = {"area": {"values": AREAS, "closed": True}, "price range": {"values": PRICES, "closed": True}}
    yield (
        "woz2 test",
        "names and two closed lists",
        [(dst.Schema.load({"slots": bare | lists}), corpus["test"])],
    )
    yield "held-out simulated services", "descriptions, types and closed lists", held_out_cases()


def score(cases: Cases, starter: str, acts: bool) -> Scores:
    """The pooled scores of the dialogues, each tracked with its own schema."""
    predictions = []
    for schema, dialogues in cases:
        tracker = dst.Tracker.zero_shot(schema, starter=starter)
        predictions += tracker.track(dialogues if acts else map(without_acts, dialogues))
    return dst.score(predictions)


if __name__ == "__main__":
    starter = sys.argv[1] if sys.argv[1:] else "shipped"
    rows = []
    for dialogues, schema, cases in all_cases():
        plain = score(cases, starter, acts=False)
        with_acts = score(cases, starter, acts=True).jga if has_acts(cases[0][1]) else None
        rows.append((dialogues, schema, plain.turns, plain.jga, plain.slot_f1, with_acts))
    columns = ["dialogues", "schema", "turns", "jga", "slot_f1", "jga_with_acts"]
    pd.DataFrame(rows, columns=columns).round(2).to_csv(sys.stdout, index=False)
