"""Build the site in _docs/ from the README, the manual and the notebooks with their stored outputs.

Usage: make docs

nbdev turns each notebook's title into front matter, and Quarto renders the result.
`nbdev_docs` itself would hide the code that the chapters explain, and leave out the manual that they link to.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
NO_QUARTO = (
    "The site needs Quarto, which is not on the PATH. Get it from https://quarto.org/docs/get-started/, "
    "or with conda: conda install quarto. Then run `make docs` again."
)


def stage_notebook(source: Path, target: Path) -> None:
    """Write a notebook as Quarto takes it."""
    from execnb.nbio import write_nb
    from nbdev.frontmatter import FrontmatterProc
    from nbdev.process import NBProcessor

    processor = NBProcessor(source, [FrontmatterProc])
    processor.process()
    for cell in processor.nb.cells:
        cell.source = re.sub(r"\A#\|.*\n?", "", cell.source)
    target.parent.mkdir(parents=True, exist_ok=True)
    write_nb(processor.nb, target)


def stage(folder: Path) -> None:
    """Lay out the pages as they lie in the repository, so that their links hold."""
    shutil.copytree(ROOT / "docs", folder / "docs", ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    for name in ("LICENSE", "CHANGELOG.md"):
        shutil.copy(ROOT / name, folder)
    shutil.copy(ROOT / "README.md", folder / "index.md")
    for pattern in ("nbs/index.ipynb", "nbs/analysis/*.ipynb", "nbs/api/*/[!.]*.ipynb"):
        for source in ROOT.glob(pattern):
            stage_notebook(source, folder / source.relative_to(ROOT))
    tour = folder / "nbs" / "index.ipynb"
    tour.write_text(tour.read_text(encoding="utf-8").replace("../README.md", "../index.md"), encoding="utf-8")

    layers = sorted(path.name for path in (folder / "nbs" / "api").iterdir())
    sidebar = [
        {"text": "Overview", "href": "index.md"},
        "nbs/index.ipynb",
        {"section": "Questions", "contents": "nbs/analysis/*.ipynb"},
        {"section": "Manual", "contents": "docs/*.md"},
        {
            "section": "The library",
            "contents": [{"section": each, "contents": f"nbs/api/{each}/*"} for each in layers],
        },
    ]
    settings: dict[str, Any] = {
        "project": {"type": "website", "output-dir": "_docs"},
        "website": {"title": "dst_nb", "search": True, "sidebar": {"collapse-level": 1, "contents": sidebar}},
        "format": {"html": {"theme": "default", "toc": True}},
    }
    (folder / "_quarto.yml").write_text(json.dumps(settings), encoding="utf-8")  # JSON is YAML too


def main() -> None:
    """Build the site, or say what is missing."""
    quarto = shutil.which("quarto")
    if quarto is None:
        sys.exit(NO_QUARTO)
    for folder in (ROOT / "_proc", ROOT / "_docs"):
        shutil.rmtree(folder, ignore_errors=True)
    stage(ROOT / "_proc")
    subprocess.run([quarto, "render", "--no-execute"], cwd=ROOT / "_proc", check=True)
    (ROOT / "_proc" / "_docs").rename(ROOT / "_docs")
    print("The site is in _docs. Open _docs/index.html.")


if __name__ == "__main__":
    main()
