"""Files that are too big, too deep or broken get a result or our own error, and get it quickly."""

import gzip
import json
import subprocess
import sys
import warnings
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.data.tasks import load_task

STATE = {"hotel-area": "north"}
TURN = {
    "system": "Where?",
    "user": "north",
    "state": STATE,
    "informed": {},
    "accepted": {"hotel-area": ["n"]},
}
SPAN = {"turn": 0, "speaker": "user", "start": 0, "end": 5, "text": "north"}
GATE = {"hotel-area": {"gate": "span", "label": "span", "confidence": 0.5, "span": SPAN}}
USER = {
    "speaker": "USER",
    "utterance": "north",
    "frames": [{"service": "hotel", "state": {"slot_values": {"area": ["north"]}}}],
}
SYSTEM = {
    "speaker": "SYSTEM",
    "utterance": "So?",
    "frames": [{"service": "hotel", "actions": [{"act": "OFFER", "slot": "area", "values": ["east"]}]}],
}
OFFER = {"categorical": [{"intent": "inform", "domain": "hotel", "slot": "area", "value": "east"}]}
UNIFIED = [
    {"speaker": "system", "utterance": "So?", "dialogue_acts": OFFER},
    {"speaker": "user", "utterance": "north", "state": {"hotel": {"area": "north"}}},
]
MENTION = {"text": "north", "tokens": ["north"], "slots": [{"slot": "area", "start": 0, "exclusive_end": 1}]}
SIM = {
    "system_utterance": MENTION,
    "system_acts": [{"type": "OFFER", "slot": "area", "value": "north"}],
    "user_utterance": MENTION,
    "dialogue_state": [{"slot": "area", "value": "north"}],
}
WOZ = {
    "system_transcript": "Where?",
    "transcript": "north",
    "belief_state": [{"act": "inform", "slots": [["area", "north"]]}],
}
LOG = [
    {"text": "north", "metadata": {}},
    {
        "text": "East?",
        "metadata": {"hotel": {"semi": {"area": "north"}, "book": {"booked": []}}},
        "dialog_act": {"Hotel-Inform": [["Area", "east"]]},
    },
]
PARAMETERS = {
    "$defs": {"A": {"enum": ["x"]}},
    "properties": {"a": {"anyOf": [{"$ref": "#/$defs/A"}]}, "b": {"type": "integer"}},
}


def describe(path):
    return repr(dst.describe(path))


def score(path):
    return repr(dst.score(path)), dst.explore_errors(path)


def task(path):
    return load_task(str(path)).fingerprint()


RECORDS = {
    "ours.jsonl": ({"id": "d", "split": "train", "turns": [TURN]}, describe),
    "chat.jsonl": ({"messages": [{"role": "user", "content": [{"text": "Hi"}], "created_at": 5}]}, describe),
    "rasa.json": (
        {"events": [{"event": "user", "text": "Hi"}, {"event": "slot", "name": "a", "value": "Hi"}]},
        describe,
    ),
    "tool.json": ({"name": "t", "input_schema": PARAMETERS}, dst.Schema.load),
    "guided.json": ([{"dialogue_id": "d", "turns": [USER, SYSTEM, USER]}], describe),
    "sim.json": ([{"dialogue_id": "d", "turns": [SIM]}], describe),
    "woz.json": ([{"dialogue_idx": 0, "dialogue": [WOZ]}], describe),
    "multiwoz-train.json": ({"d.json": {"log": LOG * 2}}, describe),
    "unified.json": (
        [{"dataset": "multiwoz21", "data_split": "train", "dialogue_id": "d", "turns": UNIFIED}],
        describe,
    ),
    "predictions.jsonl": (
        {"dialogue_id": "d", "turn": 0, "predicted": {"hotel-area": "east"}, "gold": STATE, "updates": GATE},
        score,
    ),
    "trade.json": ({"d": {"0": {"turn_belief": ["hotel-area-north"], "pred_bs_ptr": []}}}, score),
    "nested.json": ({"d": [{"gt": {"hotel": {"area": "north"}}, "pr": {}}]}, score),
    "labels.json": ([{"text": "Fine", "label": 1}, {"text": "Dull", "label": 0}], task),
    "questions.json": (
        [{"context": "Here", "question": "Where?", "answers": [{"text": "Here", "answer_start": 0}]}] * 2,
        task,
    ),
}
FILES = {name: (json.dumps(record), read) for name, (record, read) in RECORDS.items()} | {
    "table.csv": (
        'dialogue_id,turn,split,user,area\nd,0,train,"Hi, north",north\nd,1,train,Yes,north\n',
        describe,
    ),
    "task.csv": ("text,label\nFine,good\nDull,bad\n", task),
    "study.toml": (
        'title = "x"\ncorpus = ["demo"]\nseeds = 2\n[[grid]]\naux = "rte"\nscheme = ["mtl"]\nepochs = 3\n',
        dst.Study.load,
    ),
}


def result_or_our_error(name, content, folder):
    (path := folder / name).write_bytes(content)
    with suppress(dst.DstError), warnings.catch_warnings(action="ignore", category=dst.DstWarning):
        assert FILES[name][1](path)


@pytest.mark.parametrize("name", FILES)
def test_the_undamaged_files_are_valid(name, tmp_path):
    (tmp_path / name).write_text(FILES[name][0])
    assert FILES[name][1](tmp_path / name)


@pytest.mark.parametrize("name", FILES)
@given(data=st.data())
def test_damaged_bytes(name, tmp_path_factory, data):
    content = FILES[name][0].encode()
    start = data.draw(st.integers(0, len(content)))
    end = start + data.draw(st.sampled_from([0, 1, 2, 5, 20, 1000]))
    filler = data.draw(
        st.binary(max_size=3) | st.sampled_from([b'"', b",", b"\n", b"\r", b"[", b"-1", b"\\ud83d"])
    )
    result_or_our_error(name, content[:start] + filler + content[end:], tmp_path_factory.getbasetemp())


ODD = st.sampled_from(
    [
        None,
        True,
        -1,
        2.5,
        10**30,
        "",
        "x",
        "\ud83d",
        [],
        [[]],
        ["x"],
        [None],
        {},
        {"x": None},
        {"x": {"y": []}},
    ]
)


@pytest.mark.parametrize("name", RECORDS)
@settings(max_examples=60)
@given(data=st.data())
def test_a_field_that_is_missing_or_of_another_type(name, tmp_path_factory, data):
    record = json.loads(FILES[name][0])
    parent, key = record, None
    for _ in range(data.draw(st.integers(1, 8))):
        inner = parent if key is None else parent[key]
        if isinstance(inner, dict | list) and inner:
            parent, key = (
                inner,
                data.draw(st.sampled_from(list(inner) if isinstance(inner, dict) else range(len(inner)))),
            )
    if data.draw(st.integers(0, 5)):
        parent[key] = data.draw(ODD)
    else:
        del parent[key]
    result_or_our_error(name, json.dumps(record).encode(), tmp_path_factory.getbasetemp())


def load_sim(folder, **changes):
    (folder / "sim.json").write_text(json.dumps([{"dialogue_id": "d", "turns": [SIM | changes]}]))
    return dst.load_corpus(folder / "sim.json")


def test_a_null_value_of_a_sim_act_is_a_missing_one(tmp_path):
    request = {"type": "REQUEST", "slot": "day"}
    with_null = load_sim(tmp_path, system_acts=[request | {"value": None}])
    assert with_null.splits == load_sim(tmp_path, system_acts=[request]).splits


@pytest.mark.parametrize("odd", [None, True, ["area"]])
def test_a_sim_slot_that_is_not_text_is_refused(tmp_path, odd):
    mention = MENTION | {"slots": [MENTION["slots"][0] | {"slot": odd}]}
    acts = [{"type": "OFFER", "slot": odd, "value": "north"}]
    for change in ({"system_utterance": mention}, {"user_utterance": mention}, {"system_acts": acts}):
        with pytest.raises(dst.DstError, match="is not text"):
            load_sim(tmp_path, **change)


def too_much(folder):
    """Files past each limit, and what each one's message must say."""

    def dialogue(turns):
        return json.dumps({"id": "d", "turns": turns})

    texts = {
        "turns.jsonl": (dialogue([{"user": "x"}] * 10_001), "1 to 10,000"),
        "turns.csv": ("dialogue_id,user\n" + "d,x\n" * 10_001, "1 to 10,000"),
        "long.jsonl": (dialogue([{"user": "x" * 100_001}]), "100,000 characters"),
        "long.csv": ("dialogue_id,user\nd," + "x" * 100_001, "100,000 characters"),
        "longer.csv": ("dialogue_id,user\nd," + "x" * 5_000_000, "length of the cell"),
        "slots.jsonl": (dialogue([{"user": "x", "state": {f"s{n}": "x" for n in range(2001)}}]), "2,000"),
        "deep.json": ("[" * 1_000_000, "too deeply"),
        "deep.jsonl": ('{"a":' * 1_000_000, "too deeply"),
        "predictions-deep.json": ('{"a":' * 1_000_000, "too deeply"),
        "predictions-late.jsonl": ('{"dialogue_id": "d", "turn": 999999999, "predicted": {}}', "10,000"),
        "predictions-gaps.jsonl": (
            "".join(f'{{"dialogue_id": "{n}", "turn": 9999, "predicted": {{}}}}\n' for n in range(9999)),
            "missing",
        ),
        "deep.toml": ("corpus = " + "[" * 100_000, "not valid TOML"),
        "wide.toml": ('corpus = "demo"\nseeds = 1000000000000', "10,000"),
    }
    for name, (text, _) in texts.items():
        (folder / name).write_text(text)
    with (folder / "huge.jsonl").open("wb") as file:
        file.truncate(5 * 1024**3)  # sparse, so it takes no space
    (folder / "bomb.jsonl.gz").write_bytes(gzip.compress(b" " * 1024**2) * 650)
    with zipfile.ZipFile(folder / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("data.jsonl", b" " * 1024**2)
        archive.filelist[0].file_size = 5 * 1024**3  # as the directory of a real bomb says
    sizes = dict.fromkeys(["huge.jsonl", "bomb.jsonl.gz", "bomb.zip"], "4 GB")
    return {name: cause for name, (_, cause) in texts.items()} | sizes


UNDER_A_CAP = """
import json, pathlib, resource, sys, time, psutil, dst_nb as dst
readers = dst.Study.load, dst.score, dst.load_corpus
sys.modules["dst_nb.data.reading"].MAX_BYTES = 600 * 1024**2  # still over the cap, and quicker to reach
cap = psutil.Process().memory_info().vms + 500 * 1024**2
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
found = {}
for path in pathlib.Path(sys.argv[1]).iterdir():
    started = time.process_time()
    try:
        readers[0 if path.suffix == ".toml" else 1 if "predictions" in path.name else 2](path)
    except dst.DstError as error:
        found[path.name] = str(error), time.process_time() - started
print(json.dumps(found))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_input_past_a_limit_is_refused_within_seconds_under_a_memory_cap(tmp_path):
    causes = too_much(tmp_path)
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, tmp_path], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found.keys() == causes.keys()
    assert {
        name: outcome for name, outcome in found.items() if causes[name] not in outcome[0] or outcome[1] > 20
    } == {}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["table.csv", "ours.jsonl", "predictions.jsonl", "study.toml"])
def test_another_encoding_is_named_and_can_be_given(name, encoding, tmp_path):
    read = {"predictions.jsonl": dst.score, "study.toml": dst.Study.load}.get(name, dst.load_corpus)
    (path := tmp_path / name).write_text(
        FILES[name][0].replace("north", "n\u00f6rth").replace('"x"', '"\u00f6"'), encoding=encoding
    )
    with pytest.raises(dst.DstError, match=r"is not utf-8 text.*`encoding` option"):
        read(path)
    assert read(path, encoding=encoding)
