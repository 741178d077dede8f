import json
import zipfile

import pytest

import dst_nb as dst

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
