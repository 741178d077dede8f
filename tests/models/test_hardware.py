"""Devices and precisions, as far as a CPU can try them."""

import platform

import psutil
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import dst_nb as dst
from dst_nb.models import hardware
from dst_nb.models.trippy import TripPy


@pytest.mark.parametrize(("capability", "expected"), [((8, 0), "bf16"), ((7, 5), "fp16"), ((6, 0), "fp32")])
def test_auto_precision_on_a_gpu(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: capability[0] >= 8)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert hardware.precision_on(torch.device("cuda"), "auto") == expected
    assert hardware.precision_on(torch.device("mps"), "auto") == "fp32"


class ProductFormats(TorchDispatchMode):
    """Records the formats in which matrices are multiplied."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket.__name__.endswith("mm"):
            self.seen.add(args[0].dtype)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("seed", range(3))
def test_a_cpu_without_bf16_gets_its_numbers_from_the_fp32_kernels(monkeypatch, seed):
    def compute(has_bf16, precision):
        monkeypatch.setattr(hardware, "_cpu_facts", lambda: {"avx512_bf16": has_bf16})
        with hardware.seeded(seed), ProductFormats() as formats:
            layer, tokens = torch.nn.Linear(32, 32), torch.randn(2, 9, 32, requires_grad=True)
            with hardware.autocast(torch.device("cpu"), precision):
                scores = layer(tokens) @ tokens.transpose(1, 2)
            scores.float().square().sum().backward()
        parts = (scores, layer.weight.grad, tokens.grad)
        return torch.cat([part.detach().float().flatten() for part in parts]), formats.seen

    native, native_formats = compute(True, "bf16")
    emulated, emulated_formats = compute(False, "bf16")
    exact, _ = compute(False, "fp32")
    assert (native_formats, emulated_formats) == ({torch.bfloat16}, {torch.float32})
    assert (emulated - native).abs().mean() < (exact - native).abs().mean() / 10


def test_gpu_kernels_are_chosen_inside_the_block_only():
    def chosen():
        return torch.backends.cuda.cudnn_sdp_enabled(), torch.get_float32_matmul_precision()

    before = chosen()
    with hardware.gpu_kernels(torch.device("cuda"), "tf32"):
        assert chosen() == (False, "high")
    assert chosen() == before == (True, "highest")


def test_fp16_with_a_scaled_loss_follows_fp32(small_corpus, brief, tmp_path):
    full, half = (
        dst.train(small_corpus, out=tmp_path / name, precision=name, **brief) for name in ("fp32", "fp16")
    )
    assert not full.history["loss"].equals(half.history["loss"])
    assert list(half.history["loss"]) == pytest.approx(list(full.history["loss"]), rel=0.02)


def test_a_device_that_is_not_there(small_corpus, brief, tmp_path):
    with pytest.raises(dst.DstError, match="Cannot use the device 'cuda:99'"):
        dst.train(small_corpus, out=tmp_path, device="cuda:99", **brief)
    assert dst.train(small_corpus, out=tmp_path, **brief).result


def test_a_full_gpu_halves_a_batch_or_says_what_to_do(small_corpus, brief, tmp_path, monkeypatch):
    tracker = dst.train(small_corpus, out=tmp_path / "run", precision="fp32", **brief).tracker
    expected = [each.predicted for each in tracker.track(small_corpus["test"])]
    read = TripPy.read

    def within_three(network, input_ids, *arguments, **more):
        if len(input_ids) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
        return read(network, input_ids, *arguments, **more)

    monkeypatch.setattr(TripPy, "read", within_three)
    assert [each.predicted for each in tracker.track(small_corpus["test"])] == expected
    with pytest.raises(dst.DstError, match=r"out of memory\. Raise accumulation_steps"):
        dst.train(small_corpus, out=tmp_path / "full", **brief)
    assert dst.train(small_corpus, out=tmp_path / "full", accumulation_steps=8, **brief).result


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told to keep memory")
def test_freed_memory_is_kept_inside_the_block_and_returned_after_it():
    before = psutil.Process().memory_info().rss
    with hardware.reusing_memory():
        bytearray(b"x") * 400_000_000
        kept = psutil.Process().memory_info().rss
    assert kept > before + 100e6
    assert psutil.Process().memory_info().rss < kept - 300e6
