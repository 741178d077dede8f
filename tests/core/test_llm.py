import socket
import subprocess
import sys
import time
import warnings
from pathlib import Path
from threading import Barrier

import pytest

import dst_nb as dst


def test_a_busy_server_is_retried_and_the_reply_is_paid_for_once(llm_server, tmp_path):
    answers = iter([(429, {}), (503, {}), "<think>Hm.</think>Hello."])
    server = llm_server(lambda *_: next(answers))
    llm = dst.LLM("small", server.url, temperature=0.5)
    assert llm.ask("a private prompt") == ("Hello.", False)
    assert dst.LLM("small", server.url, temperature=0.5).ask("a private prompt").text == "Hello."
    assert [(each["key"], each["temperature"]) for each in server.requests] == [
        ("Bearer key-of-the-test", 0.5)
    ] * 3
    assert llm.usage == {"requests": 1, "prompt_tokens": 7, "completion_tokens": 3}
    (file,) = (tmp_path / "cache" / "llm").iterdir()
    assert "key-of" not in file.read_text() and "private" not in file.read_text()
    assert file.parent.stat().st_mode & 0o077 == 0


def test_the_cache_tells_requests_apart_and_survives_damage(llm_server, tmp_path):
    server = llm_server(lambda *_: "Hello.")
    dst.LLM("small", server.url, cache=False).ask("Hi")
    assert not (tmp_path / "cache").exists()
    for model, options in [("small", {}), ("large", {}), ("small", {"max_tokens": 5}), ("small", {})]:
        dst.LLM(model, server.url, **options).ask("Hi")
    assert len(server.requests) == 4
    for file in (tmp_path / "cache" / "llm").iterdir():
        file.write_text("{")
    assert dst.LLM("small", server.url).ask("Hi").text == "Hello."


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, {"error": {"message": "Bad key key-of-the-test"}}), "key is wrong or missing"),
        ((404, {"error": {"message": "No such model"}}), "Check the model's name"),
        ((429, {}), "rate limit"),
        ((200, "<html>Welcome</html>"), "no chat completion"),
        ((200, {"choices": []}), "no chat completion"),
    ],
)
def test_a_failure_is_named_without_the_key(llm_server, answer, message):
    server = llm_server(lambda *_: answer)
    with pytest.raises(dst.DstError, match=message) as caught:
        dst.LLM("small", server.url.replace("//", "//me:secret@")).ask("Hi")
    assert "key-of-the-test" not in str(caught.value) and "secret" not in str(caught.value)


def test_a_server_that_does_not_run_is_named(closed_port, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with pytest.raises(dst.DstError, match=rf"No answer from http://127\.0\.0\.1:{closed_port}/v1"):
        dst.LLM("small", f"http://127.0.0.1:{closed_port}/v1").ask("Hi")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Set OPENAI_API_KEY"),
        ({"base_url": ""}, "must be an address"),
        ({"base_url": "localhost:8000"}, "must be an address"),
        ({"base_url": "http://localhost:port"}, "must be an address"),
        ({"base_url": "http://localhost", "workers": 0}, "workers"),
        ({"base_url": "http://localhost", "api_key": "k"}, "environment"),
    ],
)
def test_bad_arguments_are_refused_before_any_request(monkeypatch, arguments, message):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(dst.DstError, match=message):
        dst.LLM("small", **arguments)


def test_structured_output_is_given_up_where_the_server_refuses_it(llm_server):
    server = llm_server(lambda _, body: (400, {}) if "response_format" in body else "{}")
    llm = dst.LLM("small", server.url)
    assert [llm.ask(prompt, {"type": "object"}).text for prompt in "ab"] == ["{}", "{}"]
    assert ["response_format" in each for each in server.requests] == [True, False, False]


def test_requests_run_at_once_and_a_failed_job_resumes(llm_server):
    together = Barrier(2, timeout=20)

    def answer(prompt, _):
        if prompt in "ab":
            together.wait()
        return (401, {}) if prompt == "c" else prompt.upper()

    server = llm_server(answer)
    llm = dst.LLM("small", server.url, workers=2)
    with pytest.raises(dst.DstError, match="key"):
        llm.map(llm.ask, "abc", "asking")
    server.answer = lambda prompt, _: prompt.upper()
    assert [reply.text for reply in llm.map(llm.ask, "abc", "asking")] == ["A", "B", "C"]
    assert len(server.requests) == 4


@pytest.fixture
def real_server(tmp_path):
    """`transformers serve` on loopback, with a model that is too small to do more than answer."""
    from huggingface_hub import snapshot_download

    model = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"]
    )
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device", "cpu"]
    command += ["--dtype", "float32", "--host", "127.0.0.1", "--port", str(port)]
    log = tmp_path / "server.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            for _ in range(900):
                with socket.socket() as probe:
                    if process.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            assert process.poll() is None, log.read_text()
            yield model, f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def test_a_real_server_speaks_the_protocol(real_server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    llm = dst.LLM(*real_server, cache=False, max_tokens=3)
    reply = llm.ask("Count from one to twenty.")
    assert reply.text.strip() and reply.is_cut
    assert llm.usage["prompt_tokens"] > 0 and llm.usage["completion_tokens"] == 3
    tracker = dst.Tracker.prompted({"slots": {"pet": {}}}, llm)
    with warnings.catch_warnings(action="ignore", category=dst.DstWarning):
        (prediction,) = tracker.track([dst.Dialogue("cat", [dst.Turn(user="My cat is ill.")])])
    assert prediction.predicted == {"(unreadable)": "yes"}  # three tokens are no state
