"""Train `few-shot` on 1% of MultiWOZ with written dialogues, self-training, both or neither.

Usage: python benchmarks/self_training.py OUT TEST24 [--seed 0] > nbs/studies/self_training.csv

TEST24 is the same test split with the labels of MultiWOZ 2.4. In self-training, the run without it labels
1,000 other training dialogues, and the surer half is added. The same command resumes the runs in OUT.
"""

import argparse
import tomllib
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import dst_nb as dst
from dst_nb.training.few_shot import training_dialogues
from dst_nb.training.settings import TrainingSettings

STUDIES = Path(__file__).parent.parent / "nbs" / "studies"
SAMPLE = "multiwoz21-1-percent"


def study_schema() -> dict[str, Any]:
    """The schema that few_shot.toml gives to MultiWOZ, from which the dialogues were written too."""
    grids = tomllib.loads((STUDIES / "few_shot.toml").read_text(encoding="utf-8"))["grid"]
    return next(
        dict(grid["schema"]) for grid in grids if "hotel-area" in grid.get("schema", {}).get("slots", ())
    )


def sample_and_logs(corpus: dst.Corpus, seed: int) -> tuple[list[dst.Dialogue], list[dst.Dialogue]]:
    """The seed's 1% of the training dialogues, and 1,000 others without their labels."""
    sample = training_dialogues(corpus, TrainingSettings(train_ids=SAMPLE, seed=seed))
    taken = {each.id for each in sample}
    others = [each for each in corpus["train"] if each.id not in taken]
    logs = [
        dst.Dialogue(each.id, [dst.Turn(system=turn.system, user=turn.user) for turn in each.turns])
        for each in Random(seed).sample(others, 1000)
    ]
    return sample, logs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("test24", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    corpus, corrected = dst.load_corpus("multiwoz21-table"), dst.load_corpus(given.test24)
    real, logs = sample_and_logs(corpus, given.seed)
    reply = dst.load_corpus(STUDIES / "written" / "multiwoz.txt")["train"]
    schema = study_schema()

    def train(written: list[dst.Dialogue], silver: list[dst.Dialogue]) -> dst.Tracker:
        out = given.out / f"seed{given.seed}-written{len(written)}-silver{len(silver)}"
        own = dst.Corpus({"train": real + written + silver}, corpus.name)
        run = dst.train(own, out=out, preset="few-shot", schema=schema, use_dev="no", seed=given.seed)
        predictions = run.tracker.track(corpus["test"])
        without_gold = [replace(each, gold=None, updates={}) for each in predictions]
        scores = dst.score(predictions), dst.score(without_gold, corrected, schema=schema)
        print(
            given.seed,
            len(written),
            len(silver),
            *(f"{each.jga:.2f}" for each in scores),
            sep=",",
            flush=True,
        )
        return run.tracker

    print("seed,written,self_labelled,jga,jga_24", flush=True)
    teachers = [(written, train(written, [])) for written in ([], reply)]
    for written, teacher in reversed(teachers):
        train(written, teacher.annotate(logs, share=0.5)["train"])


if __name__ == "__main__":
    main()
