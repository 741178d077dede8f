"""Schema-Guided and unified layouts, data in memory, and the user's own tasks."""

import json
import shutil
import warnings

import pandas as pd
import pytest
from datasets import Dataset, load_from_disk

import dst_nb as dst
from dst_nb.core.dialogues import Origin, Span
from dst_nb.core.text import normalise_state
from dst_nb.data.reading import MULTIWOZ_SLOTS
from dst_nb.data.tasks import load_task
from dst_nb.metrics.predictions import Prediction


def quietly(source):
    with warnings.catch_warnings(action="ignore", category=dst.DstWarning):
        return dst.load_corpus(source)


def test_multiwoz_22(real_data, tmp_path):
    sample = real_data / "layouts" / "multiwoz22"
    corpus = quietly(sample)
    first = corpus["train"][0]
    assert len(corpus["train"]) == 5 and first.id == "PMUL4398" and set(corpus.slots) <= MULTIWOZ_SLOTS
    assert first.turns[0].state == {"restaurant-area": "centre", "restaurant-pricerange": "expensive"}
    assert (first.turns[0].informed, first.turns[1].informed) == ({}, {"restaurant-food": "African"})
    assert quietly(sample / "dialogues_001.json").splits == corpus.splits
    for split in ("dev", "test"):
        (tmp_path / split).mkdir()
        shutil.copy(sample / "dialogues_001.json", tmp_path / split)
    shutil.copy(sample / "dialog_acts.json", tmp_path)
    assert quietly(tmp_path).splits == dict.fromkeys(["dev", "test"], corpus["train"])


def test_every_value_that_the_corpus_accepts_is_right(tmp_path):
    frame = {"service": "Films_1", "state": {"slot_values": {"time": ["18:00", "six pm"]}}}
    record = {
        "dialogue_id": "1_0",
        "turns": [{"speaker": "USER", "utterance": "At six pm", "frames": [frame]}],
    }
    (tmp_path / "test").mkdir()
    (tmp_path / "test" / "dialogues_001.json").write_text(json.dumps([record]))
    (tmp_path / "test" / "schema.json").write_text("[]")
    corpus = quietly(tmp_path)
    assert corpus["test"][0].turns[0].state == {"Films_1-time": "six pm"}
    scores = [
        dst.score([Prediction("1_0", 0, {"Films_1-time": time})], corpus).jga
        for time in ("six pm", "18:00", "6")
    ]
    assert scores == [100, 100, 0]


def test_convlabs_woz_has_the_official_files_sizes_and_states(real_data, real_corpus):
    corpus, official = quietly(real_data / "layouts" / "convlab_woz.zip"), real_corpus("woz2")
    assert corpus.sizes() == official.sizes()

    def values(dialogues):
        return [sorted(normalise_state(turn.state).values()) for each in dialogues for turn in each.turns]

    same = [one == other for one, other in zip(values(corpus["test"]), values(official["test"]), strict=True)]
    assert sum(same) > 0.95 * len(same)


def test_convlabs_multiwoz_has_the_native_ids_slots_and_states(real_data):
    unified = quietly(real_data / "layouts" / "convlab_multiwoz21.json")
    native = quietly(real_data / "layouts" / "multiwoz21")["train"][0]
    same = next(dialogue for dialogue in unified["train"] if dialogue.id == native.id)
    assert len(unified["train"]) == 10 and set(unified.slots) <= MULTIWOZ_SLOTS
    assert [turn.state for turn in same.turns] == [turn.state for turn in native.turns]
    assert any(turn.informed for turn in same.turns)


AWKWARD = ["007", "NA", "10:30", "2.50", "=1+1", "<script>", "$x_{", "caf\u00e9 \U0001f37f \u5317\u4eac"]


def test_a_frame_keeps_text_and_is_what_its_file_would_be(tmp_path):
    turns = [dst.Turn(text, text, {"code": text}) for text in AWKWARD]
    corpus = dst.Corpus(
        {
            "train": [dst.Dialogue("007", [dst.Turn(user="Hi", state={}), *turns])],
            "test": [dst.Dialogue("NA", turns)],
        }
    )
    frame = corpus.to_frame()
    frame.to_csv(tmp_path / "mine.csv", index=False)
    by_split = {split: rows.drop(columns="split") for split, rows in frame.groupby("split")}
    sources = [
        frame,
        frame[::-1].set_index("dialogue_id"),
        by_split,
        Dataset.from_pandas(frame),
        tmp_path / "mine.csv",
    ]
    assert all(dst.load_corpus(source).splits == corpus.splits for source in sources)


def test_a_frame_with_numbers_or_a_column_of_states():
    frame = pd.DataFrame({"Dialogue ID": 1, "User": ["Hi", "Two"], "seats": [None, 2]})
    with pytest.warns(dst.DstWarning, match="not text.*seats"):
        numbers = dst.load_corpus(frame)
    states = dst.load_corpus(frame.drop(columns="seats").assign(state=[{}, {"seats": "2"}]))
    assert numbers.splits == states.splits and [turn.state for turn in states["train"][0].turns] == [
        {},
        {"seats": "2"},
    ]


def test_a_frame_names_what_it_leaves_out(demo):
    with pytest.warns(dst.DstWarning, match="closing, informed") as caught:
        demo.to_frame()
    assert caught[0].filename == __file__


def test_data_sets_hold_everything(small_corpus, tmp_path):
    extras = {
        "spans": (Span("time", "user", 0, 5),),
        "accepted": {"time": ("6 pm",)},
        "source": {"user": Origin("d", 3)},
    }
    odd = dst.Dialogue(
        "odd", [dst.Turn(user="unlabelled"), dst.Turn("When?", "18:00", {"time": "18:00"}, {}, **extras)]
    )
    corpus = dst.Corpus(small_corpus.splits | {"test": [odd]})
    corpus.to_datasets().save_to_disk(tmp_path)
    assert dst.load_corpus(load_from_disk(tmp_path)).splits == corpus.splits
    assert dst.load_corpus(corpus.to_datasets()["dev"].to_pandas())["train"] == corpus["dev"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (pd.DataFrame({"text": ["Hi"]}), "needs the columns dialogue_id and user"),
        (pd.DataFrame({"dialogue_id": [None], "user": ["Hi"]}), "row 0: dialogue_id is empty"),
        (pd.DataFrame({"dialogue_id": ["d"], "user": ["Hi"], "area": [["north"]]}), "holds a list"),
        (pd.DataFrame({"dialogue_id": [], "user": []}), "holds no dialogues"),
        ({"holdout": pd.DataFrame()}, "must be train, dev or test"),
        (42, "Cannot read dialogues from"),
    ],
)
def test_bad_data_in_memory(source, cause):
    with pytest.raises(dst.DstError, match=cause):
        dst.load_corpus(source)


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
            "answers": {"text": [a] * bool(a), "answer_start": [context.find(a)] * bool(a)},
        }
        for q, a in asked
    ]
    (tmp_path / "b.jsonl").write_text("\n".join(map(json.dumps, hub)))
    qas = [
        {"question": q, "answers": [{"text": a, "answer_start": context.find(a)}] * bool(a)} for q, a in asked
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
            "line 2: the answer 'there' is not in the context",
        ),
        ("text,label\nCaf\u00e9,good\n", "`aux_encoding` option"),
    ],
)
def test_bad_task_files(tmp_path, text, cause):
    (tmp_path / "task.csv").write_text(text, encoding="cp1252")
    with pytest.raises(dst.DstError, match=cause):
        load_task(str(tmp_path / "task.csv"))


def test_describe_reports_what_would_spoil_a_score(tmp_path):
    rows = [
        "d1,train,Anywhere,Don't care,",
        "d2,train,North,north,",
        "d1,test,Thai,,thai",
        "d3,test,NORTH,north,",
    ]
    (tmp_path / "mine.csv").write_text("\n".join(["dialogue_id,split,user,area,food", *rows]))
    description = dst.describe(tmp_path / "mine.csv")
    found = description.to_dict()
    assert (found["duplicate_ids"], found["shared_dialogues"]) == (["d1"], {"train and test": ["d3"]})
    assert found["unseen_slots"] == {"test": ["food"]}
    assert found["normalised"] == [
        {"slot": "area", "value": "Don't care", "normalised": "dontcare", "turns": 1}
    ]
    assert "no dev split" in repr(description)


def test_a_labels_spellings_are_one_class_and_a_stray_column_is_named(tmp_path):
    (tmp_path / "task.csv").write_text("text,label,remarks\nFine,good,\nNice,GOOD.,seen\nDull,bad,\n")
    with pytest.warns(dst.DstWarning, match="pairs of texts: text and remarks"):
        assert load_task(str(tmp_path / "task.csv")).classes == 2


def test_a_table_of_changes_in_place_of_states_gets_a_warning(tmp_path):
    rows = "".join(f"d{number},Dune,Dune,\nd{number},At 8,,8\n" for number in range(6))
    (tmp_path / "mine.csv").write_text(f"dialogue_id,user,film,time\n{rows}")
    with pytest.warns(dst.DstWarning, match="must repeat the whole state"):
        dst.load_corpus(tmp_path / "mine.csv")
