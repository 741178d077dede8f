import json
import zipfile

import pytest

import dst_nb as dst
from dst_nb.data.multiwoz import release_in

pytestmark = pytest.mark.filterwarnings("ignore:.*without acts")

ACTS = [
    {"Hotel-Recommend": [["Name", "Old Mill"], ["Price", "cheap"]], "Hotel-Request": [["Area", "?"]]},
    {"Booking-Book": [["Day", "monday"], ["Ref", "X1"]], "Train-NoOffer": [["Dest", "Ely"]]},
    {"general-bye": [["none", "none"]]},
]


def record(inline):
    log = []
    for number, acts in enumerate(ACTS):
        hotel = {"semi": {"priceRange": "cheap", "parking": "free"}, "book": {"booked": [], "day": ""}}
        reply = {"text": f"system {number}", "metadata": {"hotel": hotel}}
        log += [{"text": f"user {number}", "metadata": {}}, reply | ({"dialog_act": acts} if inline else {})]
    return {"goal": {}, "log": log}


def official_zip(path, acts_file, ending):
    names = ["SNG1", "SNG2", "MUL3"]
    with zipfile.ZipFile(path, "w") as archive:
        data = {f"{name}.json": record(inline=acts_file is None) for name in names}
        archive.writestr("MULTIWOZ2 2/data.json", json.dumps(data))
        archive.writestr("__MACOSX/MULTIWOZ2 2/._data.json", b"\x00\x05")
        archive.writestr("MULTIWOZ2 2/train_db.json", "[]")
        archive.writestr(f"MULTIWOZ2 2/valListFile.{ending}", "SNG2.json\n")
        archive.writestr(f"MULTIWOZ2 2/testListFile.{ending}", "MUL3.json\r\n")
        if acts_file:
            turns = {"1": ACTS[0], "2": ACTS[1], "3": "No Annotation"}
            archive.writestr(f"MULTIWOZ2 2/{acts_file}", json.dumps(dict.fromkeys(names, turns)))
    return path


@pytest.mark.parametrize(
    ("acts_file", "ending"), [(None, "txt"), ("dialogue_acts.json", "json"), ("system_acts.json", "txt")]
)
def test_every_kind_of_acts_gives_the_same_inform_memory(tmp_path, acts_file, ending):
    corpus = dst.load_corpus(official_zip(tmp_path / "multiwoz.zip", acts_file, ending))
    assert {split: corpus[split][0].id for split in corpus} == {
        "train": "SNG1",
        "dev": "SNG2",
        "test": "MUL3",
    }
    dialogue = corpus["dev"][0]
    assert [turn.informed for turn in dialogue.turns] == [
        {},
        {"hotel-name": "Old Mill", "hotel-pricerange": "cheap"},
        {"hotel-bookday": "monday"},
    ]
    assert (dialogue.turns[1].system, dialogue.turns[1].user, dialogue.closing) == (
        "system 0",
        "user 1",
        "system 2",
    )
    assert dialogue.turns[0].state == {"hotel-pricerange": "cheap", "hotel-parking": "yes"}


def test_zip_folder_and_data_file_read_alike(tmp_path):
    archive = official_zip(tmp_path / "multiwoz.zip", "system_acts.json", "txt")
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(tmp_path)
    for path in (tmp_path, tmp_path / "MULTIWOZ2 2", tmp_path / "MULTIWOZ2 2" / "data.json"):
        assert dst.load_corpus(path).splits == dst.load_corpus(archive).splits


def test_gaps_are_counted_in_one_warning(tmp_path):
    (tmp_path / "data.json").write_text(json.dumps({"SNG1.json": record(True), "SNG2.json": record(False)}))
    (tmp_path / "valListFile.txt").write_text("SNG2.json\nSNG9.json\n")
    with pytest.raises(dst.DstError, match=r"Put testListFile\.txt"):
        dst.load_corpus(tmp_path)
    (tmp_path / "testListFile.txt").write_text("")
    with pytest.warns(
        dst.DstWarning, match=r"without acts: 1 \(SNG2\).*not in the data: 1 \(SNG9\)"
    ) as caught:
        corpus = dst.load_corpus(tmp_path)
    assert len(caught) == 1
    assert corpus["dev"][0].turns[1].informed is None


def states(corpus):
    (dialogue,) = (each for split in corpus for each in corpus[split])
    return [turn.state for turn in dialogue.turns]


def log(metadata):
    return {"D1.json": {"log": [{"text": "A taxi"}, {"text": "Yes", "metadata": metadata}]}}


def test_multiwoz_as_others_convert_it(file):
    listed = log({"taxi": {"semi": {"leaveAt": ["10:00"], "arriveBy": []}}})
    assert states(dst.load_corpus(file("test.json", listed))) == [{"taxi-leaveat": "10:00"}]
    assert states(dst.load_corpus(file("test.json", log({"Zug": {"semi": {"Tag": "Montag"}}})))) == [
        {"Zug-Tag": "Montag"}
    ]
    with pytest.warns(dst.DstWarning, match="valListFile"):
        (turn,) = dst.load_corpus(file("few.json", log({"train": {"semi": {"day": "monday|friday"}}})))[
            "train"
        ][0].turns
    assert {turn.state["train-day"], *turn.accepted["train-day"]} == {"monday", "friday", "monday|friday"}


def test_woz_with_turn_labels_only_and_as_trade_writes_multiwoz(file):
    def woz(name, *labels):
        turns = [{"system_transcript": "", "transcript": "Hi", "turn_label": each} for each in labels]
        return dst.load_corpus(file("woz.json", [{"dialogue_idx": name, "dialogue": turns}]))

    assert states(woz(1, [["food", "thai"], ["request", "phone"]], [["area", "east"]]))[1] == {
        "food": "thai",
        "area": "east",
    }
    with pytest.warns(dst.DstWarning, match="police-name"):
        assert states(woz("D1.json", [["police-name", "x"], ["train-book people", "2"]])) == [
            {"train-bookpeople": "2"}
        ]


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("multiwoz20", "2.0"),
        ("a/MultiWOZ_2.1.zip", "2.1"),
        ("mwz2.1/x", "2.1"),
        ("MULTIWOZ2 2", None),
        ("multiwoz2024", None),
    ],
)
def test_the_release_is_named_only_where_it_is_known(name, release):
    assert release_in(name) == (release and f"MultiWOZ {release}")
