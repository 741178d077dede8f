"""Each companion notebook opens with its answer, and works when its path is changed to a user's own."""

import json
import re
import shutil
from itertools import pairwise
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import dst_nb as dst
from dst_nb.viz.style import Figure

ANALYSIS = Path(__file__).parents[2] / "nbs" / "analysis"
pytestmark = pytest.mark.filterwarnings("ignore::dst_nb.DstWarning")


def code_cells(name):
    (path,) = ANALYSIS.glob(f"*{name}.ipynb")
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


@pytest.fixture
def run_with(tmp_path, monkeypatch):
    """Runs a notebook with another path, where no shipped table can be found. Gives the text of each cell."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(Figure, "_repr_png_")  # drawing is most of the time, and the notebooks store theirs
    shell = InteractiveShell.instance()

    def run(name, path=None):
        first, *others = (cell.source for cell in code_cells(name))
        if path:
            first, count = re.subn(r"(?m)^path = .*", lambda _: f"path = {str(path)!r}", first)
            assert count == 1
        texts = []
        for source in (first, *others):
            with capture_output() as shown:
                outcome = shell.run_cell(source)
            outcome.raise_error()
            assert "Traceback" not in shown.stdout  # widgets print their errors
            data = [
                each.data.get("text/markdown") or each.data.get("text/plain", "") for each in shown.outputs
            ]
            texts.append(
                "\n".join([shown.stdout, *data, str(getattr(outcome.result, "_repr_markdown_", str)())])
            )
        return texts

    yield run
    InteractiveShell.clear_instance()


@pytest.fixture(scope="module")
def own(tmp_path_factory, demo):
    path = tmp_path_factory.mktemp("own") / "calls.jsonl"
    dst.save_corpus(dst.Corpus({"train": demo["train"][:40], "test": demo["test"][:10]}), path)
    return path


@pytest.fixture(scope="module")
def study(own, tiny_encoder):
    def run(name, **grid):
        model = {"width": 32, "layers": 1} if grid.get("model") else {"encoder": tiny_encoder}
        dst.Study(corpus=own, epochs=1, epoch_steps=2, **model, **grid).run(own.parent / name, progress=False)
        return own.parent / name

    return run


@pytest.mark.parametrize("name", sorted(path.stem for path in ANALYSIS.glob("*.ipynb")))
def test_it_is_stored_with_its_answer_first_and_needs_no_trust_or_kernel(name):
    cells = code_cells(name)
    answer = [
        output.data.get("text/markdown") or output.data["text/html"]
        for output in cells[0].outputs
        if "data" in output
    ]
    assert re.search(r"\*\*|<b>", "".join(answer)) and re.search("[0-9]", "".join(answer))
    stored = json.dumps([output.get("data") for cell in cells for output in cell.outputs])
    assert "widget-view" not in stored and "<style>" not in stored
    for cell, following in pairwise(cells):
        if re.search(r"dst\.explore_|widgets\.interact", cell.source):
            assert following.outputs


@pytest.mark.parametrize(
    "name", ["out_of_task", "unseen_values", "training_curves", "few_dialogues", "learning_curves"]
)
@pytest.mark.parametrize("is_study", [True, False])
def test_on_a_study_of_trackers_or_one_run(run_with, study, name, is_study):
    folder = study("tasks", aux="demo-class", scheme="mtl", aux_rows=8, train_dialogues=[10, 20])
    if not is_study:
        folder = next(folder.glob("runs/*baseline*"))
    texts = run_with(name, folder)
    assert re.search("[0-9]", texts[0]) and "sim-m" not in texts[0]
    assert "Figure" in "".join(texts)


@pytest.mark.parametrize("name", ["unseen_values", "few_dialogues"])
def test_on_a_run_with_no_test_scores(run_with, study, tmp_path, name):
    shutil.copytree(next(study("tasks", train_dialogues=10).glob("runs/*baseline*")), tmp_path / "run")
    shutil.rmtree(tmp_path / "run" / "predictions")
    texts = run_with(name, "run")
    assert "No run has been scored on test" in texts[0] and "nan" not in texts[0]


def test_a_studys_note_is_shown_with_its_answer(run_with, study):
    folder = study("noted", note="Only a trial.", train_dialogues=10)
    assert "Only a trial." in run_with("learning_curves", folder)[0]


def made_up_study(folder, source, rows, finished):
    "A study with the `rows`, which are changed rows of a shipped one. Only so many are `finished`."
    shutil.copytree(ANALYSIS.parent / "studies" / source, folder)
    planned = [f"run{number}" for number in range(len(rows))]
    rows = rows.assign(name=planned).sort_values("seed", kind="stable")[:finished]
    for path in folder.glob("*.csv"):
        table = rows if path.stem == "runs" else rows[["run", "name"]].merge(pd.read_csv(path))
        table.assign(run=table["name"]).drop(columns="name").to_csv(path, index=False)
    record = json.loads((folder / "study.json").read_text())
    (folder / "study.json").write_text(json.dumps(record | {"planned": planned, "rows": {}, "grids": {}}))


@pytest.mark.parametrize(("finished", "status"), [(1, "Open"), (11, "Open"), (99, "Held")])
def test_the_claims_follow_the_runs_that_are_finished(run_with, tmp_path, monkeypatch, finished, status):
    shipped, studies = ANALYSIS.parent / "studies", tmp_path / "studies"
    for name in ("paper_terms", "out_of_task", "learning_curves", "generator"):
        shutil.copytree(shipped / name, studies / name)
    (tmp_path / "analysis").mkdir()
    monkeypatch.chdir(tmp_path / "analysis")

    runs = pd.read_csv(shipped / "learning_curves" / "runs.csv").query("sum_loss")
    control = (
        runs.dropna(subset="aux").assign(shuffle_aux_labels=True).eval("test_jga = test_jga - 3 - seed / 9")
    )
    made_up_study(studies / "squad_control", "learning_curves", pd.concat([runs, control]), finished)
    runs = pd.read_csv(shipped / "generator" / "runs.csv").query("regime == 'SNG+MUL' and alpha != 0.00001")
    joint = runs.assign(discriminator="joint").eval("test_bleu_mul = 12 + (alpha > 0) * (1 + seed / 99)")
    made_up_study(studies / "generator_joint", "generator", joint, finished)
    repeat = joint.query("alpha in [0, 0.1]")
    made_up_study(
        studies / "joint_confirmation", "generator", repeat, finished if status == "Held" else finished % 6
    )
    runs = pd.read_csv(shipped / "baselines" / "runs.csv").query("preset == 'few-shot' and corpus == 'sim-m'")
    runs = runs.assign(encoder="FacebookAI/roberta-base")
    made_up_study(
        studies / "paper_baseline", "baselines", runs, finished if status == "Held" else finished % 3
    )

    text = "".join(run_with("alpha_sweep"))
    assert f"{status}: With the joint loss" in text and "Did not hold: With the gradient reversed" in text
    assert f"{status}: On new seeds, the joint loss" in text
    assert f"{status}: That gain is owed to SQuAD" in "".join(run_with("learning_curves"))
    assert f"{status}: Our TripPy reproduces" in "".join(run_with("out_of_task"))


def test_on_a_sweep_with_no_regime(run_with, study):
    folder = study("sweep", model="generator", alpha=[0.01], max_reply_length=4)
    difference = dst.Results.load(folder).compare("test_bleu_mul")["difference"][0]
    assert f"{difference:+.2f}" in run_with("alpha_sweep", folder)[0]


@pytest.mark.parametrize("model", [{}, {"model": "generator", "max_reply_length": 4}])
def test_on_a_study_of_regimes(run_with, study, model):
    folder = study(f"regimes{len(model)}", regime=["SNG", "SNG+RS"], k=1, **model)
    assert "regime=SNG+RS on calls" in run_with("composition", folder)[0]


def test_on_a_corpus_with_no_dev_split(run_with, own):
    unseen = dst.ngram_overlap(own, split="test").set_index(["train", "eval"])["unseen"]
    assert f"{unseen['SNG', 'MUL']:.1f}%" in run_with("overlap", own)[0]
    singles = len(dst.relabel(own).query("split == 'train' and label == 'SNG'"))
    assert f"{3 * singles} dialogues from {singles}," in run_with("synthetic_dialogues", own)[0]


@pytest.mark.parametrize(("predicted", "jga"), [("hotel-area-north", "100.0%"), ("hotel-area-east", "0.0%")])
def test_on_another_trackers_file(run_with, tmp_path, predicted, jga):
    turn = {"turn_belief": ["hotel-area-north"], "pred_bs_ptr": [predicted]}
    (tmp_path / "trade.json").write_text(json.dumps({"MUL1.json": {"0": turn, "1": turn}}))
    assert f" {jga} of 2 turns" in run_with("mistakes", "trade.json")[0]


def test_on_the_mistakes_of_a_run(run_with, study):
    run = next(study("tasks", train_dialogues=10).glob("runs/*baseline*"))
    assert f"{dst.score(run).jga:.1f}%" in run_with("mistakes", run)[0]


def test_on_a_sheet_with_no_split_column(run_with, tmp_path):
    rows = [f"{number},A {pet}.,{pet}" for number, pet in enumerate(["dog", "cat", "hen", "rat", "pig"])]
    (tmp_path / "pets.csv").write_text("\n".join(["dialogue_id,user,pet", *rows]))
    texts = run_with("your_own_data", "pets.csv")
    assert "With 3 labelled dialogues" in "".join(texts) and "pet = dog" in texts[-1]
    assert dst.Tracker.load(next(tmp_path.glob("runs/pets/*/served"))).slots == ["pet"]
