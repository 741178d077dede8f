"""The widgets in JupyterLab, and the report, in a real browser."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from dataclasses import replace

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

import dst_nb as dst
from dst_nb.core.display import format_state

pytestmark = pytest.mark.filterwarnings("ignore:.*joints have no topic change")
expect.set_options(timeout=90_000)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH, such as Debian's package chromium")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1300, "height": 1600})
        page.set_default_timeout(90_000)
        yield page
        browser.close()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def lab(tmp_path):
    """JupyterLab on loopback, in a user's copy of the notebooks: its address and its token."""
    dst.copy_notebooks(tmp_path / "copy")
    own = {
        name: str(tmp_path / name)
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR")
    }
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--ip=127.0.0.1",
        "--port=0",
        "--no-browser",
        "--allow-root",
    ]
    command += ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command += ["--LabApp.extension_manager=readonly"]
    with subprocess.Popen(command, cwd=tmp_path / "copy", env=os.environ | own) as server:
        try:
            while not list(tmp_path.glob("*/jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.1)
            info = json.loads(next(tmp_path.glob("*/jpserver-*.json")).read_text())
            while not is_listening(info["port"]):  # it writes its files first
                assert server.poll() is None
                time.sleep(0.1)
            yield f"http://127.0.0.1:{info['port']}", info["token"]
        finally:
            server.terminate()


def open_notebook(page, lab, name):
    address, token = lab
    page.goto(f"{address}/lab/tree/{name}?token={token}")
    page.get_by_text("(ipykernel) | Idle").wait_for()  # the toolbar says idle before there is a kernel


def write_notebook(tmp_path, *cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3 (ipykernel)"}
    nbformat.write(notebook, tmp_path / "copy" / "mine.ipynb")


def run_all(page):
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu [data-command='runmenu:run-all']").click()


def test_the_explorer(page, lab, demo, tmp_path):
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{lab[0]}/api/contents")
    open_notebook(page, lab, "nbs/analysis/06_synthetic_dialogues.ipynb")
    made = dst.synthesize(demo, method="targeted", k=3)["train"]
    bubble = page.locator(".jp-OutputArea").get_by_text(made[0].turns[0].user).first
    expect(bubble).to_have_css("background-color", "rgba(0, 114, 178, 0.22)")  # before it is trusted
    run_all(page)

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

    saved = tmp_path / "copy" / "nbs" / "analysis" / "saved"
    explorer.get_by_role("button", name="Save JSON Lines").click()
    expect(explorer).to_contain_text(f"{second}.jsonl")
    assert dst.load_corpus(saved / f"{second}.jsonl")["train"] == [made[3]]
    explorer.get_by_role("button", name="Save picture").click()
    expect(explorer).to_contain_text(f"{second}.png")
    assert (saved / f"{second}.pdf").read_bytes().startswith(b"%PDF")
    expect(page.locator("[data-mime-type='application/vnd.jupyter.error']")).to_have_count(0)


def test_the_curve_picker_and_the_typing_box(page, lab, trained, demo, tmp_path):
    cells = ["import dst_nb as dst\ndst.explore_curves('nbs/studies/out_of_task')"]
    cells.append(f"dst.explore_tracker({str(trained.path)!r})")
    write_notebook(tmp_path, *cells)
    open_notebook(page, lab, "mine.ipynb")
    run_all(page)

    picture = page.locator("img.widget-image")
    expect(page.get_by_label("User", exact=True)).to_be_visible()
    height = picture.evaluate("image => image.naturalHeight")
    for tick in page.get_by_role("checkbox", name=re.compile("sst2")).all():
        tick.uncheck()
    expect(picture).not_to_have_js_property("naturalHeight", height)  # a row of panels has gone
    address = picture.get_attribute("src")
    page.get_by_label("Metric").select_option(label="loss")
    expect(picture).not_to_have_attribute("src", address)

    turn = demo["train"][0].turns[0]
    state = trained.tracker.conversation().update(turn.user)
    box = page.get_by_label("User", exact=True)
    box.press_sequentially(turn.user)  # faster than the kernel follows
    box.press("Enter")
    expect(page.get_by_role("cell", name=turn.user, exact=True)).to_be_visible()
    expect(page.get_by_role("cell", name=format_state(state), exact=True)).to_be_visible()
    expect(box).to_have_value("")


def test_the_report_fits_a_phone_and_explains_itself(page, trained, tmp_path):
    run = dst.Run(shutil.copytree(trained.path, tmp_path / f"a_long_name{'_' * 40}"))
    run.evaluate("test", progress=False)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(dst.report(run).as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator(".answer")).to_contain_text(f"{dst.score(run).jga:.1f}")
    assert {"JGA", "SGA", "SPA"} <= set(page.locator("dt").all_inner_texts())
    captions = page.locator("figcaption").all_inner_texts()
    assert len(captions) > 4 and all(". " in caption for caption in captions)


def test_labels_made_by_keyboard_outlive_the_kernel(page, lab, trained, demo, tmp_path):
    chats = [
        dst.Dialogue(each.id, [replace(turn, state=None) for turn in each.turns[:2]])
        for each in demo["dev"][:3]
    ]
    dst.save_corpus(dst.Corpus({"train": chats}), tmp_path / "copy" / "chats.jsonl")
    write_notebook(
        tmp_path,
        f"import dst_nb as dst\ndst.label('chats.jsonl', out='done.jsonl', tracker={str(trained.path)!r})",
    )
    open_notebook(page, lab, "mine.ipynb")
    run_all(page)
    widget, keys = page.locator(".widget-vbox"), page.get_by_label("Keys")

    def type_in(text, then):
        keys.press_sequentially(text)
        keys.press("Enter")
        expect(widget).to_contain_text(then)
        expect(keys).to_have_value("")

    expect(widget).to_contain_text("0 of 3 dialogues confirmed")
    type_in("film=Zebra Crossing", "cinema-film = Zebra Crossing")
    type_in("", "\N{BLACK RIGHT-POINTING TRIANGLE}2")
    type_in("", "1 of 3 dialogues confirmed")
    box = page.get_by_label("taxi-destination")
    box.fill("the old mill")
    box.press("Enter")
    expect(widget).to_contain_text("taxi-destination = the old mill")

    page.get_by_role("menuitem", name="Kernel", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Restart Kernel and Clear Outputs of All Cells").click()
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect(widget).to_have_count(0)
    page.get_by_text("(ipykernel) | Idle").wait_for()
    run_all(page)
    expect(widget).to_contain_text("1 of 3 dialogues confirmed")
    expect(widget).to_contain_text("taxi-destination = the old mill")
    (done,) = dst.load_corpus(tmp_path / "copy" / "done.jsonl").labelled("train")
    assert done.turns[0].state["cinema-film"] == "Zebra Crossing"
