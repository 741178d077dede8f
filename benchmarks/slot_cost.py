"""Time both networks with MultiWOZ's 30 slots, and with nine more copies of them under other domains.

Usage: python benchmarks/slot_cost.py
"""

import time
from statistics import median

import dst_nb as dst
from dst_nb.preprocessing.schema import LabelRules, learn_schema
from dst_nb.training.tracker import TRACKER, new_model, new_trainer

STEPS = 12


def measure(preset: str, copies: int, corpus: dst.Corpus) -> str:
    """A row of the table, for so many copies of the slots."""
    training = corpus["train"][::100]
    learnt = learn_schema(training, LabelRules()).to_dict()["slots"]
    slots = {f"{'x' * copy}{name}": slot for copy in range(copies) for name, slot in learnt.items()}
    settings = TRACKER.settings(preset, {"schema": {"slots": slots}, "history_turns": 0})
    model = new_model(settings, training)
    trainer = new_trainer(model, training, None, settings)
    trainer.begin_phase()
    trainer.step()
    started = time.perf_counter()
    for _ in range(STEPS):
        trainer.step()
    trained = STEPS * settings.batch_size / (time.perf_counter() - started)

    tracker = dst.Tracker(model)
    started = time.perf_counter()
    tracked = len(tracker.track(corpus["dev"][::25])) / (time.perf_counter() - started)
    chat = tracker.conversation()
    seconds = []
    for turn in (turn for dialogue in corpus["dev"][:3] for turn in dialogue.turns):
        started = time.perf_counter()
        chat.update(turn.user, turn.system)
        seconds.append(time.perf_counter() - started)
    return f"| `{preset}` | {len(slots)} | {trained:.0f} | {tracked:.0f} | {1000 * median(seconds):.0f} ms |"


if __name__ == "__main__":
    multiwoz = dst.load_corpus("multiwoz21-table")
    print("| Preset | Slots | Training, turns/s | Tracking, turns/s | Live turn |\n|---|---|---|---|---|")
    for preset in ("few-shot", "quick"):
        for copies in (1, 10):
            print(measure(preset, copies, multiwoz), flush=True)
