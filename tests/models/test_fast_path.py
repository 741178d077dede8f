"""Whatever is done for speed must not change the answer."""

import copy
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

import dst_nb as dst
from dst_nb.core import files as cache
from dst_nb.models import examples
from dst_nb.models.encoder import load_encoder
from dst_nb.models.hardware import choose_attention
from dst_nb.models.tiny import save_tiny_encoder
from dst_nb.preprocessing.schema import learn_schema
from dst_nb.training.objectives import TrackerStream
from dst_nb.training.settings import Settings


def with_precision(run, precision):
    tracker = dst.Tracker.load(run.path, device="cpu")
    tracker._network.encoder.precision = precision
    tracker._network.encoder.transformer.set_attn_implementation("sdpa")
    choose_attention(tracker._network.encoder.transformer, precision)
    tracker._network.eval()
    return tracker


@pytest.fixture
def plain(trained):
    """fp32 with no fused attention, and every input padded to the limit."""
    tracker = with_precision(trained, "fp32")
    tracker._network.encoder.transformer.set_attn_implementation("eager")
    tracker._network.encoder.pad_to = 180
    return tracker


def loss_and_gradient(tracker, dialogues, settings, at_once):
    stream = TrackerStream(tracker, dialogues, Settings(**settings))
    turns = [example for turns in stream.plain for example in turns]
    loss = stream.loss(turns) if at_once else sum(stream.loss([example]) for example in turns)
    loss.backward()
    gradients = [weight.grad.flatten() for weight in tracker._network.parameters() if weight.grad is not None]
    return loss.item(), torch.cat(gradients)


@pytest.mark.parametrize(
    ("precision", "loss_gap", "gradient_gap"), [("fp32", 1e-5, 1e-4), ("bf16", 0.01, 0.05)]
)
def test_loss_and_gradient_match_plain_fp32(trained, plain, demo, precision, loss_gap, gradient_gap):
    arguments = (demo["dev"][:8], trained.settings)
    loss, gradient = loss_and_gradient(plain, *arguments, at_once=False)
    fast_loss, fast_gradient = loss_and_gradient(with_precision(trained, precision), *arguments, at_once=True)
    assert fast_loss == pytest.approx(loss, rel=loss_gap)
    assert (fast_gradient - gradient).norm() < gradient_gap * gradient.norm()
    assert precision == "fp32" or fast_loss != loss


@pytest.mark.parametrize(("precision", "least_agreement"), [("fp32", 1), ("bf16", 0.97)])
def test_predictions_match_plain_fp32(trained, plain, demo, precision, least_agreement):
    expected = []
    for dialogue in demo["dev"]:
        chat = plain.conversation()
        expected += [chat.update(turn.user, turn.system, turn.informed) for turn in dialogue.turns]
    fast = with_precision(trained, precision)
    fast._network.encoder.stop_training()
    same = [each.predicted == state for each, state in zip(fast.track(demo["dev"]), expected, strict=True)]
    assert sum(map(bool, expected)) > len(expected) / 2
    assert sum(same) >= least_agreement * len(same)


def test_weights_rounded_once_give_what_autocast_gives(trained, demo):
    tracker = with_precision(trained, "bf16")
    rounded = copy.deepcopy(tracker)
    rounded._network.encoder.stop_training()
    assert torch.bfloat16 in {weight.dtype for weight in rounded._network.parameters()}
    assert rounded.track(demo["dev"][:10]) == tracker.track(demo["dev"][:10])


@pytest.mark.skipif(torch.accelerator.is_available(), reason="only a CPU avoids fused attention")
@pytest.mark.parametrize(("precision", "attention"), [("fp32", "sdpa"), ("bf16", "eager")])
def test_a_cpu_avoids_fused_attention_in_bf16(tiny_encoder, precision, attention):
    assert load_encoder(tiny_encoder, precision).transformer.config._attn_implementation == attention


@pytest.fixture
def made(monkeypatch, tmp_path):
    """Caches even a small corpus, and lists the times that examples were really made."""
    calls, make = [], examples.turn_examples
    monkeypatch.setenv("DST_NB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(examples, "CACHED_FROM_TURNS", 0)
    monkeypatch.setattr(cache, "_code_digest", lambda: "some code")
    monkeypatch.setattr(examples, "turn_examples", lambda *both: calls.append(make(*both)) or calls[-1])
    return calls


def tracker_for(encoder, dialogues, **changes):
    settings = Settings(**changes)
    return dst.Tracker(load_encoder(encoder), learn_schema(dialogues, settings), settings)


def test_another_seed_gets_the_same_examples_from_the_cache(made, tiny_encoder, demo):
    dialogues = demo["train"][:10]
    first, second = (
        examples.cached_examples(tracker_for(tiny_encoder, dialogues, seed=seed), dialogues)
        for seed in (0, 1)
    )
    assert first == second == made[0] and len(made) == 1


@pytest.mark.parametrize(
    "change", ["text", "state", "acts", "history", "schema", "tokenizer", "code", "damage"]
)
def test_the_cache_is_never_stale(made, tiny_encoder, demo, change, monkeypatch, tmp_path):
    dialogues = demo["train"][:10]
    tracker = tracker_for(tiny_encoder, dialogues)
    examples.cached_examples(tracker, dialogues)
    edits = {
        "text": {"user": "Hello."},
        "state": {"state": {}},
        "acts": {"informed": {"hotel-area": "north"}},
    }
    if change in edits:
        turns = dialogues[0].turns
        dialogues[0] = replace(dialogues[0], turns=[replace(turns[0], **edits[change]), *turns[1:]])
    elif change == "history":
        tracker = tracker_for(tiny_encoder, dialogues, history_turns=5)
    elif change == "schema":
        tracker = tracker_for(tiny_encoder, demo["train"])
    elif change == "tokenizer":
        tracker = tracker_for(save_tiny_encoder(tmp_path / "other"), dialogues)
        tracker._featuriser.splitter.tokenizer.backend_tokenizer.normalizer.lowercase = False
    elif change == "code":
        monkeypatch.setattr(cache, "_code_digest", lambda: "other code")
    else:
        (entry,) = (tmp_path / "cache" / "features").iterdir()
        entry.write_bytes(entry.read_bytes()[:-30])
    assert examples.cached_examples(tracker, dialogues) == made[-1] and len(made) == 2


def test_the_cache_keeps_to_its_size_and_need_not_be_writable(made, monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 60)
    assert [cache.cached(number, lambda number=number: [number]) for number in range(5)] == [
        [0],
        [1],
        [2],
        [3],
        [4],
    ]
    assert len(list((tmp_path / "cache" / "features").iterdir())) == 2
    (tmp_path / "file").touch()
    monkeypatch.setenv("DST_NB_CACHE", str(tmp_path / "file"))
    assert cache.cached("key", lambda: "value") == "value"


def test_the_code_digest_follows_the_source(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "files", lambda package: tmp_path)
    digests = []
    for text in ("one = 1", "one = 2"):
        (tmp_path / "module.py").write_text(text)
        assert cache._code_digest() is None  # written after this process began
        os.utime(tmp_path / "module.py", (0, 0))
        digests.append(cache._code_digest())
    assert all(digests) and digests[0] != digests[1]


def test_the_library_leaves_the_process_settings_alone(trained):
    code = f"""
import gc, os, torch, dst_nb as dst, dst_nb.core.runtime as allocator
allocator.keep_freed_memory = None
state = lambda: (torch.get_num_threads(), torch.get_float32_matmul_precision(), gc.get_threshold())
before = state()
dst.Tracker.load({str(trained.path)!r}).conversation().update("hello")
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
