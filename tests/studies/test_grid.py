"""Grids, names, filters and shards, and a plan that survives changes of presets, data and code."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

import dst_nb as dst
from dst_nb.studies import grid as plans
from dst_nb.studies import study as studying
from dst_nb.studies.grid import _shard_of
from dst_nb.training.settings import TrackerRunSettings
from dst_nb.training.tracker import TRACKER
from dst_nb.training.trainer import Trainer


@pytest.fixture
def study_of(small_corpus, tiny_encoder):
    usual = {"corpus": small_corpus, "encoder": tiny_encoder, "epoch_steps": 1, "preset": "quick"}
    return lambda **more: dst.Study(**usual | more)


@pytest.fixture
def improve(monkeypatch):
    """Changes a value of the quick preset, and a default of the settings."""

    class Improved(TrackerRunSettings):
        weight_decay: float = Field(0.05, ge=0)

    def change():
        monkeypatch.setitem(TRACKER.presets.changes["quick"], "epochs", 1)
        monkeypatch.setattr(type(TRACKER), "settings_class", Improved)

    monkeypatch.setitem(TRACKER.presets.changes["quick"], "epochs", 2)
    return change


def test_a_study_keeps_the_preset_that_it_began_with(study_of, improve, tmp_path, capsys):
    words = {"aux": "demo-class", "aux_rows": 8, "scheme": "mtl", "mtl_epochs": 2}
    first = study_of(**words).run(tmp_path / "out")
    assert "today" not in capsys.readouterr().err
    improve()  # by which mtl_epochs is over epochs
    assert set(study_of(**words).plan(tmp_path / "out")["status"]) == {"finished"}

    capsys.readouterr()
    runs = study_of(seeds=2, **words).run(tmp_path / "out").runs
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "today" in line)
    assert "epochs = 2" in line and "weight_decay = 0.01" in line
    assert runs["run"].tolist()[:2] == first.runs["run"].tolist() and runs["seed"].tolist() == [0, 0, 1, 1]
    assert (set(runs["epochs"]), set(runs["weight_decay"]), runs["setup"].nunique()) == ({2}, {0.01}, 1)

    new = study_of().run(tmp_path / "new", progress=False).runs
    assert new[["epochs", "weight_decay"]].to_numpy().tolist() == [[1, 0.05]]
    with pytest.raises(dst.DstError, match="mtl_epochs"):
        study_of(**words).plan()


def test_two_calls_that_begin_a_folder_at_once_agree(study_of, improve, tmp_path, monkeypatch):
    connected = studying.connected

    def overtaken(client):
        """Between this call's plan and its first write, one with other presets begins the folder."""
        monkeypatch.setattr(studying, "connected", connected)
        improve()
        study_of(seeds=2).run(tmp_path, only={"seed": 0}, progress=False)
        return connected(client)

    monkeypatch.setattr(studying, "connected", overtaken)
    results = study_of(seeds=2).run(tmp_path, progress=False)
    assert results.runs[["seed", "epochs"]].to_numpy().tolist() == [[0, 1], [1, 1]] and not results.missing


def test_a_changed_local_encoder_is_an_error(study_of, tiny_encoder, tmp_path):
    encoder = Path(shutil.copytree(tiny_encoder, tmp_path / "encoder"))
    study = study_of(encoder=encoder, epochs=1)
    study.run(tmp_path / "out", progress=False)
    shutil.rmtree(tmp_path / "out" / "runs")
    config = json.loads((encoder / "config.json").read_text())
    (encoder / "config.json").write_text(json.dumps(config | {"hidden_act": "relu"}))
    with pytest.raises(dst.DstError, match="with other files in its encoder folder"):
        study.plan(tmp_path / "out")

    added = study_of(encoder=encoder, epochs=1, seeds=2).run(
        tmp_path / "out", only={"seed": 1}, progress=False
    )
    assert added.summary()["seeds"].tolist() == [1, 1]


def test_runs_of_other_code_give_one_warning_when_asked_for(study_of, tmp_path, monkeypatch, recwarn):
    study = study_of(epochs=1, seeds=2)
    study.run(tmp_path, progress=False)
    study.run(tmp_path, progress=False)
    monkeypatch.setattr(plans, "code_fingerprint", lambda: "edited")
    dst.Results.load(tmp_path)
    assert not [each for each in recwarn if each.category is dst.DstWarning]
    for ask in (study.plan, study.run):
        with pytest.warns(dst.DstWarning, match="2 of the finished runs .* other code") as caught:
            ask(tmp_path)
        assert len(caught) == 1


def test_more_accumulation_steps_resume_a_failed_run_and_repeat_no_other(study_of, tmp_path, monkeypatch):
    step = Trainer.step
    taken = []

    def short_of_memory(trainer):
        settings = trainer.settings
        if (settings.seed, settings.accumulation_steps, trainer.state.step) == (1, 1, 1):
            raise RuntimeError("out of memory")
        taken.append((settings.seed, trainer.state.step))
        step(trainer)

    monkeypatch.setattr(Trainer, "step", short_of_memory)
    with pytest.warns(dst.DstWarning, match="1 of 2 runs failed"):
        study_of(epochs=2, seeds=2).run(tmp_path, progress=False)
    raised = study_of(epochs=2, seeds=2, accumulation_steps=2)
    assert raised.plan(tmp_path)["status"].tolist() == ["finished", "begun"]
    results = raised.run(tmp_path, progress=False)
    assert taken == [(0, 0), (0, 1), (1, 0), (1, 1)] and not results.failures
    assert results.runs["accumulation_steps"].tolist() == [1, 2] and results.summary()["seeds"].tolist() == [
        2
    ]
    assert set(study_of(epochs=2, seeds=2).plan(tmp_path)["status"]) == {"finished"}

    for path in tmp_path.glob("*.csv"):
        path.unlink()
    assert len(raised.run(tmp_path, progress=False).runs) == 2 and len(taken) == 4


def test_accumulation_steps_can_still_be_an_axis(study_of, tmp_path):
    study_of(epochs=1).run(tmp_path, progress=False)
    results = study_of(epochs=1, accumulation_steps=[2, 1]).run(tmp_path, progress=False)
    assert results.runs["accumulation_steps"].tolist() == [1, 2] and results.runs["setup"].nunique() == 2


def test_a_diverged_run_gets_a_lower_rate_in_a_grid_of_its_own(study_of, tmp_path):
    sound = {"train_share": 1.0}
    wild = {"train_share": 0.5, "learning_rate": 1e30, "epoch_steps": 4}
    with pytest.warns(dst.DstWarning, match="1 of 2 runs failed"):
        first = study_of(epochs=1, grid=[sound, wild]).run(tmp_path, progress=False)
    assert "learning_rate" in next(iter(first.failures.values()))
    mended = study_of(epochs=1, grid=[sound, wild | {"learning_rate": 1e-4}])
    assert mended.plan(tmp_path)["status"].tolist() == ["finished", "to run"]
    results = mended.run(tmp_path, progress=False)
    assert (len(results.runs), results.failures, results.missing) == (2, {}, [])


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


def test_a_dry_run_lists_one_baseline_for_each_seed_and_writes_nothing(study_file, tmp_path, cli):
    path = study_file(
        'Tasks = ["demo-class", "demo-span"]\nschemes = ["baseline", "ITFT", "mtl"]\n'
        "mtl_epochs = [1, 2]\nseeds = [3, 7]"
    )
    status, out, _ = cli("study", path, "--out", "out", "--dry-run", "--no-timing", "--json")
    schemes = [run["scheme"] for run in json.loads(out)["runs"]]
    assert (status, [schemes.count(name) for name in ("baseline", "itft", "mtl")]) == (0, [2, 4, 8])
    assert "2 of 2 runs" in cli("study", path, "--dry-run", "--only", "seed=3", "--only", "scheme=itft")[1]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("sead = [1]", "Did you mean 'seed'"),
        ("seeds = 2.5", "must be a count"),
        ("seeds = []", "seeds is empty"),
        ("seeds = 2\nseed = 1", "given twice"),
        ("batch_size = [8, 0]", "batch_size"),
        ('aux = "rte"', "aux and no scheme"),
        ('scheme = "mtl"', "scheme and no aux"),
        ('[[grid]]\n[[grid]]\ncorpus = "missing.csv"', "does not exist"),
        ('[[grid]]\n[[grid]]\nencoder = "./no/such"', "Cannot load the encoder"),
        ("max_length = [100, 9999]", "reads at most"),
        ("preset = quick", "line 5"),
        ("[[grid]]\nname = 3", "must be text"),
    ],
)
def test_the_whole_grid_is_checked_first(study_file, tmp_path, more, cause):
    with pytest.raises(dst.DstError, match=cause):
        dst.Study.load(study_file(more)).run(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_another_folder_and_an_empty_filter_are_refused(study_file, tmp_path):
    study = dst.Study.load(study_file(""))
    with pytest.raises(dst.DstError, match="already in use"):
        study.run(tmp_path)
    with pytest.raises(dst.DstError, match="No run of the study has seed = 5"):
        study.run(tmp_path / "out", only={"seed": 5})


def test_a_value_of_the_filter_that_no_run_has_is_named(study_file):
    with pytest.warns(dst.DstWarning, match="has seed = 7, so"):
        plan = dst.Study.load(study_file("seeds = 2")).plan(only={"seed": [1, 7]})
    assert list(plan["seed"]) == [1]


@pytest.mark.parametrize("typed", ["seed=0,1,epochs=2", "seed = 0, 1, epochs = 2", "seed=0,1 epochs=2"])
def test_a_filter_may_be_typed_in_one_go(study_file, cli, typed):
    path = study_file("[[grid]]\nseeds = 3\nepochs = [1, 2]")
    assert "2 of 2 runs" in cli("study", path, "--dry-run", "--no-timing", "--only", typed)[1]


def test_a_grid_can_be_named_after_its_runs_have_finished(study_of, tmp_path):
    grids = [{"train_share": [0.5, 1.0]}, {"sum_loss": True, "value_swap": 0.0}]
    before = study_of(epochs=1, grid=grids).run(tmp_path, progress=False).runs
    written = (tmp_path / "runs.csv").read_bytes()
    named = study_of(epochs=1, grid=[grids[0] | {"name": "usual"}, grids[1] | {"name": "=summed"}])
    setups = ["usual, train_share=0.5", "usual, train_share=1", "=summed"]
    assert named.plan(tmp_path)["setup"].tolist() == setups
    runs = named.run(tmp_path, progress=False).runs
    assert runs["setup"].tolist() == setups and runs["run"].equals(before["run"])
    assert (tmp_path / "runs.csv").read_bytes() == written
    assert dst.Results.load(tmp_path).against(train_share=1).summary()["setup"].nunique() == 1


def test_names_never_part_a_run_from_its_baseline(study_of):
    grids = [{"name": scheme, "scheme": scheme} for scheme in ("itft", "mtl")]
    plan = study_of(aux="demo-class", grid=grids).plan()
    assert plan["scheme"].tolist() == ["baseline", "itft", "mtl"] and plan["setup"].nunique() == 1
