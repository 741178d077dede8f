"""Our own formats, as people save them and as they get damaged, and what a corpus says about itself."""

import gzip
import json
import warnings
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.core.dialogues import Origin, Span, text_of
from dst_nb.data import reading
from dst_nb.data.corpora import with_dev

TABLE = 'dialogue_id,turn,system,user,film,note\nd1,0,,"007, at 10:30",007,NA\nd1,1,Price?,2.50,007,2.50\n'


TURNS = (
    dst.Turn("", "007, at 10:30", {"film": "007", "note": "NA"}),
    dst.Turn("Price?", "2.50", {"film": "007", "note": "2.50"}),
)


LINE = json.dumps({"id": "d1", "turns": [{"user": "hi", "state": {"area": "north"}}]})


def load(folder, name, content, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return dst.load_corpus(folder / name, **options)


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        "Cinema calls,,,,,\n\n" + TABLE.replace("\nd1,1", "\n,,,,,\nd1,1") + "\n\n",
        TABLE.replace(",", ";").replace("007; at", "007, at"),
        TABLE.replace("dialogue_id,turn,system,user", "Dialogue ID, Turn, SYSTEM, User"),
        "\n".join(TABLE.splitlines()[index] for index in (0, 2, 1)),
        TABLE.replace("\n", ",\n"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert load(tmp_path, "calls.csv", content)["train"] == [dst.Dialogue("d1", TURNS)]


def test_the_dst_star_table_is_decoded(tmp_path):
    header = "# Dialogue ID\tTurn Index\tLast Turn\tSystem Response\tUser Utterance\t"
    slots = "hotel-book day\thotel-type\thotel-parking\thotel-area\t\n"
    row = 'SNG1.json\t0\tTrue\t\t"a room\tnone\tfalse\ttrue\tdo not care\n'
    corpus = load(tmp_path, "dev.tsv.gz", gzip.compress((header + slots + row).encode()))
    state = {"hotel-type": "guesthouse", "hotel-parking": "yes", "hotel-area": "dontcare"}
    assert corpus["dev"] == [dst.Dialogue("SNG1", [dst.Turn("", '"a room', state)])]


def test_another_encoding_is_named_and_can_be_given(tmp_path):
    content = TABLE.replace("Price", "Coût").encode("cp1252")
    with pytest.raises(dst.DstError, match=r"not utf-8 text.*`encoding` option"):
        load(tmp_path, "calls.csv", content)
    assert load(tmp_path, "calls.csv", content, encoding="cp1252")["train"][0].turns[1].system == "Coût?"


def test_json_as_people_type_it(tmp_path):
    line = '{"id": 7, "split": "Valid", "turns": [{"system": null, "user": "x", "state": %s}]}\r\n\r\n'
    state = '{"price": 2.50, "wifi": true, "area": null, "food": "none", "hotel-book day": "Monday"}'
    (dialogue,) = load(tmp_path, "typed.jsonl", line % state)["dev"]
    assert dialogue.id == "7"
    assert dialogue.turns[0].state == {"price": "2.50", "wifi": "true", "hotel-bookday": "Monday"}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_json_lines_with_any_line_ends(tmp_path, end):
    corpus = load(tmp_path, "two.jsonl", LINE + end + LINE.replace("d1", "d2").replace("hi", "a\u2028b"))
    assert [dialogue.turns[0].user for dialogue in corpus["train"]] == ["hi", "a\u2028b"]


def test_a_misspelt_field_is_reported(tmp_path):
    with pytest.warns(dst.DstWarning, match=r"unknown fields that were ignored: 1 \(states\)"):
        load(tmp_path, "typo.jsonl", LINE.replace("state", "states"))


@given(st.text(min_size=1), st.text())
def test_every_field_survives_saving(tmp_path_factory, user, system):
    spans, source = (Span("slot", "user", 0, 1),), {"user": Origin("d0", 3)}
    turn = dst.Turn(system, user, {"slot": f"a{user}"}, {}, spans, {"slot": ("b",)}, source)
    corpus = dst.Corpus({"test": [dst.Dialogue("d1", [turn, dst.Turn(user=user)], closing=system)]})
    dst.save_corpus(corpus, path := tmp_path_factory.getbasetemp() / "saved.jsonl")
    assert dst.load_corpus(path).splits == corpus.splits


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.jsonl", f"{LINE}\n{LINE[:30]}", r"cut\.jsonl, line 2.*cut short"),
        ("cut.json", '[{"dialogue_idx": 1, "dialo', r"cut\.json, line 1.*cut short"),
        ("cut.tsv.gz", gzip.compress(TABLE.encode())[:-12], "cut short"),
        ("cut.zip", b"PK\x03\x04", "cut short"),
        ("cut.csv", TABLE[:-15], "line 3 has 3 cells for 6 columns"),
        ("empty.jsonl", "", "holds no dialogues"),
        ("other.json", '{"name": "a package"}', "unknown layout"),
        ("notes.txt", "hello", "unknown layout"),
        ("deep.jsonl", '{"a":' * 200_000, "nested too deeply"),
        ("array.jsonl", f"[{LINE}]", r"a JSON list.*end in \.json"),
        ("total.csv", TABLE + "Total,1,,,,2.50\n", "dialogue Total: it has no utterance"),
        (
            "no_user.jsonl",
            LINE.replace('"user"', '"system"'),
            "dialogue d1, turn 0: the field 'user' is missing",
        ),
        ("list.jsonl", LINE.replace('"north"', '["a"]'), r"turn 0: state\.area"),
        ("long.jsonl", LINE.replace("hi", "x" * 100_001), "limit of 100,000 characters"),
        ("half.jsonl", LINE.replace("hi", r"\ud83d"), "line 1"),
        ("headless.csv", "a,b\n1,2\n", "no header with the columns dialogue_id and user"),
        ("twice.csv", TABLE.replace("d1,1", "d1,0"), "line 3: dialogue d1 has turn 0 twice"),
        ("comma.csv", TABLE.replace('"', ""), "line 2 has 7 cells.*needs quotes"),
        ("turns.csv", "dialogue_id,user\n" + "d1,hi\n" * 10_001, "10,001 turns"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 16 else "",
)
def test_bad_files_get_a_message_with_the_place(tmp_path, name, content, message):
    with pytest.raises(dst.DstError, match=message) as caught:
        load(tmp_path, name, content)
    assert name in str(caught.value)


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 1000)
    with pytest.raises(dst.DstError, match="unpacks to more than the limit"):
        load(tmp_path, "huge.jsonl.gz", gzip.compress(b" " * 2000))


@given(st.sampled_from([("a.csv", TABLE), ("a.jsonl", LINE), ("a.json", f"[{LINE}]")]), st.data())
def test_a_damaged_file_gives_a_corpus_or_our_error(tmp_path_factory, sample, data):
    name, content = sample
    start = data.draw(st.integers(0, len(content)))
    damaged = content[:start] + data.draw(st.text('",{}[]\n0x', max_size=2)) + content[start + 2 :]
    with suppress(dst.DstError), warnings.catch_warnings(action="ignore"):
        assert load(tmp_path_factory.getbasetemp(), name, damaged)["train"][0].turns


def test_describe_reports_what_would_spoil_a_score(tmp_path):
    rows = [
        "d1,train,Anywhere,Don't care,",
        "d2,train,North,north,",
        "d1,test,Thai,,thai",
        "d3,test,NORTH,north,",
    ]
    (tmp_path / "mine.csv").write_text("\n".join(["dialogue_id,split,user,area,food", *rows]))
    description = dst.describe(tmp_path / "mine.csv")
    found = description.to_dict()
    assert (found["duplicate_ids"], found["shared_dialogues"]) == (["d1"], {"train and test": ["d3"]})
    assert found["unseen_slots"] == {"test": ["food"]}
    assert found["normalised"] == [
        {"slot": "area", "value": "Don't care", "normalised": "dontcare", "turns": 1}
    ]
    assert "no dev split" in repr(description)


@pytest.mark.parametrize(
    ("folder", "settings"), [("sim-M", {"slot_value_dropout": 0.3}), ("sim-r", {}), ("calls", {})]
)
def test_published_settings_go_with_the_known_corpus_alone(tmp_path, monkeypatch, folder, settings):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "train.jsonl").write_text(LINE)
    monkeypatch.setenv("DST_NB_DATA", str(tmp_path))
    by_name = dst.load_corpus(folder.lower())
    assert by_name.published_settings == settings
    by_name.published_settings["epochs"] = 1  # must not reach the next corpus
    assert dst.load_corpus(tmp_path / folder).published_settings == settings


@given(st.lists(st.sampled_from("abcdefghijklmnop"), min_size=2).filter(lambda texts: len(set(texts)) > 1))
def test_a_held_out_dev_split_shares_no_text_with_train_and_loses_nothing(texts):
    train = [dst.Dialogue(f"d{number}", [dst.Turn(user=text)]) for number, text in enumerate(texts)]
    corpus = dst.Corpus({"train": train, "test": train[:1]})
    corpus.reader_version = 1
    divided = with_dev(corpus)
    assert set(map(text_of, divided["train"])).isdisjoint(map(text_of, divided["dev"]))
    assert sorted(divided["train"] + divided["dev"], key=train.index) == train
    assert divided["test"] == corpus["test"] and divided.reader_version == 1
