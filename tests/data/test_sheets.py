"""Sheets as people really keep them give the dialogues of a clean one, or say what is in doubt."""

import json
import warnings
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
    "not applicable": CLEAN.replace("cat,\n", "cat,N/A\n").replace("hen,\n", "hen,-\n"),
    "missing as pandas and SQL write it": CLEAN.replace("cat,\n", "cat,nan\n").replace(
        "hen,\n", "hen,NULL\n"
    ),
    "missing as R writes it": CLEAN.replace(",,", ",NA,").replace(",\n", ",NA\n"),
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
    ("text", "doubt"),
    [
        (CLEAN + "c,,,A dog,dog,\n", "no `split`"),
        (CLEAN + "a,train,,A dog,dog,\n", "come back"),
        (CLEAN.replace("ill,cat,", "ill,cat,?"), r"time = \?"),
        ("dialogue_id,user,Pet,pet\na,A cat,cat,\nb,A hen,,hen\n", "Pet and pet"),
    ],
)
def test_what_is_odd_is_named(load, text, doubt):
    with pytest.warns(dst.DstWarning, match=doubt):
        load(text)


def with_column(heading, *cells):
    return "".join(
        f"{line},{cell}\n" for line, cell in zip(CLEAN.splitlines(), [heading, *cells], strict=True)
    )


CHANGES = CLEAN.replace("cat,09", ",09").replace("hen,11", ",11")


@pytest.mark.parametrize(
    ("text", "question", "options"),
    [
        (CHANGES, "line 3: pet is blank.*carry_forward=True", {"carry_forward": True}),
        (with_column("desk", "B4", "B4", "C2", "C2"), "slots.*desk=ignore", {"columns": {"desk": "ignore"}}),
        (with_column("desk", "B4", "", "C2", ""), "slots.*desk=ignore", {"slots": ["pet", "time"]}),
    ],
)
def test_an_ambiguous_sheet_is_refused_until_an_option_settles_it(load, text, question, options):
    with pytest.raises(dst.DstError, match=question):
        load(text)
    with warnings.catch_warnings(action="ignore", category=dst.DstWarning):
        assert load(text, **options).splits == load(CLEAN).splits


def test_a_blank_can_be_said_to_clear_its_slot_and_none_always_does(load):
    cleared = load(CHANGES, carry_forward=False)
    assert cleared["train"][0].turns[1].state == {"time": "09:30"}
    assert cleared.options == {"carry_forward": False}
    assert load(CLEAN.replace("cat,09", "none,09").replace("hen,11", "none,11")).splits == cleared.splits


@pytest.mark.parametrize("heading", ["Reviewed by", "notes", "annotator_id", "message_id"])
def test_bookkeeping_is_no_slot_unless_it_is_said_to_be(load, heading):
    text = with_column(heading, "Ola", "", "", "Per")
    with pytest.warns(dst.DstWarning, match=f"no slots.*{heading}"):
        assert load(text).splits == load(CLEAN).splits
    assert heading in load(text, columns={heading: "slot"}).slots


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("notes", ["ill", "ill", "", ""]),
        ("urgent", ["yes", "yes", "", "no"]),
        ("needed_by", ["", "2027-03-01 09:30", "", "2027-03-01 11:00"]),
    ],
)
def test_a_real_slot_stays_one(load, heading, cells):
    assert heading in load(with_column(heading, *cells)).slots


def test_a_dialogue_with_no_slot_cell_is_unlabelled(load):
    def last_state(row, **options):
        return load(f"{CLEAN}{row}\n", **options)["train"][-1].turns[0].state

    assert last_state("c,train,,A dog,,") is None
    assert last_state("c,train,,Bye,none,") == last_state("c,train,,Bye,,", blank_unlabelled=False) == {}
    assert load("dialogue_id,user,state\na,Bye,{}\n")["train"][0].turns[0].state == {}


def test_labels_that_stop_half_way_are_asked_about(load):
    text = CLEAN.replace("b,test,,", "a,train,More?,No,,\nb,test,,") + "b,test,More?,No,hen,11:00\n"
    with pytest.raises(dst.DstError, match="line 4: the dialogue's labels stop"):
        load(text)
    emptied = load(text, carry_forward=False)
    assert emptied["train"][0].turns[-1].state == {}
    assert dst.load_corpus(emptied.to_frame()).splits == emptied.splits


def test_a_system_column_right_of_the_users_is_asked_about(load):
    text = "dialogue_id,user,system\na,A cat,When?\n"
    with pytest.raises(dst.DstError, match="system=response"):
        load(text)
    assert load(text, columns={"system": "response"})["train"][0].closing == "When?"
    assert load(f"{text}b,A hen,\nb,Now,When?\n")["train"][0].turns[0].system == "When?"


def test_a_number_loses_the_separators_that_nobody_said(load):
    text = 'dialogue_id,user,budget,weight\na,1200 for a light one,"1,200",1.250\n'
    assert load(text)["train"][0].turns[0].state == {"budget": "1200", "weight": "1.250"}


def test_what_was_said_is_not_repaired(load):
    text = "dialogue_id,user,version,name,seats\na,Nan here; 2.0 for two,2.0,Nan,3.0\n"
    assert load(text)["train"][0].turns[0].state == {"version": "2.0", "name": "Nan", "seats": "3"}


@pytest.mark.parametrize("heading", ["Created At", "time"])
@pytest.mark.parametrize("times", ["2027-02-01T08:0{}:00Z", "13/02/2027 8:0{} PM"])
def test_a_log_goes_by_its_times(load, heading, times):
    said = [
        ("a", "visitor", "Hi"),
        ("b", "visitor", "Yo"),
        ("a", "operator", "When?"),
        ("a", "visitor", "Now"),
    ]
    rows = [f"{name},{times.format(number)},{who},{text}" for number, (name, who, text) in enumerate(said)]
    for lines in (rows, rows[::-1]):
        dialogues = load("\n".join([f"chat_id,{heading},author,body", *lines]))["train"]
        assert {each.id: each.turns for each in dialogues}["a"] == (
            dst.Turn("", "Hi"),
            dst.Turn("When?", "Now"),
        )


def test_an_unknown_speaker_is_asked_about(load):
    text = "chat_id,speaker,text\na,Customer,Hi\na,Ola,When?\n"
    with pytest.raises(dst.DstError, match=r"line 3: the speaker 'Ola'.*speakers="):
        load(text)
    assert load(text, speakers={"ola": "System"})["train"][0].closing == "When?"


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
    options = ["--column", "Caller=user", "--schema", "pets.toml", "--device", "cpu"]
    brief = ["--encoder", tiny_encoder, "--epochs", 1, "--set", "use_dev=no", "--set", "min_epoch_steps=0"]
    status, _, said = cli("train", "calls.csv", "--out", "run", *options, *brief)
    assert status == 0 and "on 2 turns" in said and "1 of the train dialogues" in said
    with pytest.warns(dst.DstWarning, match="no such slot|1 of the test dialogues"):
        scores = dst.Run(tmp_path / "run").evaluate(progress=False)
    assert (scores.turns, list(scores.per_slot.index)) == (2, ["pet", "time"])
