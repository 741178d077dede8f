"""One study in several processes: shards, claims, and a real Dask cluster on loopback."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.studies import executor
from dst_nb.studies.grid import _shard_of
from dst_nb.studies.store import Store
from dst_nb.training.tracker import TRACKER


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return found


@pytest.fixture
def dask(tmp_path):
    """Starts a scheduler and two workers of two threads each, and gives its address and their processes."""
    pytest.importorskip("distributed", reason="needs the cluster extra")
    environment = os.environ | {"OMP_NUM_THREADS": "1", "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    loopback += ["--scheduler-file", tmp_path / "scheduler.json"]
    with ExitStack() as stack:

        def start(*arguments):
            log = stack.enter_context((tmp_path / "dask.log").open("a"))
            command = [sys.executable, "-m", "dask", *arguments, *loopback]
            process = stack.enter_context(subprocess.Popen(command, env=environment, stderr=log))
            stack.callback(process.kill)
            return psutil.Process(process.pid)

        start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "2") for _ in range(2)]
        wait_for(lambda: (tmp_path / "dask.log").read_text().count("Registered to") == 2)
        yield json.loads((tmp_path / "scheduler.json").read_text())["address"], workers


@pytest.fixture
def one_thread():
    """Sums depend on the number of threads, and each worker has one."""
    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(usual)


def test_a_study_outlives_a_killed_worker(dask, study_file, tmp_path, cli, one_thread, same_numbers):
    (address, workers), out, seen = dask, tmp_path / "out", {"claims": []}
    path = study_file("seeds = 4\nepoch_steps = 15\nkeep_weights = false")

    def claims(worker):
        return [file.path.rpartition("/")[2] for file in worker.open_files() if ".claims" in file.path]

    def in_mid_run():
        seen["claims"] += [held := claims(workers[0])]
        return next(
            (name for name in held if (out / "runs" / name / "checkpoint.safetensors").exists()), None
        )

    def kill():
        seen["run"] = wait_for(in_mid_run)
        workers[0].kill()
        seen["unfinished"] = not (out / "runs" / seen["run"] / "result.json").exists()

    (killer := threading.Thread(target=kill)).start()
    status, _, said = cli("study", path, "--out", out, "--scheduler", address)
    killer.join()
    assert status == 0 and seen["unfinished"] and f"Another will resume {seen['run']}" in said
    log = (tmp_path / "dask.log").read_text()
    assert (log.count("Training "), log.count("Resuming "), max(map(len, seen["claims"]))) == (4 + 1, 1, 1)
    assert same_numbers(dst.Results.load(out), dst.Study.load(path).run(tmp_path / "local", progress=False))
    assert not list(out.rglob("*.safetensors"))


def test_no_scheduler_is_a_clear_error(study_file, tmp_path, closed_port, monkeypatch):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    monkeypatch.setattr(executor, "_CONNECT_SECONDS", 0.5)
    with pytest.raises(dst.DstError, match="Cannot reach a Dask scheduler"):
        dst.Study.load(study_file("")).run(tmp_path / "out", client=f"tcp://127.0.0.1:{closed_port}")
    assert not (tmp_path / "out").exists()


def test_a_claimed_run_is_passed_over_until_its_claim_ends(study_file, tmp_path, monkeypatch):
    study = dst.Study.load(study_file("seeds = 2"))
    out = tmp_path / "out"
    attempt = executor.attempt
    tried = []
    first, second = study.plan()["run"]
    with Store(out, TRACKER).changing() as record:
        record["title"] = "Somebody else's call"
    with ExitStack() as other:
        assert other.enter_context(Store(out, TRACKER).claimed(first))

        def watched(store, name, *more):
            tried.append((name, (outcome := attempt(store, name, *more)).status))
            if name == second:
                other.close()
            return outcome

        monkeypatch.setattr(executor, "attempt", watched)
        assert not study.run(out, progress=False).missing
    assert tried == [(first, "taken"), (second, "finished"), (first, "finished")]


def test_shards_add_up_to_the_study(study_file, tmp_path, cli):
    path = study_file("seeds = 3\nepoch_steps = 1")
    finished = [
        json.loads(cli("study", path, "--out", "out", "--shard", shard, "--json")[1])["finished"]
        for shard in ("4/4", "1/2", "2/2")
    ]
    assert finished == [0, 2, 3]
    assert "0 of 0 runs" in cli("study", path, "--dry-run", "--shard", "4/4")[1]
    assert all(cli("study", path, "--out", "out", "--shard", shard)[0] == 2 for shard in ("3/2", "0/0"))


@given(st.sets(st.text(max_size=3)), st.integers(1, 6), st.integers(0, 1))
def test_every_run_is_in_one_shard(names, count, start):
    shards = [_shard_of(names, (index, count)) for index in range(start, start + count)]
    assert sorted(name for shard in shards for name in shard) == sorted(names)
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
