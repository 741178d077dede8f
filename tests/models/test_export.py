import json
import shutil
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import dst_nb as dst
from dst_nb.core.dialogues import without_acts
from dst_nb.models import export


@pytest.fixture(scope="module")
def served(trackers, tmp_path_factory):
    return {kind: each.export(tmp_path_factory.mktemp(kind)) for kind, each in trackers.items()}


def test_the_exported_trippy_gives_the_same_states_and_confidences(trackers, served, demo):
    dialogues = [*demo["test"][:50], *map(without_acts, demo["test"][50:])]
    ours, theirs = (
        each.track(dialogues) for each in (trackers["trippy"], dst.Tracker.load(served["trippy"]))
    )
    assert [each.predicted for each in ours] == [each.predicted for each in theirs]
    assert [each.state_confidence for each in ours] == pytest.approx(
        [each.state_confidence for each in theirs], abs=0.002
    )


def test_another_process_resumes_on_the_export_without_torch(trackers, served):
    chat = trackers["schema"].conversation({"owner": "Ada"})
    chat.update("It is for my cat.")
    code = f"""
import json, sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "pandas", "jinja2", "pooch", "scipy"]))
import dst_nb as dst
tracker = dst.Tracker.load({str(served["schema"])!r})
assert len(tracker.track([dst.Dialogue("d", [dst.Turn("", "My dog. " * 200), dst.Turn()])])) == 2
print(json.dumps(tracker.resume(sys.stdin.read()).update("Fine.", "Can you come at 3 pm?")))
"""
    state = json.loads(subprocess.check_output([sys.executable, "-c", code], input=chat.to_json(), text=True))
    assert (
        state
        == chat.update("Fine.", "Can you come at 3 pm?")
        == {"owner": "Ada", "pet": "cat", "time": "15:00"}
    )


def test_the_commands_and_a_damaged_export(cli, trained, tmp_path):
    assert cli("export", trained.path, "--out", "served")[0] == 0
    assert cli("track", "served", "demo", "--split", "dev", "--out", "dev.jsonl")[0] == 0
    assert dst.score(tmp_path / "dev.jsonl").jga == trained.result["dev_jga"]
    assert "already in use" in cli("export", trained.path, "--out", "served")[2]
    assert "only tracks" in cli("export", "served", "--out", "again")[2]
    weights = tmp_path / "served" / "read.weights"
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(dst.DstError, match="damaged"):
        dst.Tracker.load(tmp_path / "served")


def test_a_private_slots_values_are_in_neither_the_model_nor_the_export(brief, tmp_path):
    turns = [dst.Turn("", "I am Zebedora, with a cat.", {"owner": "Zebedora", "pet": "cat"})]
    schema = {"slots": {"owner": {"private": True}, "pet": {}}}
    run = dst.train(
        dst.Corpus({"train": [dst.Dialogue("d", turns)]}),
        out=tmp_path / "run",
        schema=schema,
        use_dev="no",
        **brief,
    )
    files = [*run.tracker.export(tmp_path / "served").iterdir(), *(run.path / "model").iterdir()]
    assert not [file for file in files if b"zebedora" in file.read_bytes().lower()]
    assert run.tracker.schema.values == {"owner": [], "pet": ["cat"]}


def test_the_requirements_allow_the_versions_in_use_and_no_later_major_one(served):
    lines = (Path(served["schema"]) / "requirements.txt").read_text().split()
    assert len(lines) > 5
    for requirement in map(Requirement, lines):
        in_use = Version(version(requirement.name))
        assert in_use in requirement.specifier and str(in_use.major + 1) not in requirement.specifier


@pytest.mark.parametrize("name", ["read.weights", "model.safetensors"])
def test_changed_weights_are_refused(trained, served, tmp_path, name):
    source = served["trippy"] if name == "read.weights" else trained.path / "model"
    path = shutil.copytree(source, tmp_path / "copy") / name
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(dst.DstError, match=f"{name}.* changed since it was saved"):
        dst.Tracker.load(path.parent)


def test_a_failed_or_killed_write_does_not_block_its_folder(trained, tmp_path, monkeypatch):
    def fill_the_disk(source, target):
        target.write_text("half")
        raise OSError("No space left on device")

    def stop_at_the_record(path, target):
        if target == tmp_path / "tracker.json":
            raise KeyboardInterrupt
        return path.rename(target)

    with monkeypatch.context() as patch, pytest.raises(dst.DstError, match="No space"):
        patch.setattr(export, "_optimise", fill_the_disk)
        trained.tracker.export(tmp_path)
    assert not list(tmp_path.iterdir())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)  # a killed process cleans nothing up
        patch.setattr(Path, "replace", stop_at_the_record)
        trained.tracker.save(tmp_path)
    assert (tmp_path / "model.safetensors").exists()
    assert dst.Tracker.load(trained.tracker.save(tmp_path)).is_calibrated
    assert not list(tmp_path.glob(".*"))


def test_a_folder_with_the_users_files_is_refused(trained, tmp_path):
    (tmp_path / "tokenizer.json").write_text("mine")
    with pytest.raises(dst.DstError, match="already in use"):
        trained.tracker.export(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_onnx_runtime_may_be_installed_under_another_name(trained, tmp_path, monkeypatch):
    def version_with_the_gpu_build(name):
        if name == "onnxruntime":
            raise PackageNotFoundError(name)
        return version(name)

    monkeypatch.setattr(export, "version", version_with_the_gpu_build)
    assert "onnxruntime~=" in (trained.tracker.export(tmp_path) / "requirements.txt").read_text()
