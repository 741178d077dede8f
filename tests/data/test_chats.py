"""Chat logs give the same dialogue whichever program wrote them."""

import json

import pandas as pd
import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst

pytestmark = pytest.mark.filterwarnings("ignore:.*left out:dst_nb.DstWarning")
SAID = [("user", "A taxi"), ("assistant", "When?"), ("user", "Now"), ("assistant", "Sent.")]
TURNS = (dst.Turn("", "A taxi"), dst.Turn("When?", "Now"))


def messages(said=SAID):
    return [{"role": role, "content": text} for role, text in said]


def styled(message, user="user", system="assistant"):
    return [message(user if role == "user" else system, text) for role, text in SAID]


def with_reply(*items):
    "The usual messages, with these in place of the first reply."
    return [{"messages": [messages()[0], *items, *messages()[2:]]}]


@pytest.fixture
def load(file):
    def load(records, **options):
        return dst.load_corpus(file("log.jsonl", "\n".join(map(json.dumps, records))), **options)["train"]

    return load


REPLY = messages()[1]
LOGS = {
    "OpenAI": [{"messages": messages()}],
    "another key": [{"chat_history": messages(), "model": "m"}],
    "a logged request": [{"request": {"messages": messages()}, "status": 200}],
    "a list of chats": [{"conversations": [{"id": "a", "messages": messages()}]}],
    "ShareGPT": [{"conversations": styled(lambda who, text: {"from": who, "value": text}, "human", "bard")}],
    "Gemini": [
        {"contents": styled(lambda who, text: {"role": who, "parts": [{"text": text}]}, system="model")}
    ],
    "LangChain": [
        {"messages": styled(lambda who, text: {"type": who, "data": {"content": text}}, "human", "ai")}
    ],
    "LangChain's dumps": [
        {
            "messages": styled(
                lambda who, text: {"type": "constructor", "kwargs": {"type": who, "content": text}},
                "human",
                "ai",
            )
        }
    ],
    "a help desk": [
        {"messages": styled(lambda who, text: {"author": {"role": who}, "body": text}, "End User", "Agent")}
    ],
    "a message a line": [each | {"session_id": "s", "id": number} for number, each in enumerate(messages())],
    "bare messages": messages(),
    "system as the speaker": [
        {
            "messages": messages([("system", "Be kind")] * 2)
            + styled(lambda who, text: {"role": who, "content": text}, system="system")
        }
    ],
    "a second prompt": with_reply({"role": "system", "content": "Be brief"}, REPLY),
    "tools": with_reply(
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "{}"},
        REPLY,
    ),
    "items with no role": with_reply(
        {"type": "reasoning", "summary": []},
        {"type": "web_search_call", "status": "done"},
        REPLY | {"type": "message"},
    ),
    "reasoning parts": with_reply(
        {
            "role": "assistant",
            "content": [
                {"type": "reasoning", "text": "Hm"},
                {"thought": True, "text": "Hm"},
                {"type": "image_url"},
                {"type": "text", "text": {"value": "When?"}},
            ],
        }
    ),
    "reasoning in tags": with_reply({"role": "assistant", "content": "<think>\nHm\n</think>\n\nWhen?"}),
    "newest first": [
        {"data": [each | {"created_at": 1e9 + number} for number, each in enumerate(messages())][::-1]}
    ],
    "a line for each call": [{"messages": messages(SAID[:end])} for end in (1, 3, 3, 4)],
    "calls with ids": [{"id": f"chatcmpl-{end}", "messages": messages(SAID[:end])} for end in (4, 2)],
    "a chat with no user": [{"messages": messages(SAID[1:2])}, {"messages": messages()}],
}


@pytest.mark.parametrize("kind", LOGS)
def test_every_log_gives_the_same_dialogue(load, file, kind):
    (dialogue,) = load(LOGS[kind])
    assert (dialogue.turns, dialogue.closing) == (TURNS, "Sent.")
    assert dst.load_corpus(file("log.json", LOGS[kind]))["train"] == [dialogue]


def test_lists_of_messages_and_rows_in_memory(load):
    other = messages([("user", "A bus")])
    rows = [{"conversation": messages()}, {"conversation": other}]
    in_memory = [dst.load_corpus(source)["train"] for source in (Dataset.from_list(rows), pd.DataFrame(rows))]
    for dialogues in (load([messages(), other]), *in_memory):
        assert [each.turns for each in dialogues] == [TURNS, (dst.Turn("", "A bus"),)]


def test_a_chat_keeps_its_name_and_its_twin_gets_another(load):
    chat = {
        "messages": messages(
            [
                ("system", "Be brief."),
                ("user", "Two seats."),
                ("assistant", "For which film?"),
                ("user", "Dune."),
            ]
        )
    }
    assert [each.id for each in load([chat, chat | {"session_id": "s"}])] == [
        "chat-1be7aeda",
        "chat-1be7aeda-2",
    ]


def test_chats_with_ids_of_their_own_may_begin_alike(load):
    assert len(load([{"id": f"c{end}", "messages": messages(SAID[:end])} for end in (2, 4)])) == 2


@given(
    st.permutations(range(4)), st.sampled_from(["{}", "2027-01-0{}T10:00:00+01:00", "Jan {} 2027, 3:00 PM"])
)
def test_times_give_the_order(order, form):
    timed = [messages()[number] | {"timestamp": form.format(number + 1)} for number in order]
    assert dst.load_corpus(pd.DataFrame({"messages": [timed]}))["train"][0].turns == TURNS


def test_a_chat_of_one_minute_follows_the_rest_of_its_file(load):
    def newest_first(name, *times):
        return {
            "id": name,
            "messages": [each | {"time": time} for each, time in zip(messages(), times, strict=True)][::-1],
        }

    dialogues = load([newest_first("a", "23:58", "23:59", "0:01", "0:01"), newest_first("b", *["9:00"] * 4)])
    assert [each.turns for each in dialogues] == [TURNS, TURNS]


def test_an_unknown_speaker_is_asked_about(load):
    log = [{"messages": styled(lambda who, text: {"role": who, "content": text}, system="Ola")}]
    with pytest.raises(dst.DstError, match=r"log\.jsonl, line 1: the speaker 'ola' is unknown.*speakers="):
        load(log)
    assert load(log, speakers={"Ola": "system"})[0].turns == TURNS
    with pytest.raises(dst.DstError, match="Unknown speaker 'bot'"):
        load(log, speakers={"Ola": "bot"})


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([each | {"case": name} for name in "ab" for each in messages()], "field 'case' may be one"),
        ([{"messages": [{"role": "user", "words": "Hi"}]}], "'content' is missing"),
        ([{"messages": [{"content": "Hi"}]}], "'role' is missing"),
    ],
)
def test_what_cannot_be_told_is_refused(load, records, cause):
    with pytest.raises(dst.DstError, match=cause):
        load(records)


def test_rasas_slot_events_are_the_labels(load):
    def slot(name, value):
        return {"event": "slot", "name": name, "value": value}

    user, when, now, sent = styled(lambda who, text: {"event": who, "text": text}, system="bot")
    events = [user, slot("van", True), slot("requested_slot", "time"), when, now, slot("time", "Now")]
    events += [slot("van", None), sent, slot("time", None), {"event": "user", "text": "Bye"}]
    labelled, plain = load([{"sender_id": "a", "events": events}, {"sender_id": "b", "events": [user, when]}])
    assert [turn.state for turn in labelled.turns] == [{"van": "true"}, {"time": "Now"}, {}]
    assert (labelled.id, plain.turns) == ("a", TURNS[:1])


@pytest.mark.parametrize(("event", "left"), [("rewind", {"van": "big"}), ("undo", {"van": "small"})])
def test_rasas_reverted_slots_are_no_labels(load, event, left):
    def slot(name, value):
        return {"event": "slot", "name": name, "value": value}

    events = [{"event": "user", "text": "A big van"}, slot("van", "big"), {"event": "bot", "text": "When?"}]
    events += [{"event": "user", "text": "Small talk"}, slot("van", "small"), {"event": "action"}]
    (chat,) = load([{"sender_id": "a", "events": [*events, slot("time", "talk"), {"event": event}]}])
    assert [turn.state for turn in chat.turns] == [{"van": "big"}, left]
