"""A study stays finished when presets change, and knows when its data, encoder or code has."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pydantic import Field

import dst_nb as dst
from dst_nb.data import corpora
from dst_nb.studies import grid as plans
from dst_nb.studies import study as studying
from dst_nb.training import kinds
from dst_nb.training.generator import GeneratorKind
from dst_nb.training.settings import GeneratorRunSettings, TrackerRunSettings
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


def test_a_folder_of_version_1_gets_the_first_presets(study_of, improve, tmp_path):
    (tmp_path / "study.json").write_text('{"format_version": 1, "failures": {}, "title": "", "planned": []}')
    improve()
    study_of().run(tmp_path, progress=False)
    runs = study_of(preset=["quick", "default"]).run(tmp_path, progress=False).runs
    assert runs[["epochs", "weight_decay"]].to_numpy().tolist() == [[6, 0.01], [5, 0.01]]


def test_a_corpus_is_read_by_the_recorded_rules(study_file, tmp_path, monkeypatch):
    def version_of(out, seeds):
        name = dst.Study.load(study_file(f"epoch_steps = 1\nseeds = {seeds}")).run(out).runs["run"].iloc[-1]
        return json.loads((out / "runs" / name / "run.json").read_text())["corpus"]["reader_version"]

    began_with = version_of(tmp_path / "old", 1)
    for module in (corpora, plans):
        monkeypatch.setattr(module, "READER_VERSION", began_with + 1)
    assert (version_of(tmp_path / "old", 2), version_of(tmp_path / "new", 1)) == (began_with, began_with + 1)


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


@pytest.fixture(scope="module")
def scored_run(tmp_path_factory, small_corpus, brief):
    run = dst.train(small_corpus, out=tmp_path_factory.mktemp("scored") / "run", **brief)
    run.evaluate("test", progress=False)
    return run


def test_test_scores_of_an_earlier_model_are_left_out(scored_run, tmp_path):
    for name in ("fresh", "stale"):
        shutil.copytree(scored_run.path, tmp_path / name)
    saved = tmp_path / "stale" / "scores" / "test.json"
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"model_digest": "an earlier one"}))
    with pytest.warns(dst.DstWarning, match="stale are left out"):
        results = dst.Results.load(tmp_path)
    assert results.runs["test_jga"].isna().tolist() == [False, True] and results.runs["dev_jga"].notna().all()
    assert set(results.slots["run"]) == {"fresh"}


def test_runs_that_were_scored_on_other_test_rows_are_not_pooled(small_corpus, brief, tmp_path):
    path = tmp_path / "mine.jsonl"
    dst.save_corpus(small_corpus, path)
    runs = [dst.train(path, out=tmp_path / str(seed), seed=seed, **brief) for seed in (0, 1)]
    for run in runs:
        run.evaluate("test", progress=False)
    assert dst.Results.load(tmp_path).summary()["seeds"].tolist() == [2]
    dst.save_corpus(dst.Corpus(small_corpus.splits | {"test": small_corpus["test"][:2]}), path)
    with pytest.warns(dst.DstWarning, match="changed"):
        runs[1].evaluate("test", progress=False)
    assert dst.Results.load(tmp_path).summary()["seeds"].tolist() == [1, 1]


class EchoSettings(GeneratorRunSettings):
    mood: str | None = None


class Echo(GeneratorKind):
    """A third kind, with a score, a table and a treatment that no other has."""

    name = "echo"
    settings_class = EchoSettings
    first_presets = None
    scores = {"test_echoes": "echoes on test", "dev_bleu": "dev BLEU"}  # noqa: RUF012
    extra_columns = {}  # noqa: RUF012
    tables = {"letters": ["letter", "share"]}  # noqa: RUF012
    model_setting = None
    treatment_settings = ("mood",)

    def variants(self, changes):
        return [changes | {"mood": None}, changes]

    def arms(self, runs):
        return runs["mood"].replace("", "none"), runs["mood"].map(
            lambda mood: "moody" if mood else "baseline"
        )

    def summarise(self, folder, curves, evaluation):
        letters = pd.DataFrame({"letter": ["a", "b"], "share": [0.25, 0.75]})
        return {"test_echoes": -200.0 + len(folder.read()["settings"]["mood"] or "")}, {"letters": letters}


ECHO = Echo()


def test_a_third_kind_of_model_works_in_a_study(small_corpus, tmp_path, monkeypatch):
    monkeypatch.setitem(kinds.KINDS, "echo", f"{__name__}:ECHO")
    tiny = {"layers": 1, "width": 32, "max_length": 16, "max_reply_length": 4, "epochs": 1, "epoch_steps": 1}
    study = dst.Study(model="echo", corpus=small_corpus, mood="glad", **tiny)
    results = study.run(tmp_path, progress=False)
    assert results.compare()[["task", "scheme", "difference"]].to_numpy().tolist() == [["glad", "moody", 4]]
    assert results.letters["letter"].tolist() == ["a", "b"] * 2 and "echoes on test" in repr(results)

    class Improved(EchoSettings):
        weight_decay: float = 0.05

    monkeypatch.setattr(Echo, "settings_class", Improved)
    assert set(study.plan(tmp_path)["status"]) == {"finished"}
