"""The explorer and the curve picker in JupyterLab, and the report, in a real browser."""

import re
import shutil
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect

import dst_nb as dst

pytestmark = pytest.mark.filterwarnings("ignore:.*joints have no topic change")
STUDIES = Path(__file__).parents[2] / "nbs" / "studies"
PHONE = {"width": 390, "height": 800}


def test_the_explorer(page, lab, demo):
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{lab.address}/api/contents")
    lab.open("nbs/analysis/06_synthetic_dialogues.ipynb")
    made = dst.synthesize(demo, method="targeted", k=3)["train"]
    bubble = page.locator(".jp-OutputArea").get_by_text(made[0].turns[0].user).first
    expect(bubble).to_have_css("background-color", "rgba(0, 114, 178, 0.22)")  # before it is trusted
    lab.run_all()

    made = dst.synthesize(demo, method="random", k=3)["train"]
    first, second, third = (made[number].id for number in (0, 3, 6))
    explorer = page.locator(".widget-vbox")
    expect(explorer.get_by_label("domain pair").locator("option:checked")).to_have_text("any")
    explorer.get_by_label("method").select_option(label="random")
    expect(explorer).to_contain_text(first)
    explorer.locator(".widget-slider", has_text="dialogue").get_by_role("slider").press("ArrowRight")
    expect(explorer).to_contain_text(second)
    explorer.get_by_role("button", name="Next").click()
    expect(explorer).to_contain_text(third)
    explorer.get_by_role("button", name="Previous").click()
    expect(explorer).to_contain_text(second)

    saved = lab.root / "nbs" / "analysis" / "saved"
    stem = f"{second}_k3_copy60_seed0"
    explorer.get_by_role("button", name="Save JSON Lines").click()
    expect(explorer).to_contain_text(f"{stem}.jsonl")
    assert dst.load_corpus(saved / f"{stem}.jsonl")["train"] == [made[3]]
    explorer.get_by_role("button", name="Save picture").click()
    expect(explorer).to_contain_text(f"{stem}.png")
    assert (saved / f"{stem}.pdf").read_bytes().startswith(b"%PDF")
    expect(page.locator("[data-mime-type='application/vnd.jupyter.error']")).to_have_count(0)


def test_the_curve_picker(page, lab):
    lab.run("import dst_nb as dst\ndst.explore_curves('../nbs/studies/out_of_task')")
    picture = page.locator("img.widget-image")
    expect(picture).not_to_have_js_property("naturalHeight", 0)
    height = picture.evaluate("image => image.naturalHeight")
    for tick in page.get_by_role("checkbox", name=re.compile("sst2")).all():
        tick.uncheck()
    expect(picture).not_to_have_js_property("naturalHeight", height)  # a row of panels has gone
    address = picture.get_attribute("src")
    page.get_by_label("Metric").select_option(label="loss")
    expect(picture).not_to_have_attribute("src", address)


def test_the_error_browser_shows_all_of_its_scope(page, lab):
    page.set_viewport_size({"width": 700, "height": 900})
    lab.run(
        "import dst_nb as dst\n"
        "files = [f'../nbs/studies/demo/{name}.jsonl.gz' for name in ('baseline', 'mtl')]\n"
        "dst.explore_errors(*files, corpus='demo')"
    )
    browser = page.locator(".widget-vbox")
    browser.get_by_label("Made by").select_option(index=1)
    scope = browser.get_by_text("dialogues that both have")
    assert scope.evaluate("line => line.scrollWidth <= line.clientWidth")
    expect(scope).to_be_in_viewport(ratio=0.99, timeout=5000)


def cut_off(page):
    """The cells and pictures that reach beyond the phone's screen."""
    return page.locator("td, img").evaluate_all(
        "all => all.filter(each => each.getBoundingClientRect().right > 390).map(each => each.outerHTML)"
    )


def test_a_runs_report_fits_a_phone_and_explains_itself(page, trained, tmp_path):
    run = dst.Run(shutil.copytree(trained.path, tmp_path / f"a_long_name{'_' * 40}"))
    run.evaluate("test", progress=False)
    page.set_viewport_size(PHONE)
    page.goto(dst.report(run).as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390 and not cut_off(page)
    expect(page.locator(".answer")).to_contain_text(f"{dst.score(run).jga:.1f}")
    assert {"JGA", "SGA", "SPA"} <= set(page.locator("dt").all_inner_texts())
    captions = page.locator("figcaption").all_inner_texts()
    assert len(captions) > 4 and all(". " in caption for caption in captions)

    mistakes = dst.score(run).mistakes
    page.get_by_label("Kind").select_option(label="missed")
    missed = mistakes.loc[mistakes["kind"] == "missed", "dialogue_id"].nunique()
    expect(page.locator("details:visible")).to_have_count(missed)


def test_on_a_phone_each_score_stands_by_its_condition_and_figures_are_whole(page, tmp_path):
    study = shutil.copytree(STUDIES / "paper_terms", tmp_path / "study")
    page.set_viewport_size(PHONE)
    page.goto(dst.report(study).as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390 and not cut_off(page)

    table = dst.Results.load(study).table()
    rows = page.locator("figure", has_text="Scores by condition").locator("tr:has(td)").all()
    for row, (_, wanted) in zip(rows, table.iterrows(), strict=True):
        row.scroll_into_view_if_needed()
        for text in (wanted["setup"], wanted["scheme"], wanted["test JGA, measured"]):
            expect(row.get_by_text(text, exact=True)).to_be_in_viewport(ratio=0.99, timeout=5000)

    picture = page.get_by_alt_text("Differences from the baseline", exact=True)
    picture.click()
    assert picture.bounding_box()["width"] > 390
