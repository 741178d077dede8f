"""Whatever is done for speed must not change the answer."""

import subprocess
import sys
from random import Random

import pytest
import torch

import dst_nb as dst
from dst_nb.core.run_folder import read_model
from dst_nb.models.encoder import load_encoder
from dst_nb.models.export import load_network
from dst_nb.models.hardware import choose_attention
from dst_nb.models.trippy import TorchPredictor, trippy_loss
from dst_nb.preprocessing.schema import Schema
from dst_nb.tracking.examples import TrainingExamples
from dst_nb.tracking.features import Featuriser
from dst_nb.tracking.settings import TrackerSettings


def as_tracker(network):
    return dst.Tracker(TorchPredictor(network))


def with_precision(run, precision):
    record = read_model(run.path / "model", "tracker")
    network = load_network(
        run.path / "model", Schema(**record["schema"]), TrackerSettings(**record["settings"]), record, "cpu"
    )
    network.encoder.precision = precision
    network.encoder.transformer.set_attn_implementation("sdpa")
    choose_attention(network.encoder.transformer, precision)
    return network


@pytest.fixture
def plain(trained):
    """fp32 with no fused attention, and every input padded to the limit."""
    network = with_precision(trained, "fp32")
    network.encoder.transformer.set_attn_implementation("eager")
    network.encoder.tokenizer.pad_to = 180
    return network


def loss_and_gradient(network, dialogues, at_once):
    featuriser = Featuriser(network.encoder.tokenizer, network.settings)
    turns = TrainingExamples(featuriser, network.schema, dialogues)(Random(0))
    loss = trippy_loss(network, turns) if at_once else sum(trippy_loss(network, [turn]) for turn in turns)
    loss.backward()
    gradients = [weight.grad.flatten() for weight in network.parameters() if weight.grad is not None]
    return loss.item(), torch.cat(gradients)


@pytest.mark.parametrize(
    ("precision", "loss_gap", "gradient_gap"), [("fp32", 1e-5, 1e-4), ("bf16", 0.01, 0.05)]
)
def test_loss_and_gradient_match_plain_fp32(trained, plain, demo, precision, loss_gap, gradient_gap):
    loss, gradient = loss_and_gradient(plain, demo["dev"][:8], at_once=False)
    fast_loss, fast_gradient = loss_and_gradient(
        with_precision(trained, precision), demo["dev"][:8], at_once=True
    )
    assert fast_loss == pytest.approx(loss, rel=loss_gap)
    assert (fast_gradient - gradient).norm() < gradient_gap * gradient.norm()
    assert precision == "fp32" or fast_loss != loss


@pytest.mark.parametrize(("precision", "least_agreement"), [("fp32", 1), ("bf16", 0.97)])
def test_predictions_match_plain_fp32(trained, plain, demo, precision, least_agreement):
    expected = []
    for dialogue in demo["dev"]:
        chat = as_tracker(plain).conversation()
        expected += [chat.update(turn.user, turn.system, turn.informed) for turn in dialogue.turns]
    fast = with_precision(trained, precision)
    fast.encoder.stop_training()
    same = [
        each.predicted == state
        for each, state in zip(as_tracker(fast).track(demo["dev"]), expected, strict=True)
    ]
    assert sum(map(bool, expected)) > len(expected) / 2
    assert sum(same) >= least_agreement * len(same)


def test_weights_rounded_once_give_what_autocast_gives(trained, demo):
    network = with_precision(trained, "bf16")
    rounded = with_precision(trained, "bf16")
    rounded.encoder.stop_training()
    assert torch.bfloat16 in {weight.dtype for weight in rounded.parameters()}
    assert as_tracker(rounded).track(demo["dev"][:10]) == as_tracker(network).track(demo["dev"][:10])


@pytest.mark.skipif(torch.accelerator.is_available(), reason="only a CPU avoids fused attention")
@pytest.mark.parametrize(("precision", "attention"), [("fp32", "sdpa"), ("bf16", "eager")])
def test_a_cpu_avoids_fused_attention_in_bf16(tiny_encoder, precision, attention):
    assert load_encoder(tiny_encoder, precision).transformer.config._attn_implementation == attention


def test_the_library_leaves_the_process_settings_alone(trained):
    code = f"""
import gc, os, torch, dst_nb as dst
state = lambda: (torch.get_num_threads(), torch.get_float32_matmul_precision(), gc.get_threshold())
before = state()
dst.Tracker.load({str(trained.path)!r}).conversation().update("hello")
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
