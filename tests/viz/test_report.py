"""A report or error browser shows only current predictions, and a report serves any kind of model."""

import base64
import errno
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import dst_nb as dst
from dst_nb.core.files import write_record
from dst_nb.core.run_folder import StaleEvaluation
from dst_nb.studies.store import columns_of
from dst_nb.training import kinds
from dst_nb.training.settings import TrainingSettings

NEW_WORDS = "Words that the first test split lacks"


def page_of(folder):
    return dst.report(folder).read_text(encoding="utf-8")


def headings(page):
    return re.findall(r"<h2>(.*?)</h2>", page)


def browsed(run, **options):
    return dst.explore_errors(run, **options).children[-1].value


@pytest.fixture
def source(small_corpus, tmp_path):
    dst.save_corpus(small_corpus, tmp_path / "mine.jsonl")
    return tmp_path / "mine.jsonl"


@pytest.fixture
def run(source, brief, tmp_path):
    run = dst.train(source, out=tmp_path / "run", **brief | {"epochs": 1})
    run.evaluate("test", progress=False)
    return run


@pytest.fixture
def resumed(source, brief, tmp_path, cut_off):
    """A run that was evaluated after its first epoch, and then trained to its end."""
    with cut_off():
        dst.train(source, out=tmp_path / "run", **brief)
    for split in ("dev", "test"):
        with pytest.warns(dst.DstWarning):
            dst.Run(tmp_path / "run").evaluate(split, progress=False)
    run = dst.train(source, out=tmp_path / "run", **brief)
    assert run.result["best_epoch"] == 2
    return run


def test_stale_predictions_are_left_out_until_the_run_is_evaluated_again(resumed):
    with pytest.raises(StaleEvaluation):
        browsed(resumed)
    with pytest.warns(dst.DstWarning) as caught:
        page = page_of(resumed)
    assert any("run (dev)" in str(warning.message) for warning in caught)
    assert "run (dev), run (test)" in page
    assert "Mistakes" not in headings(page) and "By slot" not in page and "test JGA" not in page

    resumed.evaluate("dev", progress=False)
    with pytest.warns(dst.DstWarning) as caught:
        page = page_of(resumed)
    assert len(caught) == 1 and "run (test)" in page and "run (dev)" not in page
    assert "Dev scores" in page and "Test scores" not in page

    scores = resumed.evaluate("test", progress=False)
    page = page_of(resumed)
    assert "stale" not in page and "Mistakes" in headings(page) and f"{scores.turns} turns" in page


def test_cut_predictions_are_an_error(run):
    predictions = run.path / "predictions" / "test.jsonl"
    lines = predictions.read_bytes().splitlines(keepends=True)
    first = json.loads(lines[0])["dialogue_id"]
    predictions.write_bytes(b"".join(line for line in lines if json.loads(line)["dialogue_id"] == first))
    for show in (page_of, browsed):
        with pytest.raises(dst.DstError, match="cut short"):
            show(run)
    assert not (run.path / "report.html").exists()


def test_changed_test_rows_show_only_beside_their_own_predictions(run, source, small_corpus):
    changed = [
        replace(each, turns=[replace(turn, user=NEW_WORDS) for turn in each.turns])
        for each in small_corpus["test"]
    ]
    assert small_corpus["test"][0].turns[0].user in browsed(run).replace("&#39;", "'")
    dst.save_corpus(dst.Corpus(small_corpus.splits | {"test": changed}), source)
    with pytest.warns(dst.DstWarning) as caught:
        assert NEW_WORDS not in browsed(run)
    assert any("evaluated" in str(warning.message) for warning in caught)

    dst.save_corpus(dst.Corpus(small_corpus.splits | {"test": changed[:2]}), source)
    with pytest.warns(dst.DstWarning):
        scores = run.evaluate("test", progress=False)
        page = page_of(run)
        assert NEW_WORDS in browsed(run)
    assert scores.turns == sum(len(each.turns) for each in changed[:2])
    assert f"Test scores ({scores.turns} turns" in page and NEW_WORDS in page
    assert page.count("<details") == 2


def test_a_read_only_folder_is_an_error_that_names_it(run, monkeypatch):
    """Permissions do not bind root, so the refusal is a mock."""
    open_file = Path.open

    def refuse(path, mode="r", *arguments, **options):
        if path.is_relative_to(run.path) and mode not in ("r", "rb"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return open_file(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(dst.DstError, match=r"report\.html.*Permission denied"):
        dst.report(run)


class ReaderSettings(TrainingSettings):
    trick: str | None = None


class Reader(kinds.ModelKind):
    """A kind with a metric of its own, and no table but `runs` and `curves`."""

    name = "reader"
    settings_class = ReaderSettings
    scores = {"test_surprise": "test surprise", "dev_surprise": "dev surprise"}  # noqa: RUF012
    curves = ("loss", "dev_surprise")
    treatment_settings = ("trick",)
    build = load = evaluate = None

    def arms(self, runs):
        return runs["trick"].replace("", "none"), runs["trick"].map({"": "baseline", "skim": "tricked"})


READER = Reader()


def test_a_third_kind_of_model_gets_scores_differences_and_curves(tmp_path, monkeypatch):
    monkeypatch.setitem(kinds.KINDS, "reader", f"{__name__}:READER")
    usual = READER.defaults | {"corpus": "demo", "preset": "default", "data": "a-b", "best_epoch": 2}
    runs = pd.DataFrame(
        usual | {"run": f"{trick}{seed}", "trick": trick, "seed": seed, "test_surprise": 300 + gain * seed}
        for trick, gain in ((None, 1), ("skim", 5))
        for seed in range(3)
    )
    curves = pd.DataFrame(
        {"run": name, "phase": "reader", "epoch": epoch, "loss": 2 / epoch, "dev_surprise": 700 / epoch}
        for name in runs["run"]
        for epoch in (1, 2)
    )
    for name, table in (("runs", runs), ("curves", curves)):
        table.reindex(columns=columns_of(READER)[name]).to_csv(tmp_path / f"{name}.csv", index=False)
    write_record(tmp_path / "study.json", {"model": "reader", "title": "", "failures": {}, "planned": []})
    # Its predictions are not states, so the report must not try to read them as such.
    (tmp_path / "runs" / "skim0" / "predictions").mkdir(parents=True)
    for file in ("run.json", "predictions/test.jsonl"):
        shutil.copy(tmp_path / "study.json", tmp_path / "runs" / "skim0" / file)

    page = page_of(tmp_path)
    assert headings(page) == ["Scores", "Training", "Sources"]
    assert "305.0 ± 5.0" in page and "+4.0" in page and "test_surprise" in page
    differences, scores, training = (
        base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]+)"', page)
    )
    assert "difference in test surprise" in differences and "test surprise:" in scores
    assert "reader loss" in training and "dev surprise" in training
    assert not re.search("JGA|BLEU|strict|tracker", page + differences + scores + training)


def test_a_run_on_a_corpus_in_memory_is_browsed_with_its_text(small_corpus, brief, tmp_path):
    run = dst.train(small_corpus, out=tmp_path, **brief | {"epochs": 1})
    run.evaluate("test", progress=False)
    assert small_corpus["test"][0].turns[0].user in browsed(run).replace("&#39;", "'")
