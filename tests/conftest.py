import json
import os
import socket
import warnings
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from hypothesis import settings

import dst_nb as dst
from dst_nb.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps the tests' downloads out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DST_NB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real corpora. A test that asks for it skips without one."""
    if not os.environ.get("DST_NB_DATA"):
        pytest.skip("needs the real corpora: set DST_NB_DATA to their folder")
    return Path(os.environ["DST_NB_DATA"])


@pytest.fixture(scope="session")
def real_corpus(real_data):
    """Loads a real corpus, once."""
    loaded = {}

    def load(name):
        if not (real_data / name).exists():
            pytest.skip(f"needs the folder {name} in DST_NB_DATA")
        if name not in loaded:
            with warnings.catch_warnings(action="ignore", category=dst.DstWarning):
                loaded[name] = dst.load_corpus(name)
        return loaded[name]

    return load


@pytest.fixture
def closed_port():
    """A loopback port on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    from dst_nb.models.encoder import save_tiny_encoder

    return save_tiny_encoder(tmp_path_factory.mktemp("tiny"), width=64)


@pytest.fixture(scope="session")
def demo():
    return dst.load_corpus("demo")


@pytest.fixture(scope="session")
def small_corpus(demo):
    return dst.Corpus({"train": demo["train"][:12], "dev": demo["dev"][:4], "test": demo["test"][:4]})


@pytest.fixture(scope="session")
def brief(tiny_encoder):
    """Arguments of `train` for a run of a few steps."""
    return {"encoder": tiny_encoder, "epochs": 2, "min_epoch_steps": 0, "progress": False}


@pytest.fixture(scope="session")
def trained(tmp_path_factory, tiny_encoder):
    """A run that has learnt enough of the demo corpus to use its gates."""
    return dst.train(
        "demo",
        out=tmp_path_factory.mktemp("trained"),
        encoder=tiny_encoder,
        epochs=6,
        history_turns=1,
        learning_rate=3e-3,
        head_learning_rate=5e-3,
        freeze_embeddings=False,
        precision="fp32",
        progress=False,
    )


@pytest.fixture
def cut_off():
    """A block in which a run is interrupted after its first checkpoint."""
    from dst_nb.training import callbacks

    save = callbacks.save_tensors

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    @contextmanager
    def block():
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(callbacks, "save_tensors", save_and_stop)
            yield

    return block


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in `tmp_path`, and gives its status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as caught:
            main([str(argument) for argument in arguments])
        return caught.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def study_file(tmp_path, small_corpus, tiny_encoder):
    """Writes a study of brief runs, with more lines, beside its corpus."""
    dst.save_corpus(small_corpus, tmp_path / "mine.jsonl")

    def write(more):
        usual = (
            f'corpus = "mine.jsonl"\nencoder = {json.dumps(tiny_encoder)}\nepochs = 2\nmin_epoch_steps = 0\n'
        )
        (tmp_path / "study.toml").write_text(usual + more)
        return tmp_path / "study.toml"

    return write


@pytest.fixture
def same_numbers():
    """Whether two results agree in all but their times, the hardware and the order of their runs."""

    def tables(results):
        runs = results.runs.drop(columns=["seconds", "hardware"])
        every = (runs, results.slots, results.values, results.domains, results.curves)
        return [table.sort_values("run", kind="stable", ignore_index=True) for table in every]

    return lambda ours, theirs: all(
        one.equals(other) for one, other in zip(tables(ours), tables(theirs), strict=True)
    )


@pytest.fixture(scope="session")
def trackers(trained):
    """A tracker of each network. The schema network is the shipped starter."""
    slots = {"pet": {"values": ["dog", "cat"], "closed": True}, "owner": {}, "time": {"type": "time"}}
    return {"trippy": trained.tracker, "schema": dst.Tracker.zero_shot({"slots": slots})}


@pytest.fixture
def llm_server(tmp_path, monkeypatch):
    """Starts a stand-in for a chat server on loopback, whose `answer` takes a request's prompt and body.

    It gives the reply's text, or a status and a body. The server has its `url` and the `requests` so far.
    """
    monkeypatch.setenv("DST_NB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-the-test")
    servers = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.requests.append(body | {"key": self.headers["Authorization"]})
            answer = self.server.answer(body["messages"][0]["content"], body)
            if isinstance(answer, str):
                choice = {"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
                answer = 200, {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
            status, content = answer
            self.send_response(status)
            self.send_header("Content-Type", "text/html" if isinstance(content, str) else "application/json")
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())

        def log_message(self, *arguments):
            pass

    def start(answer):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.answer, server.requests = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
