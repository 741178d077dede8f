"""Tables in memory, and the cells of workbooks. `test_corpora` has tables as files."""

import pandas as pd
import pytest
from datasets import Dataset, load_from_disk

import dst_nb as dst
from dst_nb.core.dialogues import Origin, Span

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


def test_a_frame_keeps_empty_states_apart_from_missing_ones():
    states = {"full": {"pet": "cat"}, "empty": {}, "unlabelled": None}
    corpus = dst.Corpus(
        {"train": [dst.Dialogue(name, [dst.Turn("", "A cat", state)]) for name, state in states.items()]}
    )
    assert dst.load_corpus(corpus.to_frame()).splits == corpus.splits


@pytest.mark.parametrize("line_break", ["_x000D_\n", "\r\n", "\n"])
def test_a_line_break_in_a_cell_is_one_newline(tmp_path, line_break):
    frame = pd.DataFrame({"dialogue_id": ["d"], "user": [f"Hello,{line_break}a cat"], "pet": ["cat_x000D_"]})
    frame.to_excel(tmp_path / "calls.xlsx", index=False)
    frame.to_csv(tmp_path / "calls.csv", index=False)
    for source in (frame, tmp_path / "calls.xlsx", tmp_path / "calls.csv"):
        assert dst.load_corpus(source)["train"][0].turns == (dst.Turn("", "Hello,\na cat", {"pet": "cat"}),)
