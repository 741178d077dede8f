"""A stored result is never wrong, stale or lost."""

import errno
import json
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock

import dst_nb as dst
from dst_nb.core import run_folder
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
    with pytest.warns(dst.DstWarning, match="have changed"):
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


def test_other_data_never_replaces_a_runs_own_predictions(trained, small_corpus):
    trained.evaluate("test")
    own = (trained.path / "predictions" / "test.jsonl").read_bytes()
    trained.evaluate("test", small_corpus)
    trained.evaluate("test", swap_values=True, acts=False)
    assert (trained.path / "predictions" / "test.jsonl").read_bytes() == own


def test_a_used_folder_is_never_overwritten(small_corpus, brief, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    dst.train(small_corpus, out=tmp_path, **brief)
    before = contents()
    assert dst.train(small_corpus, out=tmp_path, **brief).result
    with pytest.raises(dst.DstError, match="seed is 0 there and 1 here"):
        dst.train(small_corpus, out=tmp_path, seed=1, **brief)
    changed = dst.Corpus(small_corpus.splits | {"train": [replace(small_corpus["train"][0], id="x")]})
    with pytest.raises(dst.DstError, match="train data is"):
        dst.train(changed, out=tmp_path, **brief)
    with pytest.raises(dst.DstError, match="not a run folder"):
        dst.train(small_corpus, out=tmp_path / "model", **brief)
    assert contents() == before


def test_a_missing_dev_split_is_held_out_and_found_again(small_corpus, brief, tmp_path):
    dst.save_corpus(dst.Corpus({"train": small_corpus["train"]}), tmp_path / "mine.jsonl")
    with pytest.warns(dst.DstWarning, match="no dev split, so 2 of its 12"):
        run = dst.train(tmp_path / "mine.jsonl", out=tmp_path / "run", **brief)
    assert json.loads((run.path / "run.json").read_text())["corpus"]["trained_on"]["dialogues"] == 10
    moved = shutil.copy(tmp_path / "mine.jsonl", tmp_path / "moved.jsonl")
    for scores in (
        dst.Run(run.path).evaluate(progress=False),
        dst.Run(run.path).evaluate("dev", moved, progress=False),
    ):
        assert "dev" in scores.title and len(scores.dialogues) == 2 and scores.jga == run.result["dev_jga"]


def test_a_run_whose_corpus_reads_differently_opens_and_says_so(train, mine, small_corpus):
    scored = train().evaluate(progress=False)
    dst.save_corpus(dst.Corpus(small_corpus.splits | {"train": small_corpus["train"][1:]}), mine)
    run = dst.Run(mine.with_name("run"))
    assert run.tracker.slots and len(run.history) == 4 and dst.score(run).sa == scored.sa
    with pytest.warns(dst.DstWarning, match="now read differently.*: train"):
        assert run.evaluate(progress=False).sa == scored.sa
    with pytest.raises(dst.DstError, match=r"train data .* now read differently"):
        train()


@pytest.mark.parametrize("heading", ["Guest", "user"])
def test_another_table_is_read_with_the_options_of_the_runs_own(brief, tmp_path, heading):
    def sheet(name, heading, rooms):
        rows = "".join(f"{room},0,a {room} room,{room},\n{room},1,on friday,,friday\n" for room in rooms)
        (tmp_path / name).write_text(f"dialogue_id,turn,{heading},room,day\n{rows}")
        return tmp_path / name

    own = dst.load_corpus(
        sheet("stays.csv", "Guest", ["single", "twin"]), columns={"Guest": "user"}, carry_forward=True
    )
    run = dst.Run(dst.train(own, out=tmp_path / "run", use_dev="no", **brief).path)
    scores = run.evaluate(corpus=sheet("more.csv", heading, ["double"]), progress=False)
    assert scores.predictions[-1].gold == {"room": "double", "day": "friday"}


def test_scoring_dialogues_that_were_trained_on_says_so(train, small_corpus):
    run = train()
    later = [replace(small_corpus["train"][0], id="again"), *small_corpus["test"]]
    with pytest.warns(dst.DstWarning, match=r"trained on 1 of these 5 dialogues .*again"):
        run.evaluate(corpus=dst.Corpus({"test": later}), progress=False)
    with warnings.catch_warnings(action="error", category=dst.DstWarning):
        run.evaluate("train", progress=False)
