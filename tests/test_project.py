"""The project's own rules: exports, layers and notebooks."""

import ast
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dst_nb as dst

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "dst_nb"
NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
LAYERS = [
    "core",
    "data",
    "preprocessing",
    "metrics",
    "synthesis",
    "tracking",
    "models",
    "training",
    "studies",
    "viz",
    "cli",
]
HAND_WRITTEN = ["__init__.py", "__main__.py"]


def modules(package):
    return {path.relative_to(package): path.read_text(encoding="utf-8") for path in package.rglob("*.py")}


def test_library_is_what_the_notebooks_export(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs", ignore=shutil.ignore_patterns("runs", ".*"))
    shutil.copy(ROOT / "settings.ini", tmp_path)
    (tmp_path / "dst_nb").mkdir()
    for name in HAND_WRITTEN:
        shutil.copy(PACKAGE / name, tmp_path / "dst_nb")
    subprocess.run([Path(sys.executable).with_name("nbdev_export")], cwd=tmp_path, check=True)
    fresh, committed = modules(tmp_path / "dst_nb"), modules(PACKAGE)
    assert len(fresh) > len(LAYERS)
    assert [path for path in fresh | committed if fresh.get(path) != committed.get(path)] == []


def test_each_module_comes_from_one_notebook_of_its_name():
    """nbdev lets two notebooks with one `default_exp` overwrite each other without a word."""
    exported = {
        path: re.findall(r'"#\| default_exp ([\w.]+)', path.read_text(encoding="utf-8")) for path in NOTEBOOKS
    }
    for path, names in exported.items():
        is_chapter = path.parent.parent.name == "api"
        assert names == ([f"{path.parent.name}.{path.stem[3:]}"] if is_chapter else []), path
    every = [name for names in exported.values() for name in names]
    assert len(every) == len(set(every)) > len(LAYERS)


def test_no_directive_is_silently_dropped():
    assert len(NOTEBOOKS) > len(LAYERS)
    for path in NOTEBOOKS:
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
            for number, line in enumerate(cell["source"] if cell["cell_type"] == "code" else []):
                if re.match(r"#\s*\|", line):
                    assert number == 0 and re.match(r"#\| (export$|default_exp )", line), path


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_above_it(layer):
    imported = set()
    for source in modules(PACKAGE / layer).values():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module:
                parts = [*["dst_nb", layer][: 3 - node.level if node.level else 0], *node.module.split(".")]
                imported |= set(parts[1:2] if parts[0] == "dst_nb" else [])
    assert "core" in imported
    assert imported <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_no_module_reads_anothers_private_attributes():
    borrowed = []
    for path, source in modules(PACKAGE).items():
        nodes = list(ast.walk(ast.parse(source)))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        own |= {node.attr for node in attributes if ast.unparse(node.value) == "self"}
        names = [node.attr for node in attributes if node.attr not in own]
        names += [each.name for node in nodes if isinstance(node, ast.ImportFrom) for each in node.names]
        documented = {"_asdict", "_fields", "_replace", "_getframe", "_repr_html_"}
        documented |= {"_reorder_linear_weight", "_linear_pointwise"}  # what torch.compile emits
        borrowed += [f"{path}: {name}" for name in set(names) - documented if re.match("_[^_]", name)]
    assert borrowed == []


def test_every_library_notebook_shows_something():
    for path in (ROOT / "nbs" / "api").glob("*/*.ipynb"):
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        kinds = {output["output_type"] for cell in cells for output in cell.get("outputs", [])}
        assert kinds and "error" not in kinds, path


def test_every_folder_of_the_library_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


def test_data_scores_and_help_need_no_torch():
    names = [
        f"dst_nb.{layer}.{path.stem}" for layer in LAYERS[:6] for path in (PACKAGE / layer).glob("[a-z]*.py")
    ]
    names += [
        "dst_nb.cli.main",
        "dst_nb.training.tracker",
        "dst_nb.training.generator",
        "dst_nb.models.tracker",
        "dst_nb.studies.study",
        "dst_nb.viz.report",
    ]
    names += ["dst_nb.viz.widgets", "dst_nb.viz.explorer"]
    code = f"import sys, {', '.join(names)}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_public_names_load():
    assert [getattr(dst, name).__name__.rpartition(".")[2] for name in dst.__all__] == dst.__all__
    assert not hasattr(dst, "no_such_name")
