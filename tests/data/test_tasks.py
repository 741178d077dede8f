import json

import datasets
import pytest

import dst_nb as dst
from dst_nb.data.tasks import Classification, Question, load_task


@pytest.mark.parametrize(
    ("name", "train", "dev", "classes"),
    [
        ("cola", 8551, 1043, 2),
        ("sst2", 67349, 872, 2),
        ("mrpc", 3668, 408, 2),
        ("rte", 2490, 277, 2),
        ("wnli", 635, 71, 2),
        ("mnli", 8999, 1000, 3),
        ("qqp", 8999, 1000, 2),
        ("qnli", 8999, 1000, 2),
        ("squad", 4719, 6078, 0),
    ],
)
def test_real_row_counts(real_data, name, train, dev, classes):
    task = load_task(name)
    assert (len(task.train), len(task.dev), task.classes) == (train, dev, classes)
    assert not classes or {row.label for row in task.train} == set(range(classes))


def test_glue_columns_are_found_by_name_and_quotes_are_text(tmp_path, monkeypatch):
    monkeypatch.setenv("DST_NB_DATA", str(tmp_path))
    (folder := tmp_path / "glue" / "MNLI").mkdir(parents=True)
    rows = 'sentence1\tsentence2\tgold_label\n"a\tb\tneutral\nbroken\nc\td"\tentailment\n'
    (folder / "train.tsv").write_text(rows)
    with pytest.raises(dst.DstError, match=r"has no dev_matched\.tsv"), pytest.warns(dst.DstWarning):
        load_task("mnli")
    (folder / "dev_matched.tsv").write_text(
        "sentence1\tsentence2\tlabel5\tgold_label\ne\tf\tx\tcontradiction\n"
    )
    with pytest.warns(dst.DstWarning, match="rows skipped.*: 1"):
        task = load_task("MNLI")
    assert task.train == [Classification(('"a', "b"), 1), Classification(("c", 'd"'), 0)]
    assert task.dev == [Classification(("e", "f"), 2)]
    (folder / "train.tsv").write_text(rows[:-5])
    with pytest.raises(dst.DstError, match="cut short"):
        load_task("mnli")


def test_tasks_from_the_hub(monkeypatch):
    pair = {"premise": ["a"], "hypothesis": ["b"], "label": [2]}
    answers = [{"text": ["Ely"], "answer_start": [3]}, {"text": [], "answer_start": []}]
    questions = {"question": ["Where?", "Who?"], "context": ["In Ely."] * 2, "answers": answers}
    hub = {("nyu-mll/glue", "mnli", split): pair for split in ("train", "validation_matched")}
    hub |= {("rajpurkar/squad_v2", split): questions for split in ("train", "validation")}
    monkeypatch.delenv("DST_NB_DATA", raising=False)
    monkeypatch.setattr(
        datasets, "load_dataset", lambda *name, split, revision: datasets.Dataset.from_dict(hub[*name, split])
    )
    assert load_task("mnli").dev == [Classification(("a", "b"), 2)]
    assert load_task("squad").train == [
        Question("Where?", "In Ely.", ((3, 6),)),
        Question("Who?", "In Ely.", ()),
    ]
    with pytest.raises(dst.DstError, match=r"train\.tsv and dev\.tsv in a folder glue/RTE"):
        load_task("rte")


def test_a_question_file_reads_the_same_in_every_layout(tmp_path):
    context, asked = (
        "Zo\u00eb left it behind the gate.",
        [("Where?", "the gate"), ("Who?", "Zo\u00eb"), ("Why?", "")],
    )
    (tmp_path / "a.csv").write_text(
        "Context,Question,Answer\n" + "".join(f"{context},{q},{a}\n" for q, a in asked), encoding="utf-8"
    )
    hub = [
        {
            "context": context,
            "question": q,
            "answers": {"text": [a] if a else [], "answer_start": [context.find(a)] if a else []},
        }
        for q, a in asked
    ]
    (tmp_path / "b.jsonl").write_text("\n".join(map(json.dumps, hub)))
    qas = [
        {"question": q, "answers": [{"text": a, "answer_start": context.find(a)}] if a else []}
        for q, a in asked
    ]
    (tmp_path / "c.json").write_text(
        json.dumps({"data": [{"paragraphs": [{"context": context, "qas": qas}]}]})
    )
    first, *others = (load_task(str(tmp_path / name)) for name in ("a.csv", "b.jsonl", "c.json"))
    assert {row.answers for row in first.train + first.dev} == {
        ((19, 27),),
        ((0, 3),),
        (),
    } and first.classes == 0
    assert all((task.train, task.dev) == (first.train, first.dev) for task in others)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("text,mood\nFine,good\n", "no header with the columns label"),
        ("text,label\nFine,good\nNice,good\n", "1 different labels"),
        ("text,label\nFine,good\nDull,\n", "line 3: its label or its text is empty"),
        ("a,b,c,label\n1,2,3,good\n", "one or two texts"),
        (
            "context,question,answer\nIt is here.,Where?,there\n",
            "line 2: the answer 'there' to question 'Where.' is not in the context",
        ),
        ("text,label\nCaf\u00e9,good\n", "`aux_encoding` option"),
    ],
)
def test_bad_task_files(tmp_path, text, cause):
    (tmp_path / "task.csv").write_text(text, encoding="cp1252")
    with pytest.raises(dst.DstError, match=cause):
        load_task(str(tmp_path / "task.csv"))


def test_a_labels_spellings_are_one_class_and_a_stray_column_is_named(tmp_path):
    (tmp_path / "task.csv").write_text("text,label,remarks\nFine,good,\nNice,GOOD.,seen\nDull,bad,\n")
    with pytest.warns(dst.DstWarning, match="pairs of texts: text and remarks"):
        assert load_task(str(tmp_path / "task.csv")).classes == 2


def test_a_shuffled_span_task_keeps_its_inputs_and_loses_its_answers():
    task = load_task("demo-span")
    shuffled = task.shuffled()

    def lengths(rows):
        return sorted(len(row.context[slice(*row.answers[0])].split()) if row.answers else 0 for row in rows)

    assert shuffled == task.shuffled() and shuffled.dev == task.dev
    assert [(row.question, row.context) for row in shuffled.train] == [
        (row.question, row.context) for row in task.train
    ]
    assert lengths(shuffled.train) == lengths(task.train)
    kept = sum(new.answers == old.answers != () for new, old in zip(shuffled.train, task.train, strict=True))
    assert kept < 0.05 * len(task.train)


def test_tasks_as_people_export_them(file):
    def rows(task):
        return task.train + task.dev

    assert len(rows(load_task(str(file("a.tsv", 'text\tlabel\n"So\t0\nnice\t1\nit was"\t0\n'))))) == 3
    lines = "text,label\n" + "".join(f"t{label},{label}\n" for label in (0, 1, 2, -1))
    with pytest.warns(dst.DstWarning, match="-1 means unlabelled"):
        assert load_task(str(file("b.csv", lines))).classes == 3
    with pytest.warns(dst.DstWarning, match="-1 is read as a class"):
        assert load_task(str(file("c.csv", lines.replace(",2", ",1")))).classes == 3

    cell = "\"{'text': ['at six'], 'answer_start': [%d]}\""
    text = "id,context,question,answers\n"
    text += f"q1,We open at six.,When?,{cell % 8}\nq2,We shut at six.,When?,{cell % 9}\n"
    with pytest.warns(dst.DstWarning, match=r"1 \(question q2\)"):
        assert {row.answers for row in rows(load_task(str(file("d.csv", text))))} == {((8, 14),)}
