"""The README and the manual: their tables, their links and their site."""

import json
import re
import runpy
from pathlib import Path

import pytest

import dst_nb as dst
from dst_nb.training.kinds import all_kinds

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
NOTEBOOKS = sorted(path for path in ROOT.glob("nbs/**/*.ipynb") if ".ipynb_checkpoints" not in path.parts)


def prose(path):
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    cells = json.loads(path.read_bytes())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_table_is_what_the_studies_and_settings_give():
    """If this fails, run `make tables`, and check the sentences around each table that changes."""
    script = runpy.run_path(str(ROOT / "docs" / "tables.py"))
    pages = {path.name: prose(path) for path in PAGES}
    assert {name: script["with_tables"](text) for name, text in pages.items()} == pages
    shown = re.findall(r"<!-- table: (\w+) -->", "".join(pages.values()))
    assert sorted(shown) == sorted(script["TABLES"])


def test_the_readme_repeats_the_pooled_gains():
    first, second = (
        dst.Results.load(ROOT / "nbs" / "studies" / name)
        .pooled()
        .query("task == 'squad' and against == 'baseline'")
        .squeeze()
        for name in ("learning_curves", "squad_control")
    )
    readme = prose(ROOT / "README.md")
    assert f"{first.difference:.1f} points in an exploratory study" in readme
    assert f"{second.difference:.1f} (95% interval {second.low:.1f} to {second.high:.1f})" in readme


def test_the_readme_repeats_the_gain_of_written_dialogues():
    star, *_ = runpy.run_path(str(ROOT / "docs" / "tables.py"))["written_dialogues"]()
    assert f"from {star['JGA, no labels']} to {star['JGA, written']}" in prose(ROOT / "README.md")


def test_the_readme_claims_no_more_speed_than_was_measured():
    bench = json.loads((ROOT / "nbs" / "studies" / "bench.json").read_text(encoding="utf-8"))
    (claimed,) = re.findall(r"over (\d+) times as fast", prose(ROOT / "README.md"))
    assert int(claimed) < min(bench["train_speedup"], bench["evaluate_speedup"])


def test_every_link_leads_to_a_file_and_a_heading():
    links = [
        (page, (page.parent / file if file else page), anchor)
        for page in (*PAGES, *NOTEBOOKS)
        for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", prose(page))
    ]
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert len(links) > 100 and broken == []


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `(\w+)` \|", page, flags=re.MULTILINE)) >= {
        name for kind in all_kinds() for name in kind.settings_class.model_fields
    }


def test_the_site_has_every_page_and_says_how_to_get_quarto(tmp_path, monkeypatch):
    site = runpy.run_path(str(ROOT / "docs" / "build_site.py"))
    site["stage"](tmp_path)
    for path in NOTEBOOKS:
        cells = json.loads((tmp_path / path.relative_to(ROOT)).read_text(encoding="utf-8"))["cells"]
        assert "title: " in "".join(cells[0]["source"])
        assert not any("".join(cell["source"]).startswith("#|") for cell in cells)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=r"quarto\.org"):
        site["main"]()
