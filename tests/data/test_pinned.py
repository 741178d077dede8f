"""Every layout keeps its fingerprints, by which stored runs and published scores know their corpora."""

import json
import warnings

import pandas as pd
import pytest

import dst_nb as dst
from dst_nb.core.dialogues import fingerprint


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
PINNED = {
    "demo": {
        "train": ("07532b80f692e368", "That's booked. Enjoy your day."),
        "dev": ("7e7ff138d7644848", "That's booked. Enjoy your day."),
        "test": ("bc073292797f5775", "All set. Enjoy your day."),
    },
    "frame": {"train": ("22afa5a9d9abfe34", "")},
    "sim": {"dev": ("ecede50c9a1b8db6", "")},
    "woz": {"dev": ("ec5201a3a3ac8bdc", "")},
    "multiwoz": {
        "train": ("f9ab85c4732ddde0", "system 2"),
        "dev": ("138aff359a164efb", "system 1"),
        "test": ("15908e775b56f808", "system 0"),
    },
    "multiwoz by split": {"dev": ("f9ab85c4732ddde0", "system 2")},
    "multiwoz 2.2": {"test": ("5bc809aacbe3cab8", "Goodbye.")},
    "schema-guided": {"dev": ("4a1210a4cf8358e9", "Goodbye.")},
    "unified": {"train": ("304283774c40e7d5", "Goodbye."), "dev": ("fa4649c12e4dda0e", "Goodbye.")},
    "json lines": {"dev": ("39a0fbb3c8f93d46", "Goodbye.")},
    "json list": {"dev": ("39a0fbb3c8f93d46", "Goodbye.")},
    "table": {"train": ("0bcb57d76216a1f7", ""), "test": ("0c4cb650b1e853e7", "")},
    "lone table": {"dev": ("77fd6f52b767bab2", "")},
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


@pytest.mark.parametrize("layout", PINNED)
def test_a_layout_reads_as_it_did(layout, tmp_path):
    assert figures(load(source_of(layout, tmp_path))) == PINNED[layout]
