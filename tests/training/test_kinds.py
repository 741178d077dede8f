"""The seam: the manual's example of a third kind works everywhere, and stored defaults stay put."""

import json
import re
import sys
from pathlib import Path

import pytest

import dst_nb as dst
from dst_nb.training.kinds import KINDS

MANUAL = Path(__file__).parents[2] / "docs" / "contributing.md"


@pytest.fixture
def third_kind(tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), flags=re.DOTALL)
    (tmp_path / "changes.py").write_text(code, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(KINDS, "changes", "changes:CHANGES")
    yield
    sys.modules.pop("changes", None)


def test_a_third_kind_trains_and_is_scored_by_the_commands(third_kind, cli):
    status, out, _ = cli("train", "demo", "--model", "changes", "--epochs", 1, "--out", "run", "--json")
    assert status == 0 and json.loads(out)["dev_accuracy"] > 90
    status, out, _ = cli("evaluate", "run", "--json")
    assert status == 0 and json.loads(out)["accuracy"] > 90
    assert (
        "already holds this run"
        in cli("train", "demo", "--model", "changes", "--epochs", 1, "--out", "run")[2]
    )
    assert cli("report", "run")[0] == 0


def test_a_third_kind_has_studies_and_reports(third_kind, tmp_path):
    study = dst.Study(model="changes", corpus="demo", epochs=1, epoch_steps=[2, 60], seeds=3)
    results = study.run(tmp_path / "study", progress=False)
    (row,) = results.against(epoch_steps=2).compare().to_dict("records")
    assert row["seeds"] == 3 and row["difference"] > 0
    assert set(study.plan(tmp_path / "study")["status"]) == {"finished"}
    assert "test accuracy" in dst.report(tmp_path / "study").read_text(encoding="utf-8")
