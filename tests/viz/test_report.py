"""A report or error browser shows only current predictions, and a report serves any kind of model."""

import base64
import errno
import html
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


def pictures(page):
    return [base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]+)"', page)]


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
    assert "Mistakes" not in headings(page) and "Dev scores" not in page and "test JGA" not in page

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
    assert f"of {scores.turns} turns" in page and NEW_WORDS in page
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
    differences, scores, training = pictures(page)
    assert "difference in test surprise" in differences and "test surprise:" in scores
    assert "reader loss" in training and "dev surprise" in training
    assert not re.search("JGA|BLEU|strict|tracker", page + differences + scores + training)


@pytest.mark.parametrize(
    ("sample", "words"),
    [({"train_dialogues": 5}, "5 dialogues"), ({"train_share": 0.5}, "50% of the dialogues")],
)
def test_a_runs_report_says_that_it_trained_on_a_sample(source, brief, tmp_path, sample, words):
    run = dst.train(source, out=tmp_path / "run", **brief | {"epochs": 1} | sample)
    assert f"This run trained on a sample of the training split: {words}." in page_of(run)


def test_no_private_value_is_anywhere_in_a_report_and_other_values_are_named(brief, tmp_path):
    def dialogue(guest, dish):
        state = {"guest": guest, "dish": dish}
        turns = [
            dst.Turn("Who is it for?", f"{guest}, and {dish} please", state),
            dst.Turn(f"Thank you, {guest.split()[0].upper()}.", "Bye", state),
        ]
        return dst.Dialogue(dish, turns)

    guests = ["Wenna Trevik", "Oriel Baskoff", "Jorun Maddick", "Ilvane Pruitt", "Casimir Dovetree"]
    dishes = ["soup", "salad", "risotto", "goulash", "dumplings"]
    made = list(map(dialogue, guests, dishes))
    corpus = dst.Corpus({"train": made[:2], "dev": made[2:3], "test": made[3:]})
    dst.save_corpus(corpus, tmp_path / "orders.jsonl")
    (tmp_path / "slots.toml").write_text("[slots.guest]\nprivate = true\n[slots.dish]\n")
    run = dst.train(tmp_path / "orders.jsonl", schema=tmp_path / "slots.toml", out=tmp_path / "run", **brief)
    run.evaluate("test", progress=False)

    page = dst.report(run, export=tmp_path / "paper").read_text(encoding="utf-8")
    drawn = "".join(pictures(page))
    tables = [file.read_text(encoding="utf-8") for file in (tmp_path / "paper").glob("*.csv")]
    everything = " ".join([re.sub('base64,[^"]+', "", page), drawn, browsed(run), *tables]).lower()
    assert not [word for word in " ".join(guests).lower().split() if word in everything]
    assert "please" in page and "(private)" in page and "sample of" not in page
    assert "dish: goulash" in drawn and "dish no." not in drawn


def test_a_generators_report_answers_for_the_regimes_too_and_names_its_test_sample(tmp_path):
    study = shutil.copytree(Path(__file__).parents[2] / "nbs" / "studies" / "generator", tmp_path / "study")
    runs = pd.read_csv(study / "runs.csv", dtype=str)
    runs.assign(test_dialogues=200).to_csv(study / "runs.csv", index=False)
    page = page_of(study)
    answer = page.partition('<div class="answer">')[2].partition("</div>")[0]
    assert "<b>Within a regime: " in answer and "against SNG alone: regime=SNG+MUL raises" in answer
    assert "a sample of at most 200 dialogues" in page and "runs scored no higher than one constant" in page
    assert "Training" not in headings(page)  # its runs have one epoch


AWKWARD = "=1+1 <script>x</script> $x_{ $ caf\u00e9 \U0001f37f \u5317\u4eac"


@pytest.fixture(scope="module")
def awkward(tmp_path_factory, tiny_encoder):
    """A study whose every name and word is awkward, with one rival in two setups."""

    def dialogue(name, value):
        turn = dst.Turn(AWKWARD, f"{AWKWARD} {name} {value}", {AWKWARD: value, "area": "north"})
        return dst.Dialogue(f"{AWKWARD} {name}", [turn, replace(turn, user="Thanks")])

    known = [dialogue(number, "old") for number in range(7)]
    corpus = dst.Corpus({"train": known[:4], "dev": known[4:6], "test": [known[6], dialogue("new", AWKWARD)]})
    folder = tmp_path_factory.mktemp("awkward")
    dst.save_corpus(corpus, folder / "$a$.jsonl")
    settings = {"encoder": tiny_encoder, "epochs": 1, "min_epoch_steps": 0, "aux_rows": 8, "mtl_epochs": 1}
    settings |= {"aux": "demo-class", "scheme": "mtl", "train_dialogues": [2, 3]}
    dst.Study(title=AWKWARD, corpus=folder / "$a$.jsonl", **settings).run(folder / "study", progress=False)
    return folder / "study"


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_studys_report_is_self_contained_and_keeps_text_as_text(awkward, tmp_path):
    page = dst.report(awkward, export=tmp_path).read_text(encoding="utf-8")
    assert page.count("<script>") == 1 and html.escape(AWKWARD) in page and "First wrong turn" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert len(pictures(page)) == len(list(tmp_path.glob("*.pdf")))
    assert sum(html.escape(AWKWARD) in picture for picture in pictures(page)) >= 6
    assert {path.suffix for path in tmp_path.glob("scores-by-condition.*")} == {".md", ".tex", ".csv"}
    assert "All 4 runs trained on a sample of the training split: 2 dialogues or 3 dialogues." in page
    assert "Pooled comparisons" in headings(page)
    assert {path.suffix for path in tmp_path.glob("*pooled*")} == {".md", ".tex", ".csv", ".pdf"}


def test_the_error_browser_keeps_text_as_text(awkward):
    first, second = sorted(awkward.glob("runs/*"))[:2]
    filters, slider, page = dst.explore_errors(first, second).children
    filters.children[2].value = True
    assert slider.children[0].max == 1 and first.name in page.value and second.name in page.value
    assert html.escape(f"{AWKWARD} new") in page.value and "<script>" not in page.value
    assert "unseen value" in page.value and "carried on" in page.value


def test_a_folder_of_runs_has_a_report_too(awkward, tmp_path):
    for name in dst.Results.load(awkward).runs.query("train_dialogues == 2")["run"]:
        shutil.copytree(awkward / "runs" / name, tmp_path / name)
    shutil.rmtree(tmp_path / name / "predictions")
    page = page_of(tmp_path)
    assert "not yet scored on test: 1" in page and "Pooled comparisons" not in headings(page)
    with pytest.raises(dst.DstError, match="holds no study"):
        dst.report(tmp_path / name / "model")


def test_a_runs_report_checks_its_tracker_once_for_each_model(run, monkeypatch):
    def section():
        return page_of(run.path).partition("<h2>Moves</h2>")[2].partition("<h2")[0]

    first = section()
    assert "correct_later" in first

    def cannot_load(folder):
        raise dst.DstError("Its weights are missing.")

    monkeypatch.setattr("dst_nb.viz.report.check", cannot_load)
    assert section() == first
    (run.path / "model" / "tracker.json").touch()
    assert "Its weights are missing." in section()
