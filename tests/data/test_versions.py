"""Reader version 1 must read every layout as release 7a23b06 did, or its runs lose their corpora.

The figures were computed by that release. The files are invented, and hold on purpose some things that
version 1 reads badly. To read those better, raise `READER_VERSION`; never change a figure here.
"""

import json
import warnings

import pandas as pd
import pytest

import dst_nb as dst
from dst_nb.core.dialogues import fingerprint
from dst_nb.data import corpora
from dst_nb.data.reading import Reading


def utterance(text, slot, start, end):
    return {
        "text": text,
        "tokens": text.split(),
        "slots": [{"slot": slot, "start": start, "exclusive_end": end}],
    }


SIM_TURNS = [
    {"user_utterance": utterance("a film at 7 pm", "time", 3, 5), "dialogue_state": []},
    {
        "system_utterance": utterance("7 pm is full , try 9 pm or 10 pm", "time", 0, 2),
        "system_acts": [
            {"type": "NEGATE", "slot": "time", "value": "7 pm"},
            {"type": "OFFER", "slot": "time", "value": "9 pm"},
            {"type": "OFFER", "slot": "time", "value": "10 pm"},
        ],
        "user_utterance": utterance("the first , 2 seats", "seats", 3, 4),
        "dialogue_state": [{"slot": "time", "value": "9 pm"}, {"slot": "seats", "value": "2"}],
    },
]
WOZ_TURNS = [
    {
        "system_transcript": "",
        "transcript": "Cheap, and the number?",
        "belief_state": [
            {"act": "inform", "slots": [["price range", "cheap"], ["hospital-department", "eyes"]]},
            {"act": "request", "slots": [["slot", "phone"]]},
        ],
    },
    {"system_transcript": "Which area?", "transcript": "North", "turn_label": [["area", "north"]]},
]

ACTS = [
    {
        "Booking-Inform": [["Day", " Monday"], ["Name", "?"]],
        "Train-Inform": [["Dest", "Ely"], ["Dest", "Diss"]],
    },
    {
        "Hotel-Recommend": [["Price", "cheap"]],
        "Booking-Book": [["Stay", "2"]],
        "Hotel-NoOffer": [["Area", "west"]],
    },
    {},
]
METADATA = {
    "hotel": {
        "semi": {"type": "guest house", "parking": "free", "area": "north|east", "name": "not mentioned"},
        "book": {"booked": [], "day": "monday"},
    },
    "hospital": {"semi": {"department": "eyes"}},
}


def log(acts):
    entries = []
    for number, its_acts in enumerate(acts):
        reply = {"text": f"system {number}", "metadata": METADATA, "dialog_act": its_acts}
        entries += [{"text": f"user {number}", "metadata": {}}, reply]
    return {"log": [*entries, {"text": "unanswered", "metadata": {}}]}


def frames(name, service, slot):
    def user(text, service, values):
        frame = {"service": service, "state": {"slot_values": values}}
        return {"speaker": "USER", "utterance": text, "frames": [frame]}

    offer = {"service": service, "actions": [{"act": "OFFER", "slot": slot, "values": ["18:00", "19:00"]}]}
    turns = [
        user("At six pm", service, {slot: ["18:00", "six pm"]}),
        {"speaker": "SYSTEM", "utterance": "Let me see.", "frames": []},
        {"speaker": "SYSTEM", "utterance": "At 18:00?", "frames": [offer]},
        user("And a room", "hotel", {"parking": ["free"], "floor": ["2"]}),
        {"speaker": "SYSTEM", "utterance": "Goodbye.", "frames": []},
    ]
    return [{"dialogue_id": name, "turns": turns}]


def unified(dataset, split):
    acts = [
        {"intent": "recommend", "domain": "hotel", "slot": "name", "value": name} for name in ("Mill", "Inn")
    ]
    state = {"hotel": {"name": "mill|the mill", "price range": "cheap", "area": "", "floor": "2"}}
    turns = [
        {
            "speaker": "system",
            "utterance": "The Mill or the Inn?",
            "dialogue_acts": {"non-categorical": acts},
        },
        {"speaker": "user", "utterance": "The first", "state": state},
        {"speaker": "system", "utterance": "Goodbye."},
    ]
    ids = {"dialogue_id": f"{dataset}-0", "original_id": "SNG1.json"}
    return {"dataset": dataset, "data_split": split, "turns": turns, **ids}


OURS = """{"id": 7, "split": "Valid", "closing": "Goodbye.", "turns": [{"user": "Hello"}, {"system": "2.50?",
"user": "Yes", "state": {"price": 2.50, "wifi": true, "area": null, "food": "None",
"hotel-book day": "Monday"}, "informed": {"price": 2.50}, "accepted": {"price": ["2.5"]},
"spans": [{"slot": "price", "speaker": "system", "start": 0, "end": 4}]}]}""".replace("\n", " ")
TABLE = """\
Cinema calls
Dialogue ID;Turn;Split;Response;Assistant;User;film;time;notes
d1;1.0;;When?;Hm;" At 10:30; thanks";007;10:30:00;-
d1;0;;;;007 please;007;none;N/A
d2;0;test;;;Hello;;;
d2;1;;;;Storm 42;Storm 42;;
"""
DST_STAR = (
    "# Dialogue ID\tTurn Index\tLast Turn\tSystem Response\tUser Utterance\t"
    "hotel-book day\thotel-type\thotel-parking\thotel-area\t\n"
    'SNG1.json\t0\tTrue\t\t"a room\tnone\tfalse\ttrue\tdo not care\n'
)

FILES = {
    "sim": {"dev.json": [{"dialogue_id": "movies_1", "turns": SIM_TURNS}]},
    "woz": {"woz_validate_en.json": [{"dialogue_idx": 3, "dialogue": WOZ_TURNS}]},
    "multiwoz": {
        "data.json": {"SNG1.json": log(ACTS), "SNG2.json": log([{}, {}]), "MUL3.json": log([{}])},
        "system_acts.json": {"SNG2": {"1": ACTS[1], "2": "No Annotation"}},
        "valListFile.txt": "SNG2.json\n",
        "testListFile.txt": "MUL3.json\n",
    },
    "multiwoz by split": {"val.json": {"SNG1": log(ACTS)}},
    "multiwoz 2.2": {
        "test/dialogues_001.json": frames("SNG1.json", "taxi", "taxi-leaveat"),
        "dialog_acts.json": {"SNG1.json": {"2": {"dialog_act": ACTS[1]}}},
    },
    "schema-guided": {"dev/dialogues_001.json": frames("1_00000", "Films_1", "time"), "dev/schema.json": []},
    "unified": {"dialogues.json": [unified("multiwoz21", "validation"), unified("inns", "train")]},
    "json lines": {"calls.jsonl": OURS},
    "json list": {"calls.json": f"[{OURS}]"},
    "table": {"calls.csv": TABLE},
    "lone table": {"dev.tsv": "dialogue_id\tuser\nd1\tHello\nd2\tHi\nd1\tAgain\n"},
    "dst-star": {"dev.tsv": DST_STAR},
}
FRAME = {
    "dialogue_id": [1, 1],
    "user": ["Hi", "Two"],
    "state": [{}, {"seats": 2.0, "hotel-book day": "Monday"}],
}

# For each split: the start of its fingerprint, and its last closing, which a fingerprint leaves out.
VERSION_1 = {
    "demo": {
        "train": ("07532b80f692e368", "That's booked. Enjoy your day."),
        "dev": ("7e7ff138d7644848", "That's booked. Enjoy your day."),
        "test": ("bc073292797f5775", "All set. Enjoy your day."),
    },
    "frame": {"train": ("22afa5a9d9abfe34", "")},
    "sim": {"dev": ("ecede50c9a1b8db6", "")},
    "woz": {"dev": ("5ba4f3a5233ae119", "")},
    "multiwoz": {
        "train": ("360033ac735d392e", "system 2"),
        "dev": ("6826055ecc956404", "system 1"),
        "test": ("a646f16bee30c572", "system 0"),
    },
    "multiwoz by split": {"dev": ("360033ac735d392e", "system 2")},
    "multiwoz 2.2": {"test": ("5bc809aacbe3cab8", "Goodbye.")},
    "schema-guided": {"dev": ("4a1210a4cf8358e9", "Goodbye.")},
    "unified": {"train": ("304283774c40e7d5", "Goodbye."), "dev": ("fa4649c12e4dda0e", "Goodbye.")},
    "json lines": {"dev": ("39a0fbb3c8f93d46", "Goodbye.")},
    "json list": {"dev": ("39a0fbb3c8f93d46", "Goodbye.")},
    "table": {"train": ("e1322423af67665a", ""), "test": ("360addd01a30be8c", "")},
    "lone table": {"train": ("77fd6f52b767bab2", "")},
    "dst-star": {"dev": ("1c2603ee5d938761", "")},
}


def source_of(layout, folder):
    if layout == "demo":
        return "demo"
    if layout == "frame":
        return pd.DataFrame(FRAME)
    for name, content in FILES[layout].items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def load(source, **options):
    with warnings.catch_warnings(action="ignore", category=dst.DstWarning):
        return dst.load_corpus(source, **options)


def figures(corpus):
    return {split: (fingerprint(corpus[split])[:16], corpus[split][-1].closing) for split in corpus}


@pytest.mark.parametrize("layout", ["demo", "frame", *FILES])
def test_version_1_reads_as_the_release_did(layout, tmp_path):
    corpus = load(source_of(layout, tmp_path), reader_version=1)
    assert figures(corpus) == VERSION_1[layout]
    assert corpus.reader_version == 1


@pytest.mark.parametrize("layout", ["frame", *FILES])
def test_every_reader_is_told_the_version(layout, tmp_path, monkeypatch):
    told = []
    add = Reading.add

    def spy(reading, split, dialogue):
        told.append(reading.version)
        add(reading, split, dialogue)

    monkeypatch.setattr(Reading, "add", spy)
    monkeypatch.setattr(corpora, "READER_VERSION", 100)
    assert load(source_of(layout, tmp_path), reader_version=99).reader_version == 99
    assert set(told) == ({1, 99} if layout == "dst-star" else {99})  # its rows are read alike in all


def test_the_default_is_the_latest_version_and_a_corpus_keeps_its_own(monkeypatch):
    corpus = load(pd.DataFrame(FRAME))
    assert corpus.reader_version == corpora.READER_VERSION
    monkeypatch.setattr(corpora, "READER_VERSION", 100)
    assert load("demo", reader_version=99).reader_version == 99
    assert load(corpus, reader_version=99) is corpus and corpus.reader_version != 99


@pytest.mark.parametrize("version", [0, -1, 1.0, 1.5, "1", True, None])
def test_a_version_must_be_a_whole_number_from_1(version):
    with pytest.raises(dst.DstError, match=r"reader_version .* whole number from 1"):
        dst.load_corpus("demo", reader_version=version)


def test_a_later_releases_version_is_refused_before_any_file_is_looked_for(tmp_path):
    with pytest.raises(dst.DstError, match=r"later release.*Upgrade"):
        dst.load_corpus(tmp_path / "missing.jsonl", reader_version=corpora.READER_VERSION + 1)
