"""Records the names that the docs of release 37ea89b show, in `37ea89b/surface.json`.

From the root of this repository, with a checkout of the release in RELEASE:

    git worktree add RELEASE 37ea89b
    PYTHONPATH=RELEASE:tests python -P -m release.record_surface RELEASE

Run it again when `surface.py` learns to look at more, and never against later code.
"""

import json
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import dst_nb as dst
from dst_nb.training.kinds import kind_named

from .stored import FIRST, SECOND
from .surface import PARTS, PROTOCOLS, run_bench, surface_of


def shown_names(release):
    """Every word that stands as code in the README, the manual, the tour or a companion notebook."""
    pages = [page for page in release.glob("docs/*.md") if page.stem != "contributing"]
    prose = [page.read_text(encoding="utf-8") for page in [release / "README.md", *pages]]
    code = []
    for notebook in [release / "nbs/index.ipynb", *release.glob("nbs/analysis/*.ipynb")]:
        for cell in json.loads(notebook.read_text(encoding="utf-8"))["cells"]:
            (code if cell["cell_type"] == "code" else prose).append("".join(cell["source"]))
    code += [found for text in prose for found in re.findall(r"```.*?```|`[^`]+`", text, flags=re.DOTALL)]
    text = "\n".join(code)
    return {*re.findall(r"\w+", text), *re.findall(r"--[\w-]+", text), "dst_nb", *PROTOCOLS}


def last_name(item):
    """`compare` for "Results of trackers.compare()", and `seed` for "index: seed"."""
    return re.findall(r"[\w-]+", re.sub(r"\(.*\)", "", item))[-1]


def shown_parameters(parameters, shown):
    """A positional parameter is kept for as long as a later one is, since it holds that one's place."""
    kept = []
    for each in reversed(parameters):
        holds_a_place = any(later["kind"].startswith("positional") for later in kept)
        if each["name"] in shown or "default" not in each or holds_a_place:
            kept.insert(0, each)
    return kept


def shown_part(sections, shown):
    found = {}
    for section, entries in sections.items():
        found[section] = {}
        for name, items in entries.items():
            if section == "parameters":
                if last_name(name) in shown or name.startswith("dst-nb"):
                    found[section][name] = shown_parameters(items, shown)
            elif section == "members" or "." not in name or last_name(name) in shown:
                found[section][name] = [
                    each for each in items if section == "bases" or last_name(each) in shown
                ]
    return found


def as_text(value, indent=""):
    """JSON with one line for each list."""
    if not isinstance(value, dict):
        return json.dumps(value)
    lines = [f"{indent} {json.dumps(key)}: {as_text(item, indent + ' ')}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def main(release):
    if not Path(dst.__file__).resolve().is_relative_to(release):
        sys.exit(f"dst_nb came from {dst.__file__}. Set PYTHONPATH to {release}.")
    parts = {}
    for part in PARTS:
        with TemporaryDirectory() as folder:
            parts[part] = surface_of(part, Path(folder))
    _, parts["bench"] = run_bench((FIRST / "stored" / "encoder").resolve())
    shown = shown_names(release)
    parts = {part: shown_part(sections, shown) for part, sections in parts.items()}
    parts["presets"] = {kind: list(kind_named(kind).presets.changes) for kind in ("tracker", "generator")}
    (SECOND / "surface.json").write_text(as_text(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
