import json
from pathlib import Path

import pytest

import dst_nb as dst
from dst_nb.metrics.predictions import Prediction
from dst_nb.models.checks import move_cases
from dst_nb.synthesis.moves import MOVES

SCHEMA = dst.Schema.load({"slots": {"wood": {"values": ["oak", "elm", "yew"], "closed": True}, "day": {}}})


class Scripted(dst.Tracker):
    """Knows every case, and makes of each turn what `decide` says."""

    schema = None

    def __init__(self, decide, schema=SCHEMA):
        self.decide, self.schema = decide, schema

    def track(self, dialogues):
        for dialogue, (move, turns) in zip(dialogues, move_cases(self.schema, 40), strict=True):
            assert list(dialogue.turns) == [dst.Turn(turn.system, turn.user) for turn in turns]
            for index, turn in enumerate(turns):
                yield Prediction(
                    dialogue.id, index, self.decide(move if turn is turns[-1] else "answer", turn)
                )


def test_a_tracker_that_takes_every_offer_fails_only_at_refusals():
    table = dst.check(Scripted(lambda move, turn: turn.informed if move == "refuse" else turn.state))
    assert list(table.index) == list(MOVES) and set(table["cases"]) == {40}
    assert table.loc["refuse"].tolist() == [40, 0, 0, 100]
    assert set(table.drop("refuse")["accuracy"]) == {100}


def test_a_missed_answer_counts_neither_for_nor_against_a_later_move():
    table = dst.check(Scripted(lambda move, turn: {} if "day" in turn.state else turn.state))
    assert table.loc["answer", "accuracy"] == 50
    for move in ("correct_later", "withdraw", "second_request"):
        assert table.loc[move, ["cases", "accuracy"]].tolist() == [20, 100]


def test_a_move_that_the_schema_does_not_allow_has_no_score():
    flags = dst.Schema.load({"slots": {"insured": {"values": [True, False], "closed": True}}})
    table = dst.check(Scripted(lambda move, turn: turn.state, flags))
    assert table.loc["answer", "accuracy"] == 100 and table.loc["refuse", "cases"] == 0
    assert table.loc["refuse", ["accuracy", "offers_taken"]].isna().all()


def test_a_tracker_that_is_never_right_still_has_a_table():
    table = dst.check(Scripted(lambda move, turn: {"day": "?"}))
    assert table["right"].sum() == 0 and table.loc["withdraw", "cases"] == 0


def test_the_command_prints_the_table_of_a_saved_tracker(trackers, cli, tmp_path):
    trackers["schema"].save(tmp_path / "saved")
    table = dst.check(trackers["schema"], cases=4)
    status, out, _ = cli("check", "saved", "--cases", 4, "--json")
    assert status == 0 and [row["right"] for row in json.loads(out).values()] == table["right"].tolist()
    assert "refused offers" in cli("check", "saved", "--cases", 1)[1]
    assert cli("check", "nowhere")[0] == 2
    with pytest.raises(dst.DstError, match="whole number"):
        dst.check(trackers["schema"], cases=0)


def test_an_exported_tracker_is_checked_like_any_other():
    exported = Path(__file__).parents[1] / "release" / "37ea89b" / "stored" / "few_shot-export"
    table = dst.check(exported, cases=3)
    assert list(table.index) == list(MOVES) and table.loc["answer", "cases"] == 3


@pytest.mark.filterwarnings("ignore::dst_nb.DstWarning")
@pytest.mark.parametrize(("reply", "right"), [('{"wood": null, "day": null}', 2), ("I cannot say.", 0)])
def test_a_prompted_tracker_gets_no_credit_for_an_unreadable_reply(llm_server, reply, right):
    llm = dst.LLM("small", llm_server(lambda *_: reply).url)
    table = dst.check(dst.Tracker.prompted(SCHEMA, llm), cases=2)
    assert table.loc[["answer", "no_answer"], "right"].tolist() == [0, right]
