"""Claims, precision, a real Dask cluster on loopback, and the estimate of a study's time."""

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

import dst_nb as dst
from dst_nb.models import hardware
from dst_nb.studies import executor
from dst_nb.studies.store import Store
from dst_nb.training import tracker
from dst_nb.training import trainer as loop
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
    status, _, _ = cli("study", path, "--out", out, "--scheduler", address)
    killer.join()
    assert status == 0 and seen["unfinished"]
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


@pytest.fixture
def cluster():
    """A cluster inside this process, whose one worker has two threads."""
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **place) as local:
        yield local


def test_a_lost_scheduler_is_a_clear_error(cluster, study_file, tmp_path, monkeypatch):
    def stop_the_scheduler(*_, **__):
        cluster.loop.add_callback(cluster.scheduler.close)
        time.sleep(1)

    monkeypatch.setattr(executor, "attempt", stop_the_scheduler)
    monkeypatch.setattr(executor, "_CONNECT_SECONDS", 2)
    with pytest.raises(dst.DstError, match="scheduler has gone"):
        dst.Study.load(study_file("")).run(tmp_path / "out", client=cluster.scheduler_address, progress=False)


def test_a_study_keeps_one_precision_on_every_machine(study_file, tmp_path, monkeypatch):
    def run_on(has_bf16, more):
        monkeypatch.setattr(hardware, "_cpu_facts", lambda: {"avx512_bf16": has_bf16})
        runs = (
            dst.Study.load(study_file(f"epoch_steps = 1\n{more}")).run(out, progress=False, device="cpu").runs
        )
        assert set(runs["precision"]) == {"auto"} and runs["setup"].nunique() == 1
        return runs["hardware"].str[-4:].tolist()

    out = tmp_path / "out"
    assert run_on(False, "") == ["fp32"]
    assert run_on(True, "seeds = 2") == ["fp32", "fp32"]
    assert hardware.precision_on(torch.device("cpu"), "auto") == "bf16"

    with Store(out, TRACKER).changing() as record:  # the stored runs no longer have the study's precision
        record["precision"] = "bf16"
    treated = 'seeds = [0, 2]\naux = "demo-class"\naux_rows = 8\nscheme = "mtl"'
    assert run_on(False, treated) == ["fp32", "fp32", "fp32", "bf16", "bf16"]


@pytest.fixture
def clock(monkeypatch):
    """A clock on which a tracker's update takes 1 s, an auxiliary one 10 s and a dev turn 0.1 s."""
    now = [0.0]
    track = tracker.track_and_calibrate

    def update(trainer, stream, step):
        now[0] += 1 if stream.column == "loss" else 10

    def track_slowly(cases):
        now[0] += 0.1 * sum(len(dialogue.turns) for _, dialogues in cases for dialogue in dialogues)
        return track(cases)

    monkeypatch.setattr(loop, "update", update)
    monkeypatch.setattr(tracker, "track_and_calibrate", track_slowly)
    for module in (hardware, executor):
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])
    monkeypatch.setattr(executor, "_DEV_DIALOGUES", 2)


def test_timed_updates_add_up_to_the_schedule(clock, small_corpus, tiny_encoder):
    schedule = {"epochs": 3, "epoch_steps": 50, "mtl_epochs": 2, "itft_epochs": 2, "itft_seed": 0}
    task = {"aux": "demo-class", "aux_rows": 48, "scheme": ["mtl", "itft"]}
    plan = dst.Study(corpus=small_corpus, encoder=tiny_encoder, seeds=2, **schedule, **task).plan(timed=True)
    baseline = 3 * (50 + 0.1 * sum(len(dialogue.turns) for dialogue in small_corpus["dev"]))
    mtl = baseline + 2 * 50 * 10
    first_phase = 2 * (48 / 16) * 10
    assert plan["scheme"].tolist() == ["baseline", "mtl", "itft"] * 2
    assert plan["seconds"].tolist() == pytest.approx(
        [baseline, mtl, baseline + first_phase, baseline, mtl, baseline]
    )
    assert plan["basis"].str.startswith("timed updates on").all()


def test_with_nothing_measured_there_is_no_estimate(study_file, cli, monkeypatch):
    def fail(spec):
        raise dst.DstError("There is too little memory.")

    monkeypatch.setattr(executor, "time_run", fail)
    path = study_file("seeds = 1")
    assert "no estimate" in cli("study", path, "--dry-run", "--no-timing")[1]
    assert (
        json.loads(cli("study", path, "--dry-run", "--no-timing", "--json")[1])["runs"][0]["seconds"] is None
    )
    with pytest.warns(dst.DstWarning, match="could not be timed.*memory"):
        assert dst.Study.load(path).plan(timed=True)["seconds"].isna().all()


def test_a_dry_run_sums_the_times_of_the_runs_that_are_left(clock, study_file, cli, tmp_path):
    path = study_file('use_dev = "no"\nepoch_steps = [1, 60, 300]')
    dst.Study.load(path).run(tmp_path / "out", only={"epoch_steps": 1}, progress=False)
    status, out, _ = cli("study", path, "--dry-run", "--out=out")
    assert status == 0 and "2 of 3 runs" in out and "about 12 min" in out and "timed updates" in out
