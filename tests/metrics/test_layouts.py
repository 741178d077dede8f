"""The files of other trackers, of language models, and the exact mode."""

import json

import pytest

import dst_nb as dst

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
