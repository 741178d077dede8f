"""A stored result is never wrong, stale or lost."""

import errno
import json
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Barrier

import pytest
from filelock import FileLock

import dst_nb as dst
from dst_nb.core import run_folder
from dst_nb.core.files import write_lines
from dst_nb.data import corpora
from dst_nb.training import trainer
from dst_nb.training.settings import TrackerRunSettings
from dst_nb.training.tracker import TRACKER, TrackerKind

GENERATOR = {
    "layers": 1,
    "width": 32,
    "epochs": 1,
    "epoch_steps": 2,
    "max_reply_length": 4,
    "progress": False,
}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def edit(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


@pytest.fixture
def mine(small_corpus, tmp_path):
    dst.save_corpus(small_corpus, tmp_path / "mine.jsonl")
    return tmp_path / "mine.jsonl"


@pytest.fixture
def train(mine, brief, tmp_path):
    return lambda **more: dst.train(mine, **{"out": tmp_path / "run", "epoch_steps": 2} | brief | more)


@pytest.fixture
def copied(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "copied")


def test_a_run_that_finishes_while_another_is_being_built_is_left_alone(train, tmp_path, monkeypatch):
    build, finished = TrackerKind.build, {}

    def build_slowly(*arguments):
        monkeypatch.setattr(TrackerKind, "build", build)
        train()
        finished.update(contents(tmp_path / "run"))
        monkeypatch.setattr(trainer, "update", None)  # any more training fails
        return build(*arguments)

    monkeypatch.setattr(TrackerKind, "build", build_slowly)
    assert train().result and contents(tmp_path / "run") == finished


def test_two_writers_of_one_file_do_not_collide(tmp_path):
    both_writing = Barrier(2)

    def lines(text):
        yield text
        both_writing.wait(timeout=30)
        yield text

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda text: write_lines(tmp_path / "file", lines(text)), ["one", "other"]))
    assert contents(tmp_path) in ({Path("file"): b"one\none\n"}, {Path("file"): b"other\nother\n"})


def test_evaluations_at_once_all_succeed_and_leave_a_whole_one(train):
    runs = [dst.Run(train().path) for _ in range(4)]
    assert all(run.tracker for run in runs)
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(lambda run: run.evaluate(progress=False).to_dict(), runs))
    assert all(each["sa"] == dst.score(runs[0]).sa for each in scores)


def test_an_evaluation_from_before_resuming_is_stale_until_it_is_made_again(train, tmp_path, cut_off):
    faster = {"learning_rate": 1e-2, "head_learning_rate": 5e-2, "dev_dialogues": 1}
    with cut_off():
        train(**faster)
    run = dst.Run(tmp_path / "run")
    with pytest.warns(dst.DstWarning, match="has not finished"):
        early = run.evaluate(progress=False)
    assert dst.score(run).predictions == early.predictions
    assert train(**faster).result["best_epoch"] == 2
    with pytest.raises(dst.DstError, match="made by an earlier model"):
        dst.score(run)
    late = run.evaluate(progress=False)  # the object that had loaded the early model
    assert late.predictions != early.predictions
    assert late.predictions == dst.Run(run).evaluate(progress=False).predictions == dst.score(run).predictions


@pytest.mark.parametrize("named", [False, True])
def test_changed_test_rows_take_the_place_of_the_old_and_lose_nothing(train, mine, small_corpus, named):
    run = train()
    before = run.evaluate(progress=False).turns
    dst.save_corpus(dst.Corpus(small_corpus.splits | {"test": small_corpus["test"][:1]}), mine)
    with pytest.warns(dst.DstWarning, match="have changed since"):
        after = run.evaluate(corpus=mine if named else None, progress=False).turns
    assert dst.score(run).turns == after == len(small_corpus["test"][0].turns) < before
    (kept,) = (run.path / "predictions").glob("earlier-*-test.jsonl")
    assert dst.score(kept).turns == before


def test_a_part_of_the_runs_own_corpus_does_not_take_its_place(train, mine):
    run = train()
    whole = run.evaluate(progress=False).turns
    part = dst.load_corpus(mine)
    part.splits["test"] = part["test"][:1]
    assert run.evaluate(corpus=part, progress=False).turns < whole == dst.score(run).turns


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json"])
def test_a_missing_or_changed_file_of_a_model_is_named(copied, name):
    file = copied / "model" / name
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert dst.Tracker.load(copied).slots
    edit(file, lambda record: record.update(do_lower_case=False))
    with pytest.raises(dst.DstError, match=f"{name} has changed"):
        dst.Tracker.load(copied)
    file.unlink()
    with pytest.raises(dst.DstError, match=f"{name} is missing"):
        dst.Tracker.load(copied)
    edit(copied / "model" / "tracker.json", lambda record: record.pop("files"))  # as in format version 1
    with pytest.raises(dst.DstError, match=f"{name} is missing"):
        dst.Tracker.load(copied)


def test_a_generator_without_its_tokenizers_settings_is_refused(mine, tmp_path):
    run = dst.train_generator(mine, out=tmp_path / "run", **GENERATOR)
    (run.path / "model" / "tokenizer_config.json").unlink()
    with pytest.raises(dst.DstError, match=r"tokenizer_config\.json is missing"):
        dst.Generator.load(run)


def test_a_generator_notices_other_closing_utterances(small_corpus, tmp_path):
    dst.train_generator(small_corpus, out=tmp_path, **GENERATOR)
    edited = [replace(dialogue, closing="Cheerio.") for dialogue in small_corpus["train"]]
    with pytest.raises(dst.DstError, match="holds another run: the closings"):
        dst.train_generator(dst.Corpus(small_corpus.splits | {"train": edited}), out=tmp_path, **GENERATOR)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer_config.json"])
def test_a_changed_local_encoder_is_noticed_and_a_deleted_one_is_not_needed(
    train, tiny_encoder, tmp_path, name
):
    encoder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    result = train(encoder=encoder).result
    (encoder / name).write_bytes((encoder / name).read_bytes()[:-1] + b"!")
    with pytest.raises(dst.DstError, match="holds another run: the encoder digest"):
        train(encoder=encoder)
    shutil.rmtree(encoder)
    assert train(encoder=encoder).result == result


def test_a_finished_run_from_other_code_says_so_and_a_restart_keeps_it(train, tmp_path, monkeypatch):
    train().evaluate(progress=False)
    before = contents(tmp_path / "run")
    with warnings.catch_warnings(action="error", category=dst.DstWarning):
        train()
    monkeypatch.setattr(run_folder, "_IMPORTED", "edited")
    monkeypatch.setattr(run_folder, "source_fingerprint", lambda _: "edited")
    with pytest.warns(dst.DstWarning, match="trained by other code.*restart=True"):
        train()
    assert contents(tmp_path / "run") == before
    with warnings.catch_warnings(action="error", category=dst.DstWarning):
        train(restart=True)
        train()
    assert contents(tmp_path / "run" / "earlier" / "1") == before
    assert dst.score(tmp_path / "run" / "earlier" / "1").turns and not (tmp_path / "run" / "scores").exists()


def test_a_kernel_that_still_runs_the_old_code_is_told(train, monkeypatch):
    train()
    monkeypatch.setattr(run_folder, "source_fingerprint", lambda _: "edited")
    with pytest.warns(dst.DstWarning, match="Restart the kernel"):
        train()


def test_the_fingerprint_follows_each_layer_that_trains(tmp_path):
    package = shutil.copytree(Path(dst.__file__).parent, tmp_path / "dst_nb")
    seen = [run_folder.source_fingerprint(package)]
    for module in ("core/text.py", "preprocessing/labels.py", "models/trippy.py", "viz/report.py"):
        (package / module).write_bytes((package / module).read_bytes() + b"edited = True\n")
        seen.append(run_folder.source_fingerprint(package))
    assert seen[0] == run_folder.code_fingerprint() and len(set(seen)) == 4 and seen[-1] == seen[-2]


def test_a_run_that_diverged_takes_a_lower_rate_and_keeps_the_attempt(train, tmp_path, monkeypatch):
    backward, steps = trainer.Processes.backward, iter(range(99))
    with monkeypatch.context() as patch, pytest.raises(dst.DstError, match="lower learning_rate"):
        patch.setattr(
            trainer.Processes, "backward", lambda *each: backward(*each) if next(steps) < 3 else float("nan")
        )
        train(learning_rate=1)
    assert train(learning_rate=1e-4).result
    attempt = dst.Run(tmp_path / "run" / "earlier" / "1")
    assert attempt.settings["learning_rate"] == 1 and attempt.tracker.slots and len(attempt.history) == 2


def test_an_unfinished_run_goes_on_with_more_accumulation_steps_and_no_other_change(
    train, tmp_path, capsys, cut_off
):
    with cut_off():
        train()
    with pytest.raises(dst.DstError, match=r"batch_size is 16 there and 8 here.*restart=True"):
        train(batch_size=8)
    run = train(accumulation_steps=4, progress=True)
    assert "Resuming the tracker phase at step 2 of 4" in capsys.readouterr().err
    assert run.settings["accumulation_steps"] == 4 and not (run.path / "earlier").exists()
    (note,) = json.loads((run.path / "run.json").read_text())["resumed"]
    assert note["changed_from"] == {"accumulation_steps": 1}


def test_a_restart_never_takes_a_folder_in_use(train, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "model").write_text("years of work")
    with pytest.raises(dst.DstError, match="not a run folder"):
        train(out=tmp_path / "thesis", restart=True)
    before = contents(train().path)
    with FileLock(tmp_path / "run" / ".lock"), pytest.raises(dst.DstError, match="Another process"):
        train(restart=True)
    assert contents(tmp_path / "run") == before


def test_a_read_only_run_is_evaluated_and_says_that_nothing_was_saved(train, cli, monkeypatch):
    run = train()
    expected = run.evaluate(progress=False).to_dict()
    before = contents(run.path)

    def refuse(*_, **__):  # permissions do not stop root, so the system's answer is imitated
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Path, "mkdir", refuse)
    status, out, err = cli("evaluate", run.path, "--json")
    assert status == 0 and json.loads(out) == expected and "were not saved" in err
    assert "The predictions are in" not in cli("evaluate", run.path)[1]
    assert train().result and contents(run.path) == before


def test_an_unknown_setting_or_device_is_not_called_damage(copied, mine, tmp_path):
    generator = dst.train_generator(mine, out=tmp_path / "generator", **GENERATOR).path
    for load, record in (
        (dst.Tracker.load, copied / "model" / "tracker.json"),
        (dst.Generator.load, generator / "model" / "generator.json"),
    ):
        for device in ("gpu", "cuda:99"):
            with pytest.raises(dst.DstError, match=f"^Cannot use the device '{device}'"):
                load(record.parent, device=device)
        edit(record, lambda stored: stored["settings"].update(beam_width=4))
        with pytest.raises(dst.DstError, match="does not know: beam_width") as caught:
            load(record.parent)
        assert "is incomplete or damaged" not in str(caught.value)


def test_a_value_late_in_a_long_utterance_is_found_or_the_cut_is_counted(trained, copied):
    text = "Okay, thanks. " * 70 + "I need cinema tickets on Friday."
    dialogue = dst.Dialogue("long", [dst.Turn(user=text)])
    with warnings.catch_warnings(action="error"):
        (prediction,) = trained.tracker.track([dialogue])
        assert trained.tracker.conversation().update(text) == prediction.predicted
    assert "friday" in map(str.lower, prediction.predicted.values())

    edit(copied / "model" / "tracker.json", lambda record: record["settings"].pop("long_utterances"))
    old = dst.Tracker.load(copied)
    with pytest.warns(dst.DstWarning, match=r"180 subwords.*: 1 \(long turn 0\)"):
        assert "friday" not in map(str.lower, old.track([dialogue])[0].predicted.values())
    with pytest.warns(dst.DstWarning, match="180 subwords"):
        old.conversation().update(text)


def test_a_tracker_learns_from_values_that_all_come_late(tiny_encoder, tmp_path):
    days = ["monday", "tuesday", "friday", "sunday"]
    turns = [
        dst.Turn(user="ok " * filler + f"on {day}", state={"day": day}) for day in days for filler in (20, 25)
    ]
    dialogues = [dst.Dialogue(str(number), [turn]) for number, turn in enumerate(turns)]
    settings = {
        "encoder": tiny_encoder,
        "max_length": 16,
        "epochs": 2,
        "learning_rate": 3e-3,
        "head_learning_rate": 1e-2,
    }
    run = dst.train(
        dst.Corpus({"train": dialogues, "dev": dialogues}), out=tmp_path, progress=False, **settings
    )
    assert run.result["dev_jga"] == 100


@pytest.mark.parametrize("finished", [True, False])
def test_a_run_keeps_its_settings_when_a_preset_and_a_default_change(
    train, tmp_path, monkeypatch, finished, cut_off
):
    if finished:
        train(preset="quick")
    else:
        with cut_off():
            train(preset="quick")
    recorded = dst.Run(tmp_path / "run").settings

    class Improved(TrackerRunSettings):
        warmup: float = 0.3

    monkeypatch.setattr(TrackerKind, "settings_class", Improved)
    monkeypatch.setitem(TRACKER.presets.changes["quick"], "batch_size", 4)
    assert train(preset="quick").settings == recorded
    with pytest.raises(dst.DstError, match="batch_size is 16 there and 4 here"):
        train(preset="quick", batch_size=4)
    assert train(preset="quick", restart=True).settings == recorded | {"batch_size": 4, "warmup": 0.3}


def test_a_run_recognises_its_corpus_after_the_readers_change(train, mine, brief, monkeypatch):
    run = train()
    result, load = run.result, corpora.load_corpus
    expected = run.evaluate(progress=False).to_dict()

    def later_release(source, encoding="utf-8-sig", reader_version=3, **options):
        if isinstance(source, dst.Corpus):
            return source
        corpus = load(source, encoding=encoding, reader_version=2, **options)
        if reader_version == 3:
            corpus.splits = {split: corpus[split][::-1] for split in corpus}
        corpus.reader_version = reader_version
        return corpus

    for module in ("runs", "evaluation"):
        monkeypatch.setattr(f"dst_nb.training.{module}.load_corpus", later_release)
    with warnings.catch_warnings(action="error", category=dst.DstWarning):
        assert train().result == result
        assert dst.train(later_release(mine), out=run.path, epoch_steps=2, **brief).result == result
        for given in (None, mine):
            assert dst.Run(run).evaluate(corpus=given, progress=False).to_dict() == expected
    assert [path.name for path in (run.path / "predictions").iterdir()] == ["test.jsonl"]
