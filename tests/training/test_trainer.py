"""Data parallelism, with two real CPU processes."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import dst_nb as dst

# Each process notes the files that it writes. The last run is interrupted after an epoch, and resumed.
LAUNCHED = """
import json, os, sys
from pathlib import Path
import dst_nb as dst
from dst_nb.training.trainer import Trainer

written, replace, step = [], Path.replace, Trainer.step
Path.replace = lambda scratch, target: written.append(str(target)) or replace(scratch, target)
runs = json.loads(sys.argv[1])
for name, settings in runs.items():
    train = dst.train_generator if name == "generator" else dst.train
    train("corpus.jsonl", out=f"two/{name}", **settings).evaluate(progress=False)

def step_or_stop(trainer):
    if trainer.state.step == trainer.phase.steps_per_epoch:
        raise KeyboardInterrupt
    step(trainer)

Trainer.step = step_or_stop
try:
    dst.train("corpus.jsonl", out="two/resumed", **runs["mtl"])
except KeyboardInterrupt:
    Trainer.step = step
    dst.train("corpus.jsonl", out="two/resumed", **runs["mtl"] | {"progress": True})
Path(f"written{os.environ['RANK']}.json").write_text(json.dumps(written))
"""


@pytest.fixture(scope="module")
def launch(tmp_path_factory, demo, tiny_encoder):
    """The folder, the runs' settings and the standard error of one launch that trains them all."""
    folder = tmp_path_factory.mktemp("launch")
    encoder = shutil.copytree(tiny_encoder, folder / "encoder")
    config = json.loads((encoder / "config.json").read_text())
    (encoder / "config.json").write_text(json.dumps(config | {"hidden_dropout_prob": 0.0}))
    # 17 turns, so that the last batch leaves one process with nothing.
    train = [dst.Dialogue(each.id, each.turns[:2]) for each in demo["train"][:8]]
    train.append(dst.Dialogue("short", demo["train"][8].turns[:1]))
    assert sum(len(each.turns) for each in train) == 17
    dst.save_corpus(dst.Corpus({"train": train, "dev": demo["dev"][:2]}), folder / "corpus.jsonl")
    usual = {"batch_size": 8, "epochs": 2, "min_epoch_steps": 0, "precision": "fp32", "progress": False}
    tracker = usual | {"encoder": str(encoder), "output_dropout": 0.0, "learning_rate": 1e-3}
    runs = {
        "baseline": tracker,
        "itft": tracker
        | {"aux": "demo-class", "scheme": "itft", "aux_rows": 20, "itft_epochs": 1, "sum_loss": True},
        "mtl": tracker
        | {"aux": "demo-span", "scheme": "mtl", "aux_rows": 20, "mtl_epochs": 1, "accumulation_steps": 2},
        "generator": usual | {"layers": 1, "width": 32, "dropout": 0.0, "max_reply_length": 4},
    }
    (folder / "launched.py").write_text(LAUNCHED)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*torchrun, "launched.py", json.dumps(runs)],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=240,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return folder, runs, done.stderr


def weights(path):
    return load_file(path / "model" / "model.safetensors")


@pytest.mark.parametrize("name", ["baseline", "itft", "mtl", "generator"])
def test_one_batch_two_passes_and_two_processes_give_the_same_updates(launch, tmp_path, name):
    folder, runs, _ = launch
    train, opened = (dst.train_generator, dst.GeneratorRun) if name == "generator" else (dst.train, dst.Run)
    whole, passes = (
        train(
            folder / "corpus.jsonl", out=tmp_path / str(count), **runs[name] | {"accumulation_steps": count}
        )
        for count in (1, 2)
    )
    for other in (passes, opened(folder / "two" / name)):
        for column in whole.history.filter(like="loss"):
            assert other.history[column].tolist() == pytest.approx(
                whole.history[column].tolist(), rel=1e-4, nan_ok=True
            )
        # An update moves a weight by about 1e-3. Adam magnifies rounding where a gradient is all but zero.
        theirs = weights(other.path)
        gaps = torch.cat(
            [(weight - theirs[key]).flatten().abs() for key, weight in weights(whole.path).items()]
        )
        assert gaps.mean() < 1e-6 and gaps.max() < 3e-4


def test_only_the_first_process_writes_and_speaks(launch):
    folder, _, said = launch
    first, second = (json.loads((folder / f"written{rank}.json").read_text()) for rank in (0, 1))
    assert "two/mtl/result.json" in first and second == []
    assert said.count("2 processes") == said.count("Resuming the tracker phase at step 3") == 1


def test_two_processes_resume_to_the_same_result(launch):
    resumed, whole = (weights(launch[0] / "two" / name) for name in ("resumed", "mtl"))
    assert all(torch.allclose(weight, whole[name], atol=1e-6) for name, weight in resumed.items())
