import json

import pytest

import dst_nb as dst
from dst_nb.viz.labelling import LabelFile, Queue, Suggester

SCHEMA = {"slots": {"pet": {"values": ["dog", "cat"], "closed": True}, "time": {"type": "time"}, "owner": {}}}
STATES = {
    "My kitten.": {"pet": "Cat", "time": None, "owner": None},
    "At 3 pm.": {"pet": "cat", "time": "3 pm", "owner": None},
    "Hello.": {"pet": None, "time": None, "owner": None},
}


def answer(prompt, _):
    said = json.loads([line for line in prompt.splitlines() if line.startswith("User: ")][-1][6:])
    return f"```json\n{json.dumps(STATES[said])}\n```" if said in STATES else "I cannot say."


def dialogue(name, *said, states=None):
    return dst.Dialogue(name, [dst.Turn("", text, states and states[at]) for at, text in enumerate(said)])


@pytest.fixture
def server(llm_server):
    return llm_server(answer)


@pytest.fixture
def tracker(server):
    return dst.Tracker.prompted(SCHEMA, dst.LLM("small", server.url))


def test_it_is_scored_and_compared_and_never_sees_gold(tracker, server):
    gold = [{"pet": "cat"}, {"pet": "cat", "time": "15:00", "owner": "Goldie"}]
    predictions = tracker.track([dialogue("d", "My kitten.", "At 3 pm.", states=gold)])
    assert [each.predicted for each in predictions] == [{"pet": "cat"}, {"pet": "cat", "time": "15:00"}]
    assert dst.score(predictions).jga == 50
    assert dst.compare(predictions, predictions).loc["jga", "difference"] == 0
    assert "Goldie" not in json.dumps(server.requests)
    assert server.requests[0]["response_format"]["json_schema"]["schema"]["required"] == tracker.slots


def test_an_unreadable_reply_is_wrong_even_where_gold_is_empty(tracker, tmp_path):
    dialogues = [dialogue("a", "Mumble.", states=[{}]), dialogue("b", "My kitten.", states=[{"pet": "cat"}])]
    with pytest.warns(dst.DstWarning, match=r"1 of 2 turns \(a turn 0\)"):
        tracker.track(dialogues, out=tmp_path / "states.jsonl")
    assert dst.score(tmp_path / "states.jsonl", dst.Corpus({"test": dialogues})).jga == 50


def test_a_conversation_is_steered_resumed_and_survives_an_unreadable_reply(tracker, server):
    chat = tracker.conversation({"owner": "Ada"})
    assert chat.update("My kitten.") == {"pet": "cat"}
    assert '"owner": "Ada"' in server.requests[0]["messages"][0]["content"]
    with pytest.raises(dst.DstError, match="not tracked"):
        chat.update("Mumble.")
    assert tracker.resume(chat.to_json()).update("At 3 pm.") == {"pet": "cat", "time": "15:00"}
    assert "Mumble" not in json.dumps(server.requests[-1])
    with pytest.raises(dst.DstError, match="no confidences"):
        _ = chat.confidence


def test_annotate_takes_only_unlabelled_training_dialogues(tracker):
    train = [
        dialogue("log", "My kitten."),
        dialogue("bad", "Mumble."),
        dialogue("own", "Hello.", states=[{}]),
    ]
    with pytest.warns(dst.DstWarning) as caught:
        silver = tracker.annotate(dst.Corpus({"train": train, "test": [dialogue("test", "At 3 pm.")]}))
    assert "left out for an unreadable reply: 1 (bad)" in str(caught[-1].message)
    (labelled,) = silver["train"]
    assert (labelled.id, labelled.turns[0].state, labelled.labelled_by) == (
        "log",
        {"pet": "cat"},
        "tracker:small",
    )


def test_it_has_no_weights(tracker, tmp_path):
    for call in (tracker.save, tracker.export):
        with pytest.raises(dst.DstError, match="no weights"):
            call(tmp_path / "out")
    assert tracker.with_slots({"slots": {"day": {}}}).slots == [*tracker.slots, "day"]


def test_labelling_asks_for_few_suggestions_at_a_time(tracker, tmp_path):
    logs = dst.Corpus({"train": [dialogue(f"d{number}", "My kitten.") for number in range(20)]})
    file = LabelFile(logs, tmp_path / "labels.jsonl", tracker.schema)
    queue = Queue(file, Suggester(tracker.schema, tracker, tmp_path / "runs"))
    key = queue.next()
    assert queue.predictions[key][0].predicted == {"pet": "cat"}
    assert len(queue.predictions) == 4


def test_its_moves_can_be_checked(llm_server):
    server = llm_server(lambda *_: "{}")
    tracker = dst.Tracker.prompted({"slots": {"pet": SCHEMA["slots"]["pet"]}}, dst.LLM("small", server.url))
    table = dst.check(tracker, cases=2)
    assert len(table) > 5 and server.requests


def test_replies_with_private_values_are_not_cached(server, tmp_path, monkeypatch):
    monkeypatch.setenv("DST_NB_CACHE", str(tmp_path))
    schema = {"slots": SCHEMA["slots"] | {"owner": {"private": True}}}
    dst.Tracker.prompted(schema, dst.LLM("small", server.url)).conversation().update("My kitten.")
    assert not any(tmp_path.rglob("*.*"))
