import json
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

import dst_nb as dst
from dst_nb.studies import benchmark

from ..release.surface import broken, recorded, run_bench


@pytest.fixture
def one_process(monkeypatch):
    """Only `default` is timed in a process of its own, since each takes seconds to import torch."""
    start = psutil.Popen

    def start_or_serve(command, **options):
        folder = Path(command[-1])
        if json.loads((folder / "request.json").read_text())["recipe"] == "default":
            return start(command, **options)
        benchmark.serve(folder)
        return Mock(returncode=0)

    monkeypatch.setattr(psutil, "Popen", start_or_serve)


def test_the_table_is_consistent_and_has_all_that_the_release_had(tiny_encoder, one_process):
    result, surface = run_bench(tiny_encoder)
    assert broken(recorded("bench"), surface) == []
    ours, reference, whole = (result["recipes"][name] for name in ("default", "reference", "whole_history"))
    for work in ("train", "evaluate"):
        speeds = [row[f"{work}_turns_per_second"] for row in (ours, reference)]
        assert result[f"{work}_speedup"] == pytest.approx(speeds[0] / speeds[1])
    assert (
        0 < result["share_of_matmul_peak"] < 1 and result["live_turn_ms"] > 0 and result["peak_memory_gb"] > 0
    )
    assert ours["tokens_per_turn"] < whole["tokens_per_turn"] < 180
    assert "simulated" in result["corpus"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"seconds": 0}, "above 0"),
        ({"batch_sise": 3}, "batch_size"),
        ({"aux": "rte", "scheme": "mtl"}, "tracker alone"),
    ],
)
def test_bad_requests(arguments, cause):
    with pytest.raises(dst.DstError, match=cause):
        dst.bench("demo", **arguments)


def test_an_encoder_that_does_not_load(tmp_path, one_process):
    with pytest.raises(dst.DstError, match="Cannot load the encoder"):
        dst.bench("demo", encoder=tmp_path, progress=False)
