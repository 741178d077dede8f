"""Has release 7a23b06 write the runs and studies that later code must open, and records what it made of them.

From the root of this repository, with a checkout of the release in RELEASE:

    git worktree add RELEASE 7a23b06
    PYTHONPATH=RELEASE python tests/release/record_7a23b06.py RELEASE NEW_FOLDER

`7a23b06/` came from this command. Never record it again to make a test pass: users still have such files.

Nothing that the release writes is edited. Only its empty lock files are left out. No path of a machine gets
into a record, because the encoder's path is relative and the corpus is found by name through `DST_NB_DATA`.
"""

import json
import os
import shutil
import sys
import warnings
from pathlib import Path
from unittest.mock import patch

import torch
from transformers import BertConfig, BertModel

import dst_nb as dst
from dst_nb.models.tiny import tiny_tokenizer
from dst_nb.training import callbacks

CORPUS = "slice.jsonl"
TRACKER = {
    "encoder": "encoder",
    "precision": "fp32",
    "learning_rate": 5e-3,
    "head_learning_rate": 1e-2,
    "freeze_embeddings": False,
}
ASKED = {
    "tracker": TRACKER | {"epochs": 3, "epoch_steps": 200, "batch_size": 32, "history_turns": 1},
    # Dropout's masks differ between devices, so a run that must resume to the same losses has none.
    "cut_off": TRACKER
    | {"preset": "quick", "epochs": 4, "epoch_steps": 40, "history_turns": 0, "output_dropout": 0.0}
    | {"aux": "demo-span", "aux_rows": 60, "scheme": "mtl", "mtl_epochs": 3},
    "generator": {"precision": "fp32", "layers": 1, "width": 32, "feed_forward": 64, "vocabulary": 400}
    | {"alpha": 0.001, "epochs": 1, "epoch_steps": 500, "batch_size": 16, "learning_rate": 6e-3}
    | {"dropout": 0.0, "max_length": 32, "max_reply_length": 24},
}
CUT_AT_STEP = 110  # within an epoch, and while the auxiliary head still trains

STUDIES = {
    "trackers": """\
corpus = "slice.jsonl"
preset = "quick"
encoder = "encoder"
precision = "fp32"
learning_rate = 0.005
head_learning_rate = 0.01
epochs = 2
epoch_steps = 8
aux = "demo-class"
aux_rows = 32
scheme = "itft"
itft_epochs = 1
keep_weights = false
seeds = 2
""",
    "generators": """\
model = "generator"
corpus = "slice.jsonl"
preset = "quick"
precision = "fp32"
layers = 1
width = 32
feed_forward = 64
vocabulary = 400
max_reply_length = 12
batch_size = 8
learning_rate = 0.02
epoch_steps = 30
alpha = [0, 0.01]
keep_weights = false
seeds = 2
""",
}


def write_json(path, record):
    path.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def save_inputs():
    demo = dst.load_corpus("demo")
    sizes = {"train": 48, "dev": 5, "test": 6}
    dst.save_corpus(
        dst.Corpus({split: demo[split][:size] for split, size in sizes.items()}), f"data/{CORPUS}"
    )
    tokenizer = tiny_tokenizer()
    config = BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=4,
        intermediate_size=64,
        max_position_embeddings=184,
        hidden_dropout_prob=0.0,
    )
    torch.manual_seed(0)
    BertModel(config).save_pretrained("encoder")
    tokenizer.save_pretrained("encoder")


def train_until_interrupted():
    """Trains with a checkpoint after every step, and presses Ctrl-C after one of them."""
    after_step = callbacks.Checkpoints.after_step

    def save_and_interrupt(self, loop):
        after_step(self, loop)
        if loop.position.step == CUT_AT_STEP:
            raise KeyboardInterrupt

    with (
        patch.object(callbacks, "CHECKPOINT_SECONDS", 0),
        patch.object(callbacks.Checkpoints, "after_step", save_and_interrupt),
    ):
        try:
            dst.train(CORPUS, out="cut_off", progress=False, **ASKED["cut_off"])
        except KeyboardInterrupt:
            return
    sys.exit("The run ended before it was cut off.")


def record_resumed(expected):
    run = dst.train(CORPUS, out=shutil.copytree("cut_off", "resumed"), progress=False, **ASKED["cut_off"])
    run.evaluate("test", progress=False)
    shutil.copy("resumed/history.csv", expected / "resumed_history.csv")
    shutil.copy("resumed/predictions/test.jsonl", expected / "resumed_predictions.jsonl")
    shutil.rmtree("resumed")


def record_study(name):
    file = Path("studies", f"{name}.toml")
    file.write_text(STUDIES[name], encoding="utf-8")
    results = dst.Study.load(file).run(f"studies/{name}", progress=False)
    if results.failures:
        sys.exit(f"Runs failed: {results.failures}")
    metric = "last_loss" if name == "trackers" else "dev_loss"
    tables = {"summary": results.summary(metric), "compare": results.compare(metric)}
    return {"metric": metric} | {
        kind: json.loads(table.to_json(orient="records")) for kind, table in tables.items()
    }


def main(release, out):
    if not Path(dst.__file__).resolve().is_relative_to(release):
        sys.exit(f"dst_nb came from {dst.__file__}. Set PYTHONPATH to {release}.")
    warnings.simplefilter("ignore", dst.DstWarning)
    expected = out / "expected"
    for folder in (expected, out / "stored" / "data", out / "stored" / "studies"):
        folder.mkdir(parents=True)
    os.chdir(out / "stored")
    os.environ["DST_NB_DATA"] = "data"
    save_inputs()
    turns = dst.load_corpus(CORPUS)["test"][0].turns

    run = dst.train(CORPUS, out="tracker", progress=False, **ASKED["tracker"])
    run.evaluate("test", progress=False)
    chat = run.tracker.conversation()
    states = [chat.update(turn.user, turn.system) for turn in turns]

    train_until_interrupted()
    record_resumed(expected)

    run = dst.train_generator(CORPUS, out="generator", progress=False, **ASKED["generator"])
    run.evaluate("test", progress=False)
    histories = [[turns[0].user], [turns[0].user, turns[1].system, turns[1].user]]
    replies = [{"history": history, "reply": run.generator.reply(history)} for history in histories]

    studies = {name: record_study(name) for name in STUDIES}
    write_json(expected / "asked.json", ASKED)
    write_json(expected / "answers.json", {"conversation": states, "replies": replies, "studies": studies})
    for lock in list(Path().rglob(".lock")):
        lock.unlink()
    for claims in list(Path().rglob(".claims")):
        shutil.rmtree(claims)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
