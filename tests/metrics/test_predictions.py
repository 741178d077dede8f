import gzip
import json
import warnings
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.metrics.predictions import (
    Decision,
    Prediction,
    check_predictions_path,
    read_predictions,
    save_predictions,
)

SPAN = {"turn": 0, "speaker": "user", "start": 2, "end": 6, "text": "Café"}
CAFE = {"name": "Café"}
PREDICTIONS = [
    Prediction("a", 0, CAFE, CAFE, {"name": Decision("span", "span", 0.25, SPAN)}, {"name": ("cafe",)}),
    Prediction("a", 1, CAFE, CAFE | {"price": "2.50"}),
    Prediction("b", 0, {}, {}),
]
ENDINGS = [".jsonl", ".ndjson", ".json", ".txt", ""]
NAMES = [case(f"out{ending}{gz}") for ending in ENDINGS for gz in ("", ".gz") for case in (str, str.upper)]


def lines_of(predictions, folder):
    save_predictions(predictions, folder / "lines.jsonl")
    return (folder / "lines.jsonl").read_bytes().splitlines(keepends=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_a_saved_file_is_what_its_name_says_and_reads_back(tmp_path, name):
    for predictions in (PREDICTIONS[:1], PREDICTIONS):
        save_predictions(iter(predictions), tmp_path / name)
        with (gzip.open if name.lower().endswith(".gz") else open)(tmp_path / name, "rb") as file:
            assert [json.loads(line)["turn"] for line in file] == [each.turn for each in predictions]
        assert dst.score(tmp_path / name).predictions == predictions


@pytest.mark.parametrize("name", ["out.csv", "OUT.ZIP", "out.csv.gz", "out.jsonl.bz2", "out.gz.gz"])
def test_a_name_of_another_format_is_refused_and_its_file_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(dst.DstError, match=r"\.jsonl"):
        check_predictions_path(tmp_path / name)
    with pytest.raises(dst.DstError, match=r"\.jsonl"):
        save_predictions(PREDICTIONS, tmp_path / name)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", [*NAMES, "out.csv", "out.zip"])
def test_a_corpus_is_saved_only_under_a_name_that_loads(tmp_path, small_corpus, name):
    try:
        dst.save_corpus(small_corpus, tmp_path / name)
    except dst.DstError:
        assert name.lower() != "out.jsonl" and not list(tmp_path.iterdir())
    else:
        assert dst.load_corpus(tmp_path / name).splits == small_corpus.splits


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["x.json", "x.jsonl.gz", "X.JSON.GZ", "x.gz", "x", "x.csv", "x.zip"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_plain_lines_without_a_count_are_read_under_any_name(tmp_path, name, line_end):
    content = b"".join(lines_of(PREDICTIONS, tmp_path)).replace(b', "turns_in_file": 3', b"")
    assert b"turns_in_file" not in content
    (tmp_path / name).write_bytes(content.replace(b"\n", line_end))
    assert read_predictions(tmp_path / name) == PREDICTIONS


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_one_json_document_is_not_taken_for_lines(tmp_path, indent):
    records = [json.loads(line) for line in lines_of(PREDICTIONS, tmp_path)]
    (tmp_path / "list.json").write_text(json.dumps(records, indent=indent))
    assert read_predictions(tmp_path / "list.json") == PREDICTIONS
    (tmp_path / "theirs.json").write_text(json.dumps({"a": [{"state": {}}, {"state": {}}]}, indent=indent))
    assert read_predictions(tmp_path / "theirs.json") == [Prediction("a", 0, {}), Prediction("a", 1, {})]


@pytest.mark.parametrize("name", ["cut.jsonl", "cut.json", "cut.jsonl.gz"])
def test_no_cut_is_scored_in_silence(tmp_path, name):
    save_predictions(PREDICTIONS, tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    for length in range(len(whole) - 1):  # only the last line's end may go
        (tmp_path / name).write_bytes(whole[:length])
        with warnings.catch_warnings(action="error"), pytest.raises((dst.DstError, dst.DstWarning)):
            dst.score(tmp_path / name)


@pytest.mark.parametrize("name", ["joined.jsonl", "joined.json", "joined.jsonl.gz"])
def test_files_can_be_joined(tmp_path, name):
    content = b""
    for part in (PREDICTIONS[:2], PREDICTIONS[2:]):
        save_predictions(part, tmp_path / name)
        content += (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content)
    with warnings.catch_warnings(action="error"):
        assert dst.score(tmp_path / name).predictions == PREDICTIONS


@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.data())
def test_joined_lines_may_come_in_any_order_and_a_lost_one_is_counted(tmp_path_factory, sizes, data):
    folder = tmp_path_factory.getbasetemp()
    parts = [
        lines_of(
            [replace(PREDICTIONS[1], dialogue_id=f"d{number}", turn=turn) for turn in range(size)], folder
        )
        for number, size in enumerate(sizes)
    ]
    lines = data.draw(st.permutations([line for part in parts for line in part]))
    (folder / "joined.jsonl").write_bytes(b"".join(lines))
    with warnings.catch_warnings(action="error"):
        assert dst.score(folder / "joined.jsonl").turns == sum(sizes)
    lines.remove(data.draw(st.sampled_from(parts))[-1])
    (folder / "joined.jsonl").write_bytes(b"".join(lines))
    with pytest.warns(dst.DstWarning, match=f"{sum(sizes) - 1} of the {sum(sizes)} turns"):
        assert dst.score(folder / "joined.jsonl").turns == sum(sizes) - 1


@pytest.mark.filterwarnings("error")
def test_a_file_survives_a_round_through_pandas(tmp_path):
    save_predictions(PREDICTIONS, tmp_path / "out.jsonl")
    pd.read_json(tmp_path / "out.jsonl", lines=True).to_json(
        tmp_path / "new.json", orient="records", lines=True
    )
    assert read_predictions(tmp_path / "new.json") == PREDICTIONS


GOLD = [{"train-day": "monday"}, {"train-day": "monday", "train-bookpeople": "2"}]
CORPUS = dst.Corpus({"test": [dst.Dialogue("D1", [dst.Turn("", "Hi", state) for state in GOLD])]})


@pytest.fixture
def score(tmp_path):
    def score(content, *corpus, **options):
        (tmp_path / "predictions.json").write_text(json.dumps(content))
        return dst.score(tmp_path / "predictions.json", *corpus, **options)

    return score


def trippy(number, day, people):
    truth = {
        "slot_groundtruth_train-day": "monday",
        "slot_groundtruth_train-book_people": ("none", "2")[number],
    }
    guess = {"slot_prediction_train-day": f"§§ {day}", "slot_prediction_train-book_people": people or "none"}
    return {"guid": ["test", "D1.json", str(number)], **truth, **guess}


def ic_dst(number, day, people):
    state = {"train-day": day, "train-book people": people}
    return {"ID": "D1.json", "turn_id": number, "slot_values": GOLD[number], "pred": state}


def convlab(number, day, people):
    gold = {"train": {"day": "sunday|monday", "book people": ("", "2")[number]}}
    guess = {"train": {"day": day, "book people": people or ""}}
    return {"utt_idx": 2 * number, "state": gold, "predictions": {"state": guess}}


def llm(number, day, people):
    state = {"train-day": [day], "train-people": people and int(people)}
    return {"dialogue_id": "D1", "turn": number, "predicted": state, "gold": GOLD[number]}


@pytest.mark.parametrize("layout", [trippy, ic_dst, convlab, llm])
def test_a_layout_with_its_own_gold(score, layout):
    right = [layout(0, "monday", None), layout(1, "monday", "2")]
    assert score(right).jga == 100
    assert score([right[0], layout(1, "monday", "3")]).jga == 50


def test_convlab_dialogues_are_told_apart_by_their_numbers(score):
    scores = score([convlab(number, "monday", None) for number in (0, 1, 0)])
    assert [(each.dialogue_id, each.turn) for each in scores.predictions] == [("0", 0), ("0", 1), ("1", 0)]


def test_predictions_in_the_layout_of_the_corpus(score):
    turns = [
        {
            "speaker": "USER",
            "utterance": "Hi",
            "frames": [{"service": "train", "state": {"slot_values": values}}],
        }
        for values in ({"day": ["monday"]}, {"day": ["monday"]})
    ]
    assert score([{"dialogue_id": "D1", "turns": turns}], CORPUS).jga == 50


def test_a_short_name_is_lengthened_unless_it_is_the_corpuss_own(score):
    predictions = {
        "D1": [{"state": {"train": {"day": "monday"}}}, {"state": {"train": {"day": "monday", "people": 2}}}]
    }
    own = dst.Dialogue(
        "D1", [dst.Turn("", "Hi", state) for state in (GOLD[0], GOLD[0] | {"train-people": "2"})]
    )
    assert score(predictions, CORPUS).jga == score(predictions, dst.Corpus({"test": [own]})).jga == 100


@pytest.mark.parametrize(
    "state", [None, {"train-day": ["monday", "friday"]}, ["train-day-monday", "train-day-x"]]
)
def test_no_state_or_two_values_is_a_wrong_turn(score, state):
    with pytest.warns(dst.DstWarning, match="D1 turn 0"):
        assert score({"D1": [{"state": state}, {"state": GOLD[1]}]}, CORPUS).jga == 50


def test_what_cannot_be_scored_says_why(score):
    with pytest.raises(dst.DstError, match="replies and no states"):
        score({"D1": [{"response": "When?"}]}, CORPUS)
    more = CORPUS + dst.Corpus(
        {"test": [dst.Dialogue(name, [dst.Turn("", name, GOLD[1])] * 4) for name in "XY"]}
    )
    with pytest.raises(dst.DstError, match=r"2 dialogues are missing \(X, Y\)"):
        score({"D1": [{"state": {}}] * 2}, more)
    with pytest.warns(dst.DstWarning, match="fills no slot"):
        score({"D1": [{"pr": {}, "gt": {}}]})


def test_slips_that_would_score_nothing_are_named(score):
    rows = [
        {"dialogue_id": "D1", "turn": number + 1, "predicted": state} for number, state in enumerate(GOLD)
    ]
    with pytest.raises(dst.DstError, match="Subtract 1"):
        score(rows, CORPUS, common=True)
    with pytest.warns(dst.DstWarning, match="Film and film"):
        score({"D1": [{"pr": {"Film": "Dune"}, "gt": {"film": "Dune"}}]})
    native = {
        "train": {"semi": {"day": "monday", "leaveAt": float("nan")}, "book": {"booked": [], "people": 2}}
    }
    content = {"D1": [{"state": [{"domain": "train", "slot": "day", "value": "monday"}]}, {"state": native}]}
    assert score(content, CORPUS).jga == 100
    with pytest.raises(dst.DstError, match="Only one of"):
        dst.compare(score(content, CORPUS), score(content, CORPUS, exact=True))


def test_exact_mode_has_no_normaliser(score, real_data):
    turns = [{"turn_belief": ["taxi-leaveat-9:30"], "pred_bs_ptr": ["taxi-leaveat-09:30"]}]
    assert [score({"D1": turns}, exact=exact).jga for exact in (False, True)] == [100, 0]
    published = dst.score(real_data / "predictions" / "trade_layout.json.gz", exact=True)
    assert f"{published.jga:.2f}" == "51.94" and "exact" in repr(published)
