"""What somebody gets who installs the package and has no checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import dst_nb as dst

ROOT = Path(__file__).parent.parent


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_wheel_built_from_the_sdist_has_the_notebooks_and_the_starter(tmp_path):
    ignored = shutil.ignore_patterns(".*", "runs", "build", "dist", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    with zipfile.ZipFile(*source.glob("dist/*.whl")) as wheel:
        wheel.extractall(tmp_path / "site")
    shutil.rmtree(source)
    code = "import dst_nb; print(dst_nb.__file__); dst_nb.copy_notebooks('installed')"
    for name in ("starter", "data/samples"):
        assert contents(tmp_path / "site" / "dst_nb" / name) == contents(ROOT / "dst_nb" / name)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    assert str(tmp_path / "site") in subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    )
    dst.copy_notebooks(tmp_path / "checkout")
    assert contents(tmp_path / "installed") == contents(tmp_path / "checkout")


def test_every_link_and_path_in_the_copy_leads_somewhere(tmp_path):
    dst.copy_notebooks(tmp_path)
    links = [
        page.parent / (link or path)
        for page in (*tmp_path.rglob("*.md"), *tmp_path.rglob("*.ipynb"))
        for link, path in re.findall(
            r'\]\((?!http)([\w./-]+)[#)]|\\"(\.\./[\w./-]+)\\"', page.read_text(encoding="utf-8")
        )
    ]
    # A notebook may name the folder of a study that has no results yet.
    missing = [link for link in links if not (link.exists() or link.with_suffix(".toml").exists())]
    assert len(links) > 50 and missing == []


def test_an_edited_notebook_is_never_replaced(cli, tmp_path):
    assert cli("notebooks", "mine")[0] == cli("notebooks", "mine")[0] == 0
    (tour := tmp_path / "mine" / "nbs" / "index.ipynb").write_text("my notes")
    with pytest.raises(dst.DstError, match=r"other versions of nbs.index\.ipynb"):
        dst.copy_notebooks("mine")
    assert tour.read_text() == "my notes"
