"""Train `few-shot` on each new domain with and without model-written dialogues, and append a row per run.

Usage: python benchmarks/written.py DOMAINS [--only NAME ...] [--real 0 5 10 20] [--written yes no]

DOMAINS has a folder for each domain, with schema.toml and dialogues.jsonl.gz. The written dialogues are
nbs/studies/written/NAME.txt: a reply to `dst-nb simulate SCHEMA --prompt --dialogues 100`. A run that the
table has is skipped, so the same command resumes, and processes with different domains can share the table.
"""

import argparse
import shutil
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

import dst_nb as dst
from dst_nb.core.dialogues import labelled_part
from dst_nb.core.files import file_digest, locked, write_lines
from dst_nb.core.run_folder import RunFolder

STUDIES = Path(__file__).parent.parent / "nbs" / "studies"
KEY = ["domain", "real", "reply", "seed"]  # `reply` is the start of its file's SHA-256, or "none"


def measure(domain: Path, real: int, reply: Path | None, seed: int, out: Path) -> dict[str, Any] | None:
    """The scores of one run on the domain's test split, or `None` if it has too few real dialogues."""
    schema = dst.Schema.load(domain / "schema.toml")
    corpus = dst.load_corpus(domain / "dialogues.jsonl.gz")
    own = labelled_part(corpus["train"]) if real else []
    if len(own) < real:
        return None
    written = dst.load_corpus(reply)["train"] if reply else []
    if own or written:
        both = dst.Corpus({"train": own + written, "test": corpus["test"]}, domain.name)
        settings: dict[str, Any] = {"train_dialogues": real or None, "seed": seed, "use_dev": "no"}
        tracker = dst.train(both, out=out, preset="few-shot", schema=schema, **settings).tracker
        kept = sum(RunFolder(out).read()["corpus"]["trained_on"].get("generated", {}).values())
    else:
        tracker, kept = dst.Tracker.zero_shot(schema), 0
    scores = dst.score(tracker.track(corpus.labelled("test")), schema=schema)
    row = {"written": kept, "turns": scores.turns, "jga": scores.jga, "slot_f1": scores.slot_f1}
    refused = dst.check(tracker).loc["refuse", "offers_taken"]
    return row | {"offers_taken": refused, "value_ece": scores.value_calibration_error}


def read_rows(table: Path) -> list[dict[Any, Any]]:
    return pd.read_csv(table, dtype={"reply": str}).to_dict("records") if table.exists() else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("domains", type=Path)
    parser.add_argument("--only", nargs="+", help="the domains; by default, all that have a reply")
    parser.add_argument("--real", nargs="+", type=int, default=[0, 5, 10, 20])
    parser.add_argument("--written", nargs="+", choices=["yes", "no"], default=["yes", "no"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--replies", type=Path, default=STUDIES / "written")
    parser.add_argument("--table", type=Path, default=STUDIES / "written.csv")
    parser.add_argument(
        "--runs", type=Path, default=Path("runs/written"), help="holds a run until it is scored"
    )
    given = parser.parse_args()
    replied = sorted(file.stem for file in given.replies.glob("*.txt"))
    names = given.only or [name for name in replied if (given.domains / name).is_dir()]
    if not names:
        parser.error(f"{given.replies} has no reply for a domain in {given.domains}. Save each as NAME.txt.")
    given.runs.mkdir(parents=True, exist_ok=True)
    for seed, real, written, name in product(range(given.seeds), given.real, given.written, names):
        reply = given.replies / f"{name}.txt" if written == "yes" else None
        key = [name, real, file_digest(reply)[:8] if reply else "none", seed]
        if key in ([row[column] for column in KEY] for row in read_rows(given.table)):
            continue
        out = given.runs / "-".join(map(str, key))
        if scores := measure(given.domains / name, real, reply, seed, out):
            row = dict(zip(KEY, key, strict=True)) | scores
            with locked(given.runs / ".lock"):
                rows = pd.DataFrame([*read_rows(given.table), row]).sort_values(KEY).round(2)
                write_lines(given.table, rows.to_csv(index=False).splitlines())
            print(row, flush=True)
            shutil.rmtree(out, ignore_errors=True)


if __name__ == "__main__":
    main()
