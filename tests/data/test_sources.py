import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import dst_nb as dst
from dst_nb.data.corpora import SOURCES, Source

TURN = {"system_transcript": "", "transcript": "hello", "belief_state": []}
CONTENT = json.dumps([{"dialogue_idx": 0, "dialogue": [TURN]}]).encode()


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves a file on loopback as the corpus woz2, with an empty cache and no data folder."""
    (tmp_path / "woz_train_en.json").write_bytes(CONTENT)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.delenv("DST_NB_DATA", raising=False)
    monkeypatch.setenv("DST_NB_CACHE", str(tmp_path / "cache"))

    def pin(digest, port=server.server_port):
        source = Source(f"http://127.0.0.1:{port}/", {"woz_train_en.json": digest})
        monkeypatch.setitem(SOURCES, "woz2", source)

    yield pin
    server.shutdown()
    server.server_close()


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
