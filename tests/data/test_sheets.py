"""Sheets as people really keep them give the dialogues of a clean one, or say what is in doubt."""

import json
from datetime import time

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst

pytestmark = pytest.mark.filterwarnings("error::dst_nb.DstWarning")
CLEAN = """dialogue_id,split,system,user,pet,time
a,train,,My cat is ill,cat,
a,train,When?,At 09:30,cat,09:30
b,test,,A hen,hen,
b,test,When?,At 11:00,hen,11:00
"""
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def load(tmp_path):
    def load(text, name="calls.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return dst.load_corpus(tmp_path / name, **options)

    return load


def by_utterance(header, user, system):
    rows = [header]
    for name, split, said, reply, *values in (line.split(",") for line in BODY.splitlines()):
        rows += [f"{name},{split},{system.format(said)},,"] if said else []
        rows.append(",".join([name, split, user.format(reply), *values]))
    return "\n".join(rows)


def with_state_column(write):
    table = pd.DataFrame([line.split(",") for line in BODY.splitlines()], columns=CLEAN.split()[0].split(","))
    states = [
        write({slot: value for slot, value in row.items() if value})
        for row in table[["pet", "time"]].to_dict("records")
    ]
    return table.drop(columns=["pet", "time"]).assign(state=states).to_csv(index=False)


SAME = {
    "a split typed once": CLEAN.replace("a,train,W", "a,,W").replace("b,test,W", "b,,W"),
    "a split typed last": CLEAN.replace("b,test,,", "b,,,"),
    "merged cells": CLEAN.replace("a,train,W", ",,W").replace("b,test,W", ",,W"),
    "an id on its own row": CLEAN.replace("b,test,,", "b,test,,,,\n,,,"),
    "two files joined": CLEAN.replace("b,test,,", CLEAN.split()[0] + "\nb,test,,"),
    "other headings": f"Conversation ID,Split,Assistant,User Message,pet,time\n{BODY}",
    "seconds": CLEAN.replace("cat,09:30", "cat,9:30:00").replace("hen,11:00", "hen,11:00:00"),
    "a speaker column": by_utterance("dialogue_id,split,role,text,pet,time", "Customer,{}", "Agent,{}"),
    "an utterance a row": by_utterance("dialogue_id,split,system,user,pet,time", ",{}", "{},"),
    "a state as JSON": with_state_column(json.dumps),
    "a state as pandas writes it": with_state_column(repr),
}


@pytest.mark.parametrize("kind", SAME)
def test_it_reads_as_the_clean_sheet(load, kind):
    assert load(SAME[kind]).splits == load(CLEAN).splits


@given(blanks=st.lists(st.tuples(st.booleans(), st.booleans()), min_size=9, max_size=9))
def test_no_blank_id_or_split_moves_a_turn(blanks):
    full = [(name, split) for name, split in (("a", "test"), ("b", "train"), ("c", "dev")) for _ in range(3)]
    typed = [
        [cell if number % 3 == 0 or keep else "" for cell, keep in zip(row, blanks[number], strict=True)]
        for number, row in enumerate(full)
    ]
    frames = (
        pd.DataFrame(rows, columns=["dialogue_id", "split"]).assign(user=list("abcdefghi"))
        for rows in (full, typed)
    )
    one, other = map(dst.load_corpus, frames)
    assert one.splits == other.splits


def test_a_turn_id_orders_the_turns_and_a_float_id_is_the_same_id(load):
    (dialogue,) = load("dialogue_id,turn_id,user\n7,1,second\n7.0,0,first\n")["train"]
    assert [(turn.user, turn.state) for turn in dialogue.turns] == [("first", None), ("second", None)]


def test_a_response_comes_after_the_user_unless_it_is_said_not_to(load):
    text = "dialogue_id,user,Bot Response\na,My cat is ill,When?\na,Now,Come in.\n"
    with pytest.warns(dst.DstWarning, match="after the user.*Bot Response=system"):
        (dialogue,) = load(text)["train"]
    assert [turn.system for turn in dialogue.turns] == ["", "When?"] and dialogue.closing == "Come in."
    assert load(text, columns={"bot response": "response"})["train"] == [dialogue]
    assert load(text, columns={"Bot Response": "system"})["train"][0].turns[0].system == "When?"


@pytest.mark.parametrize(
    ("text", "doubt", "options"),
    [
        (CLEAN.replace("cat,09", ",09").replace("hen,11", ",11"), "--carry-forward", {"carry_forward": True}),
        (
            CLEAN.replace("\n", ",ask\n").replace("time,ask", "time,notes"),
            "notes=ignore",
            {"slots": ["pet", "time", "notes"]},
        ),
        (CLEAN + "c,train,,A dog,,\n", "--blank-unlabelled", {"blank_unlabelled": True}),
        (CLEAN + "c,,,A dog,dog,\n", "no `split`", None),
        (CLEAN + "a,train,,A dog,dog,\n", "come back", None),
        (CLEAN.replace("ill,cat,", "ill,cat,N/A"), "time = N/A", None),
        ("dialogue_id,user,Pet,pet\na,A cat,cat,\nb,A hen,,hen\n", "Pet and pet", None),
        ("dialogue_id,user,system\na,A cat,When?\n", "system=response", {"columns": {"system": "system"}}),
    ],
)
def test_a_doubt_is_named_with_the_option_that_settles_it(load, text, doubt, options):
    with pytest.warns(dst.DstWarning, match=doubt):
        load(text)
    if options:
        load(text, **options)


def test_changes_carry_forward_until_none(load):
    text = "dialogue_id,user,pet,day\na,cat,cat,\na,Monday,,Monday\na,no pet,none,\n"
    states = [turn.state for turn in load(text, carry_forward=True)["train"][0].turns]
    assert states == [{"pet": "cat"}, {"pet": "cat", "day": "Monday"}, {"day": "Monday"}]


@pytest.mark.parametrize("option", [{"carry_forward": True}, {"columns": {"Caller": "user"}}])
def test_an_option_for_sheets_is_not_ignored_in_silence(load, option):
    line = json.dumps({"id": "a", "turns": [{"user": "cat", "state": {"pet": "cat"}}]})
    with pytest.warns(dst.DstWarning, match=f"had no effect.*{next(iter(option))}"):
        assert load(line, "calls.jsonl", **option).splits == load(line, "calls.jsonl").splits


def test_columns_can_be_named_and_a_role_word_can_be_a_slot(load):
    text = "Call,Caller,assistant,mood\na,Ask for Kim,Kim,calm\n"
    with pytest.raises(dst.DstError, match="--column"):
        load(text)
    columns = {"Call": "dialogue_id", "user": "Caller", "assistant": "slot", "mood": "ignore"}
    assert load(text, columns=columns)["train"][0].turns[0].state == {"assistant": "Kim"}
    with pytest.raises(dst.DstError, match="Did you mean 'mood'"):
        load(text, columns=columns | {"moods": "slot"})


def test_a_workbook_with_a_sheet_for_each_split(load, tmp_path):
    clean = load(CLEAN)
    frame = clean.to_frame()
    frame["time"] = [time.fromisoformat(cell) if isinstance(cell, str) else None for cell in frame["time"]]
    with pd.ExcelWriter(tmp_path / "calls.xlsx") as book:
        for split, rows in frame.groupby("split"):
            rows.drop(columns="split").to_excel(book, sheet_name=split.title(), index=False, startrow=2)
    assert dst.load_corpus(tmp_path / "calls.xlsx").splits == clean.splits
    with pytest.raises(dst.DstError, match="Excel workbook"):
        load(CLEAN, "wrong.xlsx")


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (
        ["dialogue_id", "user", "zip", "time"],
        ["a", "At 02134", 2134],
        [None, "7:30 PM", None, time(19, 30)],
    ):
        sheet.append(row)
    sheet["C2"].number_format, sheet["D3"].number_format = "00000", "h:mm AM/PM"
    sheet.merge_cells("C2:C3")
    book.copy_worksheet(sheet).sheet_state = "hidden"
    book.save(tmp_path / "test.xlsx")
    (tmp_path / "train.csv").write_text("dialogue_id,user\nb,Hello\n")
    (dialogue,) = dst.load_corpus(tmp_path)["test"]
    assert dialogue.turns[1].state == {"zip": "02134", "time": "7:30 PM"}
    sheet["D3"] = "=C2"
    book.save(tmp_path / "test.xlsx")
    with pytest.raises(dst.DstError, match=r"cell D3 .* formula"):
        dst.load_corpus(tmp_path)


def test_a_chat_log_saved_as_a_table(load):
    rows = "".join(f"c,kim,{role},{role} words\n" for role in ("system", "user", "tool", "assistant", "user"))
    with pytest.warns(dst.DstWarning, match="prompts and tools"):
        (dialogue,) = load(f"conversation_id,user,role,content\n{rows}")["train"]
    assert dialogue.turns == (dst.Turn("", "user words"), dst.Turn("assistant words", "user words"))


def test_a_lone_file_goes_by_its_name_and_a_quote_in_a_tsv_is_text(load):
    corpus = load('dialogue_id\tuser\na\t"Well\nb\tyes"\n', "dev.tsv")
    assert [dialogue.turns[0].user for dialogue in corpus["dev"]] == ['"Well', 'yes"']
    with pytest.warns(dst.DstWarning, match="read as training"):
        assert list(load("dialogue_id,user\na,Hello\n", "pilot_test.csv")) == ["train"]


def test_joining_keeps_every_dialogue(load):
    with pytest.warns(dst.DstWarning, match="ids that both have"):
        joined = load(CLEAN) + load(CLEAN.replace("cat", "dog").replace("hen", "pig"), "more.csv")
    assert [each.id for split in joined for each in joined[split]] == ["a", "more.csv/a", "b", "more.csv/b"]


def test_a_run_trains_on_the_labelled_part_and_finds_its_sheet_again(cli, load, tiny_encoder, tmp_path):
    rows = CLEAN.replace("user", "Caller") + "c,train,,A dog,,\nd,test,,A pig,,\n"
    (tmp_path / "calls.csv").write_text(rows.replace("\n", ",x\n"))
    (tmp_path / "pets.toml").write_text("[slots.pet]\n[slots.time]\n")
    options = ["--column", "Caller=user", "--blank-unlabelled", "--schema", "pets.toml", "--device", "cpu"]
    brief = ["--encoder", tiny_encoder, "--epochs", 1, "--set", "use_dev=no", "--set", "min_epoch_steps=0"]
    status, _, said = cli("train", "calls.csv", "--out", "run", *options, *brief)
    assert status == 0 and "on 2 turns" in said and "1 of the train dialogues" in said
    with pytest.warns(dst.DstWarning, match="no such slot|1 of the test dialogues"):
        scores = dst.Run(tmp_path / "run").evaluate(progress=False)
    assert (scores.turns, list(scores.per_slot.index)) == (2, ["pet", "time"])
