"""Damaged tables are refused with a remedy that works, and tables that were only saved again still open."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.studies import executor

from ..release.stored import stored_copy

TABLES = ("runs", "slots", "values", "domains", "curves")


@pytest.fixture(scope="module")
def finished(tmp_path_factory, small_corpus, tiny_encoder):
    study = dst.Study(
        corpus=small_corpus, encoder=tiny_encoder, epochs=2, epoch_steps=1, seeds=2, keep_weights=False
    )
    out = tmp_path_factory.mktemp("finished")
    return study, out, study.run(out, progress=False)


@pytest.fixture
def out(finished, tmp_path):
    return Path(shutil.copytree(finished[1], tmp_path / "out"))


def edit_lines(path, edit):
    path.write_text("".join(edit(path.read_text().splitlines(keepends=True))))


def with_cell(column, text):
    def edit(lines):
        cells = re.split(r",(?! )", lines[-1].rstrip("\n"))
        cells[lines[0].rstrip("\n").split(",").index(column)] = text
        return [*lines[:-1], ",".join(cells) + "\n"]

    return edit


DAMAGE = {
    "a row cut short": ("runs", lambda lines: [*lines[:-1], lines[-1][:150] + "\n"], "line 3"),
    "a cell too many": ("slots", lambda lines: [*lines[:-1], lines[-1][:-1] + ",1\n"], r"line \d+"),
    "a doubled row": ("values", lambda lines: [*lines, lines[-1]], "repeats"),
    "a lost run": ("runs", lambda lines: lines[:-1], "lacks rows of .*seed1"),
    "a lost epoch": ("curves", lambda lines: lines[:-1], "lacks rows of .*seed1"),
    "a blank score": ("runs", with_cell("test_jga", ""), "line 3.*test_jga"),
    "a score that is no number": ("curves", with_cell("loss", "nan"), "line 5.*loss"),
    "neither true nor false": ("runs", with_cell("value_gate", "Tru"), "line 3.*value_gate"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_and_its_remedy_restores_every_number(finished, out, damage, same_numbers):
    study, _, whole = finished
    table, edit, place = DAMAGE[damage]
    edit_lines(out / f"{table}.csv", edit)
    damaged = (out / f"{table}.csv").read_bytes()
    for ask in (dst.Results.load, study.run):
        with pytest.raises(dst.DstError, match=rf"{table}\.csv is damaged.*{place}"):
            ask(out)
    assert (out / f"{table}.csv").read_bytes() == damaged

    sound, hit = whole.runs["run"]
    for path in out.glob("*.csv"):
        edit_lines(path, lambda lines: [line for line in lines if not line.startswith(hit)])
    shutil.rmtree(out / "runs" / sound)
    result = out / "runs" / hit / "result.json"
    written = result.stat().st_mtime_ns
    assert same_numbers(study.run(out, progress=False), whole)
    assert result.stat().st_mtime_ns == written and not (out / "runs" / sound).exists()


@pytest.mark.parametrize("table", TABLES)
def test_a_missing_table_is_noticed(out, table):
    (out / f"{table}.csv").unlink()
    with pytest.raises(dst.DstError, match=rf"{table}\.csv"):
        dst.Results.load(out)


def test_a_merge_conflict_is_refused_until_its_marks_are_gone(finished, out, same_numbers):
    path = out / "runs.csv"
    edit_lines(
        path, lambda lines: [lines[0], "<<<<<<< HEAD\n", lines[1], "=======\n", lines[2], ">>>>>>> b\n"]
    )
    with pytest.raises(dst.DstError, match=r"runs\.csv is damaged: line 2"):
        dst.Results.load(out)
    edit_lines(path, lambda lines: [line for line in lines if line[0] not in "<=>"])
    assert same_numbers(dst.Results.load(out), finished[2])


def test_tables_that_are_moved_away_come_back_from_the_run_folders(finished, out, same_numbers):
    study, _, whole = finished
    for path in out.glob("*.csv"):
        path.unlink()
    again = study.run(out, progress=False)
    assert same_numbers(again, whole) and again.runs["seconds"].equals(whole.runs["seconds"])


@settings(max_examples=25)
@given(st.sampled_from(TABLES), st.floats(0, 1, exclude_max=True))
def test_a_table_that_is_cut_anywhere_is_refused(finished, table, share):
    path = finished[1] / f"{table}.csv"
    whole = path.read_bytes()
    try:
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(dst.DstError, match=rf"{table}\.csv"):
            dst.Results.load(finished[1])
    finally:
        path.write_bytes(whole)


def test_tables_from_a_spreadsheet_open_and_keep_their_notes(finished, out, same_numbers):
    study, _, whole = finished
    for path in out.glob("*.csv"):
        text = pd.read_csv(path, dtype=str, keep_default_na=False).assign(note="seen")
        text = text.replace({"True": "TRUE", "False": "FALSE", "5e-05": "5.00E-05"})
        saved = text.to_csv(index=False, lineterminator="\r\n").removesuffix("\r\n")
        path.write_bytes(saved.encode("utf-8-sig"))
    opened = dst.Results.load(out)
    assert opened.runs.pop("note").tolist() == ["seen", "seen"]
    assert same_numbers(opened, whole) and set(study.plan(out)["status"]) == {"finished"}

    last = whole.runs["run"][1]
    for path in out.glob("*.csv"):
        edit_lines(path, lambda lines: [line for line in lines if not line.startswith(last)])
    study.run(out, progress=False)
    assert pd.read_csv(out / "runs.csv")["note"].fillna("").tolist() == ["seen", ""]


def test_a_kill_between_two_tables_is_not_damage(finished, out, same_numbers):
    study, _, whole = finished
    last = whole.runs["run"][1]
    edit_lines(out / "runs.csv", lambda lines: lines[:-1])
    record = json.loads((out / "study.json").read_text())
    del record["rows"][last]
    (out / "study.json").write_text(json.dumps(record))
    assert dst.Results.load(out).missing == [last]
    assert same_numbers(study.run(out, progress=False), whole)


def test_a_run_with_an_impossible_score_fails_and_spoils_no_table(finished, out, monkeypatch):
    rows_of_run = executor.rows_of_run

    def with_no_score(*arguments):
        rows = rows_of_run(*arguments)
        return rows | {"runs": rows["runs"].assign(test_jga="")}

    monkeypatch.setattr(executor, "rows_of_run", with_no_score)
    for path in out.glob("*.csv"):
        path.unlink()
    with pytest.warns(dst.DstWarning, match="2 of 2 runs failed"):
        assert finished[0].run(out, progress=False).runs.empty


@pytest.mark.parametrize("name", ["trackers", "generators"])
def test_the_releases_tables_come_back_from_its_run_folders(tmp_path, name, same_numbers):
    with stored_copy(tmp_path):
        out = Path("studies", name)
        released = dst.Results.load(out)
        for path in out.glob("*.csv"):
            path.unlink()
        rebuilt = dst.Study.load(f"{out}.toml").run(out, progress=False)
        if name == "trackers":  # a column that the release did not have
            assert set(rebuilt.runs["dialogues_used"]) == {48}
            released.runs["dialogues_used"] = 48
        assert same_numbers(rebuilt, released)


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


def test_runs_on_two_versions_of_a_file_are_not_pooled(small_corpus, brief, tmp_path):
    for seed in (0, 1):
        corpus = dst.Corpus(small_corpus.splits | {"train": small_corpus["train"][seed:]})
        dst.train(corpus, out=tmp_path / str(seed), seed=seed, **brief)
    assert dst.Results.load(tmp_path).summary("dev_jga")["seeds"].tolist() == [1, 1]


def test_no_private_value_stands_outside_the_predictions(brief, tmp_path):
    def visit(name):
        return dst.Dialogue(
            f"d{names.index(name)}",
            [dst.Turn(user=f"a trim for {name}", state={"job": "trim", "client": name})],
        )

    names = ["Quillfeather", "Oddbjorn", "Zwickau", "Yelverton", "Xanthippe"]
    train, dev, *test = visit(names[0]), visit(names[1]), *map(visit, names[2:])
    corpus = dst.Corpus({"train": [train], "dev": [dev], "test": test})
    names.append("Wrexford")
    schema = {"slots": {"job": {}, "client": {"private": True, "values": names[-1:]}}}
    study = dst.Study(corpus=corpus, schema=schema, encoder=brief["encoder"], epochs=1, epoch_steps=1)
    with pytest.warns(dst.DstWarning, match="`values` of private slots are not used.*client"):
        study.run(tmp_path, progress=False)
    (run,) = (tmp_path / "runs").iterdir()
    dst.Tracker.load(run).export(tmp_path / "served")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    holding = [
        path for path in files if any(name.lower().encode() in path.read_bytes().lower() for name in names)
    ]
    assert [path.parent.name for path in holding] == ["predictions"]

    # The last release stored the examples. Its runs stay finished.
    record = json.loads((run / "run.json").read_text())
    record["settings"]["schema"] = stored = json.dumps(dst.Schema.load(schema).to_dict())
    (run / "run.json").write_text(json.dumps(record | {"format_version": 2}))
    table = pd.read_csv(tmp_path / "runs.csv", dtype=str, keep_default_na=False)
    table.assign(schema=stored).to_csv(tmp_path / "runs.csv", index=False)
    assert study.plan(tmp_path)["status"].tolist() == ["finished"]
    before = (run / "result.json").stat().st_mtime_ns
    for given_schema in (schema, dst.Run(run).settings["schema"]):
        dst.train(corpus, out=run, schema=given_schema, encoder=brief["encoder"], epochs=1, epoch_steps=1)
    assert (run / "result.json").stat().st_mtime_ns == before
