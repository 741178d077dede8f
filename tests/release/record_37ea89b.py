"""Has release 37ea89b write the files that later code must open, and records what it made of them.

From the root of this repository, with a checkout of the release in RELEASE:

    git worktree add RELEASE 37ea89b
    PYTHONPATH=RELEASE python tests/release/record_37ea89b.py RELEASE NEW_FOLDER

`37ea89b/` came from this command. Never record it again to make a test pass: users still have such files.

The release writes a starter's and a corpus's absolute path into its records, so it works in `/stored`, which
the tests replace by their own folder. The encoder and the dialogues are those of the first release.
"""

import json
import os
import shutil
import sys
import warnings
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import dst_nb as dst
from dst_nb.cli.main import main as command
from dst_nb.training import callbacks
from dst_nb.viz.labelling import LabelFile

FIRST = Path(__file__).resolve().parent / "7a23b06" / "stored"
WORK = Path("/stored")
CORPUS = "slice.jsonl"
SCHEMA = {
    "slots": {
        "cinema-day": {"description": "the day of the screening"},
        "cinema-film": {"private": True},
        "cinema-tickets": {"type": "number"},
        "cinema-time": {"type": "time"},
        "hotel-area": {"values": ["north", "south", "east", "west", "centre"], "closed": True},
        "hotel-parking": {"values": ["yes", "no"], "closed": True},
        "hotel-name": {},
        "restaurant-name": {},
        "taxi-destination": {},
    }
}
COMMON = {"encoder": "encoder", "precision": "fp32", "learning_rate": 5e-3, "freeze_embeddings": False}
TRIPPY = COMMON | {"head_learning_rate": 1e-2}
ASKED = {
    "tracker": TRIPPY | {"epochs": 2, "epoch_steps": 250, "batch_size": 32, "schema": SCHEMA},
    "paper": COMMON | {"preset": "paper", "epochs": 2, "epoch_steps": 250, "slot_value_dropout": 0.3},
    "few_shot": COMMON
    | {"preset": "few-shot", "starter": "starter", "schema": SCHEMA, "epochs": 1, "epoch_steps": 200},
    "cut_off": TRIPPY | {"preset": "quick", "epochs": 3, "epoch_steps": 10, "output_dropout": 0.0},
}
STARTER = (
    "--model starter --out starter --encoder encoder --epochs 1 --set epoch_steps=150 --set batch_size=16 "
    "--set simulated_share=0 --set learning_rate=0.005 --set precision=fp32 --set use_dev=no"
)
STUDY = """\
corpus = "slice.jsonl"
preset = "quick"
encoder = "encoder"
learning_rate = 0.005
epochs = 2
epoch_steps = 8
regime = ["SNG+RS"]
near_spellings = [true, false]
keep_weights = false
seeds = 2
"""


def write_json(path, record):
    path.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def interrupted():
    """Presses Ctrl-C after the first checkpoint."""
    save = callbacks.save_tensors

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with patch.object(callbacks, "save_tensors", save_and_stop):
        try:
            dst.train(CORPUS, out="cut_off", progress=False, **ASKED["cut_off"])
        except KeyboardInterrupt:
            return
    sys.exit("The run ended before it was cut off.")


def from_a_sheet(corpus):
    """A run whose corpus has to be read with the options on its record."""
    rows = []
    for split in corpus:
        for dialogue in corpus[split][:6]:
            before = {}
            for turn in dialogue.turns:
                changes = {slot: value for slot, value in turn.state.items() if before.get(slot) != value}
                facts = {"split": split, "dialogue_id": dialogue.id, "system": turn.system}
                rows.append(facts | {"guest": turn.user} | changes)
                before = turn.state
    pd.DataFrame(rows).to_csv("changes.csv", index=False)
    sheet = dst.load_corpus("changes.csv", columns={"user": "guest"}, carry_forward=True)
    run = dst.train(sheet, out="sheet", progress=False, epochs=1, epoch_steps=5, **TRIPPY)
    run.evaluate("test", progress=False)


def conversation(tracker, name, turns):
    """Saves a conversation half way, and gives the states with which it goes on."""
    chat = tracker.conversation(state={"hotel-area": "north"})
    for turn in turns[:4]:
        chat.update(turn.user, turn.system)
    Path(f"{name}-conversation.json").write_text(chat.to_json(), encoding="utf-8")
    saved = {"state": chat.state, "confidence": chat.confidence}
    return saved | {"later": [chat.update(turn.user, turn.system) for turn in turns[4:]]}


def labelling(dialogues):
    """One confirmed dialogue and one with a draft."""
    bare = [dst.Dialogue(each.id, [dst.Turn(t.system, t.user) for t in each.turns]) for each in dialogues]
    dst.save_corpus(dst.Corpus({"train": bare}), "chats.jsonl")
    file = LabelFile(dst.load_corpus("chats.jsonl"), Path("labelled.jsonl"))
    for dialogue, confirm in zip(dialogues, (True, False), strict=False):
        file.save(("train", dialogue.id), [turn.state for turn in dialogue.turns], confirm)


def record():
    corpus = dst.load_corpus(CORPUS)
    try:
        command(["train", CORPUS, *STARTER.split()])
    except SystemExit as stop:
        assert not stop.code
    answers = {"conversations": {}}
    for name in ("tracker", "paper", "few_shot"):
        run = dst.train(CORPUS, out=name, progress=False, **ASKED[name])
        run.evaluate("test", progress=False)
        if name != "paper":
            run.tracker.export(f"{name}-export")
            answers["conversations"][name] = conversation(run.tracker, name, corpus["test"][0].turns)
    zero_shot = dst.Tracker.zero_shot(SCHEMA, starter="starter", encoder="encoder")
    answers["zero_shot"] = [asdict(each)["predicted"] for each in zero_shot.track(corpus["test"])]
    interrupted()
    from_a_sheet(corpus)
    labelling(corpus["test"][:3])
    Path("study.toml").write_text(STUDY, encoding="utf-8")
    results = dst.Study.load("study.toml").run("study", progress=False)
    assert not results.failures
    answers["summary"] = json.loads(results.summary("last_loss").to_json(orient="records"))
    return answers


def main(release, out):
    if not Path(dst.__file__).resolve().is_relative_to(release):
        sys.exit(f"dst_nb came from {dst.__file__}. Set PYTHONPATH to {release}.")
    warnings.simplefilter("ignore", dst.DstWarning)
    for borrowed in ("encoder", "data"):
        shutil.copytree(FIRST / borrowed, WORK / borrowed)
    os.chdir(WORK)
    os.environ["DST_NB_DATA"] = "data"
    answers = record()
    for folder in ("encoder", "data", "study/runs"):
        shutil.rmtree(folder)
    (out / "expected").mkdir(parents=True)
    write_json(out / "expected" / "asked.json", ASKED)
    write_json(out / "expected" / "answers.json", answers)
    shutil.copytree(WORK, out / "stored", ignore=shutil.ignore_patterns(".lock", ".claims"))
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
