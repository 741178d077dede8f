import json
import shutil
from pathlib import Path

import pytest

import dst_nb as dst
from dst_nb.core import run_folder


def edit(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


@pytest.fixture
def copied(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "copied")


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


def test_the_fingerprint_follows_each_layer_that_trains(tmp_path):
    package = shutil.copytree(Path(dst.__file__).parent, tmp_path / "dst_nb")
    seen = [run_folder.source_fingerprint(package)]
    for module in ("core/text.py", "preprocessing/labels.py", "models/trippy.py", "viz/report.py"):
        (package / module).write_bytes((package / module).read_bytes() + b"edited = True\n")
        seen.append(run_folder.source_fingerprint(package))
    assert seen[0] == run_folder.code_fingerprint() and len(set(seen)) == 4 and seen[-1] == seen[-2]
