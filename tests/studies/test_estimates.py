"""A study's time is estimated from what was measured, and the plan says from what."""

import json

import pytest

import dst_nb as dst
from dst_nb.models import hardware
from dst_nb.studies import executor as estimates
from dst_nb.training import tracker
from dst_nb.training import trainer as loop


@pytest.fixture
def clock(monkeypatch):
    """A clock on which a tracker's update takes 1 s, an auxiliary one 10 s and a dev turn 0.1 s."""
    now = [0.0]
    track = tracker.track_and_calibrate

    def update(trainer, stream, step):
        now[0] += 1 if stream.column == "loss" else 10

    def track_slowly(model, dialogues):
        now[0] += 0.1 * sum(len(dialogue.turns) for dialogue in dialogues)
        return track(model, dialogues)

    monkeypatch.setattr(loop, "update", update)
    monkeypatch.setattr(tracker, "track_and_calibrate", track_slowly)
    for module in (hardware, estimates):
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])
    monkeypatch.setattr(estimates, "TIMING_SECONDS", 1e9)
    monkeypatch.setattr(estimates, "_DEV_DIALOGUES", 2)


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


def test_what_there_is_no_time_to_time_is_scaled(clock, study_file, monkeypatch, cli, tmp_path):
    monkeypatch.setattr(estimates, "TIMING_SECONDS", 0)
    status, out, _ = cli(
        "study", study_file('use_dev = "no"\nepoch_steps = [60, 300]'), "--dry-run", "--out=out"
    )
    *_, short, long, _, total, one, other = out.splitlines()
    assert status == 0 and short.endswith(" 2 min") and long.endswith(" 10 min") and "about 12 min" in total
    assert "1 run from other conditions, scaled" in one + other and "1 run from timed updates" in one + other
    assert not (tmp_path / "out").exists()


def test_finished_runs_give_the_time_of_their_other_seeds(study_file, tmp_path, cli, monkeypatch):
    path = study_file("seeds = 3")
    runs = dst.Study.load(path).run(tmp_path / "out", only={"seed": [0, 1]}, progress=False).runs
    monkeypatch.delattr(estimates, "time_run")
    listed = json.loads(cli("study", path, "--dry-run", "--out=out", "--json")[1])["runs"]
    assert [run["seconds"] for run in listed] == pytest.approx([0, 0, runs["seconds"].mean()])
    assert listed[2]["basis"] == f"finished runs on {runs['hardware'][0]}"


def test_with_nothing_measured_there_is_no_estimate(study_file, cli, monkeypatch):
    def fail(spec):
        raise dst.DstError("There is too little memory.")

    monkeypatch.setattr(estimates, "time_run", fail)
    path = study_file("seeds = 1")
    assert "no estimate" in cli("study", path, "--dry-run", "--no-timing")[1]
    assert (
        json.loads(cli("study", path, "--dry-run", "--no-timing", "--json")[1])["runs"][0]["seconds"] is None
    )
    with pytest.warns(dst.DstWarning, match="could not be timed.*memory"):
        assert dst.Study.load(path).plan(timed=True)["seconds"].isna().all()
