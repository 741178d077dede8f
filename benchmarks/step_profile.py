"""Show where the time of a training step goes.

Usage: python benchmarks/step_profile.py CORPUS [PRESET]
"""

import sys
import time
from collections import Counter

import torch

import dst_nb as dst
from dst_nb.training.tracker import TRACKER, new_model, new_trainer

STEPS = 16
PARTS = {
    "matrix products": ("aten::mm", "aten::addmm"),
    "attention": ("attention", "aten::bmm", "softmax"),
    "optimizer and gradient norm": ("adamw", "vector_norm"),
    "GELU": ("gelu",),
    "copies and casts": ("copy",),
    "drawing dropout masks": ("random_", "bernoulli"),
}


def part_of(operator: str) -> str:
    return next(
        (part for part, words in PARTS.items() if any(word in operator for word in words)), "all else"
    )


def profile(corpus: dst.Corpus, preset: str) -> dict[str, float]:
    """The percentage of some steps that each kind of work takes."""
    settings = TRACKER.settings(preset, {}, corpus)
    trainer = new_trainer(new_model(settings, corpus["train"]), corpus["train"], None, settings)
    trainer.begin_phase()
    # Until the heap has grown, the first write to each page is a fault, and looks like a slow copy. So we
    # rehearse, and give each step a profiler of its own: a long one's records would keep the heap growing.
    for _ in range(2):
        spent = Counter[str]()
        microseconds = 0.0
        trainer.state.step = 0
        for _ in range(STEPS):
            with torch.profiler.profile() as profiler:
                started = time.perf_counter()
                trainer.step()
                microseconds += 1e6 * (time.perf_counter() - started)
            for event in profiler.key_averages():
                spent[part_of(event.key)] += event.self_cpu_time_total
    shares = {part: 100 * spent[part] / microseconds for part in PARTS}
    return shares | {"all else": 100 - sum(shares.values())}


if __name__ == "__main__":
    shares = profile(dst.load_corpus(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "default")
    for part, share in shares.items():
        print(f"{part:30}{share:5.1f}%")
