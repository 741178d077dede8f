"""Copies of what the releases stored, and how to compare today's results with theirs."""

import json
import shutil
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

FIRST = Path(__file__).parent / "7a23b06"
SECOND = Path(__file__).parent / "37ea89b"
CORPUS = "slice.jsonl"


@contextmanager
def stored_copy(folder, release=FIRST):
    """Works in a copy of what a release stored, from where its paths lead somewhere."""
    shutil.copytree(release / "stored", folder, dirs_exist_ok=True)
    if release != FIRST:
        for borrowed in ("encoder", "data"):
            shutil.copytree(FIRST / "stored" / borrowed, folder / borrowed)
        for file in [*folder.rglob("*.json"), *folder.rglob("*.csv")]:
            file.write_bytes(file.read_bytes().replace(b"/stored/", f"{folder.as_posix()}/".encode()))
    with chdir(folder), patch.dict("os.environ", DST_NB_DATA="data"):
        yield folder


def read_json(path):
    record = json.loads(Path(path).read_text(encoding="utf-8"))
    record.pop("format_version", None)
    return record


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def contents(folder):
    """Every file's bytes. Locks and claims are hidden files, and hold nothing."""
    files = [path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file()]
    visible = [file for file in files if not any(part.startswith(".") for part in file.parts)]
    return {file: (folder / file).read_bytes() for file in visible}


def assert_contains(today, released, tolerance=1e-6, place=""):
    """All that the release gave is there. Further keys are fine, and floats may differ by the tolerance."""
    if isinstance(released, dict):
        assert released.keys() <= today.keys(), place
        for key, value in released.items():
            assert_contains(today[key], value, tolerance, f"{place}/{key}")
    elif isinstance(released, list):
        assert len(today) == len(released), place
        for number, value in enumerate(released):
            assert_contains(today[number], value, tolerance, f"{place}/{number}")
    elif isinstance(released, float):
        assert today == pytest.approx(released, abs=tolerance), place
    else:
        assert today == released, place


def assert_same_predictions(today, path, tolerance=1e-3, is_corrected=lambda state: False):
    """States, gates and spans are equal. Confidences are close, since CPUs round differently.

    A turn is left out if its released state had a fault that `is_corrected`, which none may have today.
    """
    assert not any(is_corrected(row["predicted"]) for row in today)
    pairs = [
        pair for pair in zip(today, read_lines(path), strict=True) if not is_corrected(pair[1]["predicted"])
    ]
    today, released = map(list, zip(*pairs, strict=True))
    released[0].pop("turns_in_file", None)  # about the file, and not the turn
    gates = {update["gate"] for row in released for update in row["updates"].values()}
    assert gates >= {"none", "span", "inform", "value"}
    assert [row["predicted"] for row in today] == [row["predicted"] for row in released]
    assert [set(row.get("updates", {})) for row in today] == [set(row["updates"]) for row in released]
    assert_contains(today, released, tolerance)


def assert_has_rows(table, path):
    """The table begins with the rows of the CSV file, in all of its columns."""
    released = pd.read_csv(path, dtype={"scheme": str}).fillna({"scheme": "baseline"})
    empty = [name for name in released if released[name].isna().all()]
    today = table.head(len(released))[released.columns]
    today = today.mask(today.eq(""))
    assert today[empty].isna().all(axis=None)
    pd.testing.assert_frame_equal(today.drop(columns=empty), released.drop(columns=empty), check_dtype=False)
