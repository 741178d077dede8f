"""Train on MultiWOZ without one domain, and score that domain's slots, which are added by name alone.

Usage: python benchmarks/domain_left_out.py OUT [DOMAIN ...] > nbs/studies/domain_left_out.csv

Training has no dialogue about the domain. The score is on all turns of the test dialogues that are about it.
"""

import sys
from dataclasses import replace
from pathlib import Path

import dst_nb as dst
from dst_nb.core.dialogues import State, domain_of, slots_of
from dst_nb.metrics.scores import Scores

DOMAINS = ["attraction", "hotel", "restaurant", "taxi", "train"]


def left_out(corpus: dst.Corpus, domain: str, out: Path) -> Scores:
    """The scores on one domain of a tracker that was trained on the others."""

    def is_about(dialogue: dst.Dialogue) -> bool:
        return domain in map(domain_of, slots_of([dialogue]))

    def own(state: State | None) -> State:
        return {slot: value for slot, value in (state or {}).items() if domain_of(slot) == domain}

    others = dst.Corpus({"train": [each for each in corpus["train"] if not is_about(each)]})
    run = dst.train(others, out=out / domain, preset="few-shot", use_dev="no", epochs=1, epoch_steps=500)
    tracker = run.tracker.with_slots(
        {"slots": {slot: {} for slot in corpus.slots if domain_of(slot) == domain}}
    )
    predictions = tracker.track(filter(is_about, corpus["test"]))
    return dst.score(
        [
            replace(each, predicted=own(each.predicted), gold=own(each.gold), updates={})
            for each in predictions
        ]
    )


if __name__ == "__main__":
    multiwoz = dst.load_corpus("multiwoz21-table")
    print("domain,jga")
    for name in sys.argv[2:] or DOMAINS:
        scores = left_out(multiwoz, name, Path(sys.argv[1]))
        print(f"{name},{scores.jga:.1f}", flush=True)
