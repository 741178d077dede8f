"""The explorer in JupyterLab, in a real browser."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request

import pytest

import dst_nb as dst


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH, such as Debian's package chromium")
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright, from the dev extra")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1300, "height": 1600})
        page.set_default_timeout(30_000)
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


def test_a_slider_changes_the_dialogue(page, lab, demo):
    from playwright.sync_api import expect

    address, token = lab
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}/api/contents")
    page.goto(f"{address}/lab/tree/nbs/analysis/06_synthetic_dialogues.ipynb?token={token}")
    page.get_by_text("(ipykernel) | Idle").wait_for()  # the toolbar says idle before there is a kernel
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu [data-command='runmenu:run-all']").click()

    made = dst.synthesize(demo, method="random", k=3)["train"]
    first, second = made[0].turns[-2].user, made[3].turns[-2].user
    explorer = page.locator(".widget-vbox")
    explorer.get_by_label("method").select_option(label="random")
    expect(explorer).to_contain_text(first, timeout=20_000)
    expect(explorer).not_to_contain_text(second)
    explorer.locator(".widget-slider", has_text="dialogue").get_by_role("slider").press("ArrowRight")
    expect(explorer).to_contain_text(second, timeout=20_000)
    expect(page.locator("[data-mime-type='application/vnd.jupyter.error']")).to_have_count(0)
