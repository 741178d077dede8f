"""What users stored with release 7a23b06 opens whole, predicts as it did and counts as finished."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

import dst_nb as dst

from .stored import (
    CORPUS,
    FIRST,
    assert_contains,
    assert_has_rows,
    assert_same_predictions,
    contents,
    read_json,
    read_lines,
    stored_copy,
)

# Later code may say that a finished run came from other code.
pytestmark = pytest.mark.filterwarnings("ignore::dst_nb.DstWarning")

STORED = FIRST / "stored"
EXPECTED = FIRST / "expected"
STUDIES = ["trackers", "generators"]


ASKED = read_json(EXPECTED / "asked.json")
ANSWERS = read_json(EXPECTED / "answers.json")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path):
    with stored_copy(tmp_path):
        yield


def released_scores(run, *without):
    record = read_json(STORED / run / "scores" / "test.json")
    about_the_file = ("corpus", "split", "fingerprint", "predictions", "replies", *without)
    return {name: value for name, value in record.items() if name not in about_the_file}


@pytest.mark.parametrize(
    ("name", "opener"), [("tracker", "Run"), ("cut_off", "Run"), ("generator", "GeneratorRun")]
)
def test_a_run_opens_with_its_settings_history_and_result(name, opener):
    run = getattr(dst, opener)(name)
    assert_contains(run.settings, read_json(STORED / name / "run.json")["settings"])
    assert_has_rows(run.history, STORED / name / "history.csv")
    if name == "cut_off":
        assert run.result is None
    else:
        assert_contains(run.result, read_json(STORED / name / "result.json"))
    assert CORPUS in repr(run)


@pytest.mark.parametrize("path", ["tracker", "tracker/model"])
def test_a_tracker_predicts_as_it_did(path):
    shutil.rmtree("encoder")
    tracker = dst.Tracker.load(path)
    dialogues = dst.load_corpus(CORPUS)["test"]
    predictions = [asdict(prediction) for prediction in tracker.track(dialogues)]
    assert_same_predictions(predictions, STORED / "tracker/predictions/test.jsonl")
    chat = tracker.conversation()
    assert [chat.update(turn.user, turn.system) for turn in dialogues[0].turns] == ANSWERS["conversation"]


def test_stored_predictions_score_as_they_did():
    released = released_scores("tracker", "title")
    assert released["jga"] > 0
    assert_contains(dst.score("tracker").to_dict(), released)
    assert_contains(dst.score("tracker/predictions/test.jsonl", CORPUS).to_dict(), released)
    assert list(dst.score("tracker").by("seen").index) == ["seen", "unseen"]


def test_a_tracker_run_recognises_its_corpus_and_evaluates_as_it_did():
    for outputs in ("predictions", "scores"):
        shutil.rmtree(f"tracker/{outputs}")
    scores = dst.Run("tracker").evaluate(progress=False)
    assert_contains(scores.to_dict(), released_scores("tracker"))
    # The file would have the corpus in its name if the run took the split for another one.
    today = read_lines("tracker/predictions/test.jsonl")
    assert_same_predictions(today, STORED / "tracker/predictions/test.jsonl")


@pytest.mark.parametrize("path", ["generator", "generator/model"])
def test_a_generator_replies_as_it_did(path):
    generator = dst.Generator.load(path)
    assert len({each["reply"] for each in ANSWERS["replies"]}) > 1
    for each in ANSWERS["replies"]:
        assert generator.reply(each["history"]) == each["reply"]


def test_a_generator_run_recognises_its_corpus_and_evaluates_as_it_did():
    for outputs in ("replies", "scores"):
        shutil.rmtree(f"generator/{outputs}")
    bleu = dst.GeneratorRun("generator").evaluate(progress=False)
    assert_contains(
        read_lines("generator/replies/test.jsonl"), read_lines(STORED / "generator/replies/test.jsonl")
    )
    assert_contains(bleu.to_dict(), released_scores("generator", "signature"))  # it names sacrebleu's version


@pytest.mark.parametrize(("name", "score"), [("tracker", "jga"), ("generator", "bleu")])
def test_a_run_opens_as_results(name, score):
    runs = dst.Results.load(name).runs
    assert list(runs[f"test_{score}"]) == pytest.approx([released_scores(name)[score]])


@pytest.mark.parametrize(
    "path", ["tracker", "cut_off", "generator", "studies/trackers", "studies/generators"]
)
def test_a_report_is_written_and_nothing_else_changes(path):
    page = dst.report(path).read_text(encoding="utf-8")
    assert CORPUS in page and "<img" in page
    if path == "tracker":
        assert "Leaving Belvora" in page  # a film that it misses, from the section on mistakes
    assert contents(path).items() >= contents(STORED / path).items()


@pytest.mark.parametrize(("name", "trainer"), [("tracker", "train"), ("generator", "train_generator")])
def test_a_finished_run_asked_for_in_the_same_words_stays_as_it_is(name, trainer):
    run = getattr(dst, trainer)(CORPUS, out=name, progress=False, **ASKED[name])
    assert contents(name) == contents(STORED / name)
    assert_contains(run.settings, read_json(STORED / name / "run.json")["settings"])


def test_a_cut_off_run_resumes_as_it_did_in_the_release():
    before = pd.read_csv(STORED / "cut_off/history.csv")
    released = pd.read_csv(EXPECTED / "resumed_history.csv")
    assert released["aux_loss"].count() > before["aux_loss"].count() > 0
    run = dst.train(CORPUS, out="cut_off", progress=False, **ASKED["cut_off"])
    assert run.result is not None
    history = run.history[released.columns]
    pd.testing.assert_frame_equal(history.head(len(before)), before, rtol=1e-12, atol=0)
    pd.testing.assert_frame_equal(history, released, rtol=1e-3, atol=1e-5)
    run.evaluate("test", progress=False)
    today = read_lines("cut_off/predictions/test.jsonl")
    assert_same_predictions(today, EXPECTED / "resumed_predictions.jsonl", tolerance=5e-3)


def assert_has_the_released_rows(results, name):
    tables = sorted((STORED / "studies" / name).glob("*.csv"))
    assert len(tables) >= 3
    for path in tables:
        assert_has_rows(getattr(results, path.stem), path)


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_opens_with_its_tables_and_statistics(name):
    results = dst.Results.load(f"studies/{name}")
    assert (len(results.runs), results.missing, results.failures) == (4, [], {})
    assert_has_the_released_rows(results, name)
    released = ANSWERS["studies"][name]
    for kind in ("summary", "compare"):
        table = getattr(results, kind)(released["metric"])
        assert_contains(json.loads(table.to_json(orient="records")), released[kind])


def test_a_run_without_its_weights_is_still_scored():
    for row in dst.Results.load("studies/trackers").runs.itertuples():
        assert dst.score(f"studies/trackers/runs/{row.run}").sa == pytest.approx(row.sa)


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize("run_folders", ["kept", "deleted"])
def test_a_finished_study_asked_for_in_the_same_words_stays_as_it_is(name, run_folders):
    folder = Path("studies", name)
    if run_folders == "deleted":
        shutil.rmtree(folder / "runs")
    before = contents(folder)
    study = dst.Study.load(f"studies/{name}.toml")
    plan = study.plan(folder)
    assert list(plan["status"]) == ["finished"] * 4
    assert set(plan["run"]) == set(read_json(folder / "study.json")["planned"])
    study.run(folder, progress=False)
    assert_contains(read_json(folder / "study.json"), read_json(STORED / folder / "study.json"))
    changed = {file for file, _ in contents(folder).items() ^ before.items()}
    assert changed <= {Path("study.json")}


@pytest.mark.parametrize(("name", "opener"), [("trackers", "Run"), ("generators", "GeneratorRun")])
def test_a_seed_added_to_a_study_gets_the_recorded_settings(name, opener):
    folder = Path("studies", name)
    shutil.rmtree(folder / "runs")  # the tables alone must be enough
    file = folder.with_suffix(".toml")
    file.write_text(file.read_text(encoding="utf-8").replace("seeds = 2", "seeds = 3"), encoding="utf-8")
    study = dst.Study.load(file)
    assert list(study.plan(folder)["status"]) == ["finished"] * 4 + ["to run"] * 2
    results = study.run(folder, progress=False)
    assert (len(results.runs), results.missing, results.failures) == (6, [], {})
    assert_has_the_released_rows(results, name)
    assert list(results.summary()["seeds"]) == [3, 3]

    added = results.runs.loc[results.runs["seed"] == 2, "run"]
    first_seed = sorted((STORED / folder / "runs").glob("*_seed0_*"))
    for new, old in zip(sorted(added), first_seed, strict=True):
        recorded = read_json(old / "run.json")["settings"]
        assert_contains(getattr(dst, opener)(folder / "runs" / new).settings, recorded | {"seed": 2})
