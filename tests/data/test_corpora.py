"""Our own formats, as people save them and as they get damaged, and what a corpus says about itself."""

import gzip
import hashlib
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dst_nb as dst
from dst_nb.core.dialogues import Origin, Span, text_of
from dst_nb.data import reading
from dst_nb.data.corpora import SOURCES, Source, with_dev

TABLE = 'dialogue_id,turn,system,user,film,note\nd1,0,,"007, at 10:30 NA",007,NA\nd1,1,Price?,2.50,007,2.50\n'


TURNS = (
    dst.Turn("", "007, at 10:30 NA", {"film": "007", "note": "NA"}),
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
        ("fence.jsonl", f"```json\n{LINE}\n```", "line 1.*code fence"),
        ("error.csv", TABLE.replace("Price?", "#NAME?"), "line 3.*spreadsheet's error"),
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
    corpus.source = "mine.csv"
    divided = with_dev(corpus)
    assert set(map(text_of, divided["train"])).isdisjoint(map(text_of, divided["dev"]))
    assert sorted(divided["train"] + divided["dev"], key=train.index) == train
    assert divided["test"] == corpus["test"] and divided.source == "mine.csv"


def test_an_unknown_layout_names_the_known_ones(file):
    with pytest.raises(dst.DstError, match=r"unknown layout.*sim-M"):
        dst.load_corpus(file("gen.json", [{"dialogue_id": "g", "turns": [{"user_utterance": "Hi"}]}]))


def test_variants_and_ontologies_in_an_archive_are_no_dialogues(tmp_path, recwarn):
    record = json.dumps(
        [{"dialogue_id": "1", "turns": [{"speaker": "USER", "utterance": "Hi", "frames": []}]}]
    )
    with zipfile.ZipFile(tmp_path / "sgd.zip", "w") as archive:
        for folder in ("repo/train", "repo/variants/v1/train"):
            archive.writestr(f"{folder}/dialogues_001.json", record)
    assert len(dst.load_corpus(tmp_path / "sgd.zip")["train"]) == 1 and "deeper" in str(recwarn.pop().message)
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("x/train.tsv", "dialogue_id\tuser\na\tHi\n")
        archive.writestr("x/ontology-modified.json", "{}")
    assert list(dst.load_corpus(tmp_path / "table.zip")) == ["train"] and not recwarn


def test_not_applicable_is_unfilled(tmp_path):
    line = json.dumps(
        {"id": "d", "turns": [{"user": "Hi", "state": {"a": "N/A", "b": float("nan"), "c": "NA"}}]}
    )
    assert load(tmp_path, "own.jsonl", line)["train"][0].turns[0].state == {"c": "NA"}


TURN = {"system_transcript": "", "transcript": "hello", "belief_state": []}
CONTENT = json.dumps([{"dialogue_idx": 0, "dialogue": [TURN]}]).encode()
LOGIN = b"\n<!DOCTYPE html><title>Sign in</title>"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves the corpus woz2 on loopback, after any `faults`, with an empty cache and no data folder."""
    answers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers.pop(0) if answers else (200, CONTENT)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("DST_NB_DATA", raising=False)
    monkeypatch.setenv("DST_NB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)

    def pin(digest, port=server.server_port, faults=()):
        answers.extend(faults)
        source = Source(f"http://127.0.0.1:{port}/", {"woz_train_en.json": digest})
        monkeypatch.setitem(SOURCES, "woz2", source)

    yield pin
    server.shutdown()
    server.server_close()


def test_a_download_is_tried_again(publish):
    publish(None, faults=[(503, b""), (200, LOGIN)])
    assert len(dst.load_corpus("woz2")["train"]) == 1


def test_a_login_page_is_not_kept(publish, tmp_path):
    publish(None, faults=[(200, LOGIN)] * 3)
    with pytest.raises(dst.DstError, match="login page"):
        dst.load_corpus("woz2")
    assert not list((tmp_path / "cache" / "woz2").iterdir())
    (tmp_path / "cache" / "woz2" / "woz_train_en.json").write_bytes(LOGIN)
    assert len(dst.load_corpus("woz2")["train"]) == 1


def test_a_corpus_is_downloaded_once(publish, closed_port):
    publish(digest := hashlib.sha256(CONTENT).hexdigest())
    assert dst.load_corpus("woz2")["train"][0].turns[0].user == "hello"
    publish(digest, closed_port)
    assert dst.load_corpus("WOZ2")["train"][0].turns[0].user == "hello"


def test_a_wrong_checksum_is_refused(publish, tmp_path):
    publish("0" * 64)
    with pytest.raises(dst.DstError, match="checksum did not match"):
        dst.load_corpus("woz2")
    assert not list((tmp_path / "cache").rglob("*.json"))


def test_a_failed_download_says_which_files_to_put_where(publish, closed_port, tmp_path, monkeypatch):
    publish(None, closed_port)
    with pytest.raises(
        dst.DstError, match=r"Fetch woz_train_en\.json .* folder named woz2, and set DST_NB_DATA"
    ):
        dst.load_corpus("woz2")
    (tmp_path / "data" / "woz2").mkdir(parents=True)
    (tmp_path / "data" / "woz2" / "woz_train_en.json").write_bytes(CONTENT)
    monkeypatch.setenv("DST_NB_DATA", str(tmp_path / "data"))
    assert len(dst.load_corpus("woz2")["train"]) == 1


@pytest.mark.parametrize("name", ["sim-m", "sim-r", "woz2"])
def test_the_pinned_checksums_are_those_of_the_real_files(real_data, real_corpus, name):
    real_corpus(name)
    pinned = {file: digest for file, digest in SOURCES[name].files.items() if digest}
    assert pinned == {
        file: hashlib.sha256((real_data / name / file).read_bytes()).hexdigest() for file in pinned
    }
