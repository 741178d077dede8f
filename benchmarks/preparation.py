"""Time reading, labelling and tokenising every split of a table corpus.

Usage: python benchmarks/preparation.py FOLDER [COPIES]

FOLDER holds the tables of multiwoz21-table. With COPIES, each dialogue is there so many times.
"""

import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import dst_nb as dst
from dst_nb.data.reading import members_of
from dst_nb.models.encoder import load_encoder
from dst_nb.preprocessing.augmentation import slots_to_swap
from dst_nb.preprocessing.schema import learn_schema
from dst_nb.tracking.examples import turn_examples
from dst_nb.tracking.features import Featuriser
from dst_nb.training.tracker import TRACKER


def multiply(source: Path, target: Path, copies: int) -> None:
    """Write each table with so many copies of its rows, under new dialogue ids."""
    target.mkdir()
    for table in members_of(source):
        header, *rows = table.text().encode().splitlines(keepends=True)
        with (target / table.name).open("wb") as file:
            file.write(header)
            file.writelines(b"%d-%s" % (copy, row) for copy in range(copies) for row in rows)


def prepare(folder: Path) -> str:
    """Do what `train` does before its first step, but for all splits. Loading the encoder is not timed."""
    encoder = load_encoder(TRACKER.settings("default", {}).encoder)
    started = time.perf_counter()
    corpus = dst.load_corpus(folder)
    settings = TRACKER.settings("default", {}, corpus)
    schema = learn_schema(corpus["train"], settings)
    slots_to_swap(corpus["train"])
    dialogues = [dialogue for split in corpus for dialogue in corpus[split]]
    examples = turn_examples(Featuriser(encoder.tokenizer, settings), schema, dialogues)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{sum(map(len, examples)):,} turns in {seconds:.1f} s; peak memory {peak / 1e6:.1f} GB"


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        multiply(Path(sys.argv[1]), Path(scratch, "corpus"), int(sys.argv[2]) if sys.argv[2:] else 1)
        print(prepare(Path(scratch, "corpus")))
