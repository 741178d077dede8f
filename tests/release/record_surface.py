"""Records the public surface of release 7a23b06 in `7a23b06/surface.json`.

From the root of this repository, with a checkout of the release in RELEASE:

    git worktree add RELEASE 7a23b06
    PYTHONPATH=RELEASE python tests/release/record_surface.py RELEASE

Run it again when `surface.py` learns to look at more, and never against later code.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from surface import PARTS, RELEASE, run_bench, surface_of

import dst_nb as dst
from dst_nb.training.generator_settings import GENERATOR_PRESETS
from dst_nb.training.settings import PRESETS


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
    _, parts["bench"] = run_bench((RELEASE / "stored" / "encoder").resolve())
    parts["presets"] = {"tracker": list(PRESETS), "generator": list(GENERATOR_PRESETS)}
    (RELEASE / "surface.json").write_text(as_text(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
