"""The CUDA path against the CPU's. These tests skip where there is no card."""

import pytest
import torch

import dst_nb as dst

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
LEARNS = {"epochs": 6, "learning_rate": 3e-3, "head_learning_rate": 5e-3, "freeze_embeddings": False}


def states(tracker, dialogues):
    return [each.predicted for each in tracker.track(dialogues)]


@pytest.mark.parametrize("precision", ["fp32", "tf32", "bf16", "fp16"])
def test_a_tracker_learns_in_each_precision(demo, tiny_encoder, tmp_path, precision):
    run = dst.train(demo, out=tmp_path, encoder=tiny_encoder, precision=precision, progress=False, **LEARNS)
    scores = run.history["dev_jga"].dropna()
    assert scores.max() > 25
    assert scores.max() > scores.iloc[0]


def test_a_tracker_gives_the_same_states_on_both_devices(trained, demo):
    on_gpu, on_cpu = (dst.Tracker.load(trained.path, device=device) for device in ("cuda", "cpu"))
    assert any(states(on_cpu, demo["test"]))
    assert states(on_gpu, demo["test"]) == states(on_cpu, demo["test"])


def test_an_interrupted_run_resumes_with_the_same_losses(small_corpus, brief, tmp_path, cut_off):
    settings = brief | {"aux": "demo-span", "scheme": "mtl", "aux_rows": 40, "precision": "fp32"}
    whole = dst.train(small_corpus, out=tmp_path / "whole", **settings)
    with cut_off():
        dst.train(small_corpus, out=tmp_path / "broken", **settings)
    resumed = dst.train(small_corpus, out=tmp_path / "broken", **settings)
    assert resumed.history["loss"].tolist() == pytest.approx(whole.history["loss"].tolist(), rel=1e-3)
