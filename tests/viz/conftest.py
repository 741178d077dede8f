"""One browser and one JupyterLab, on loopback, for all the tests that need them."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import nbformat
import pytest
from playwright.sync_api import Page, expect, sync_playwright

import dst_nb as dst

TIMEOUT = 240_000  # milliseconds; a busy machine is slow to start a kernel that imports torch
expect.set_options(timeout=TIMEOUT)


@pytest.fixture(scope="module")
def browser():
    """Not for the session, since Playwright's event loop would be running in the tests that follow."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH, such as Debian's package chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1300, "height": 1600}) as context:
        context.set_default_timeout(TIMEOUT)
        yield context.new_page()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory):
    """JupyterLab in a user's copy of the notebooks: that folder, its address and its token."""
    home = tmp_path_factory.mktemp("lab")
    dst.copy_notebooks(home / "copy")
    own = {f"JUPYTER_{name}_DIR": str(home / name) for name in ("CONFIG", "RUNTIME", "DATA")}
    notices = (
        home / "CONFIG/lab/user-settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings"
    )
    notices.parent.mkdir(parents=True)
    notices.write_text('{"fetchNews": "false"}')  # or a question about them covers a corner of the page
    command = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1", "--port=0", "--no-browser"]
    command += ["--allow-root", "--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(command, cwd=home / "copy", env=os.environ | own) as server:
        try:
            while not list(home.glob("*/jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.1)
            info = json.loads(next(home.glob("*/jpserver-*.json")).read_text())
            while not is_listening(info["port"]):  # it writes its files first
                assert server.poll() is None
                time.sleep(0.1)
            yield home / "copy", f"http://127.0.0.1:{info['port']}", info["token"]
        finally:
            server.terminate()


@dataclass
class Lab:
    """A page of JupyterLab, which serves `root`. The test has `folder` and a workspace to itself."""

    page: Page
    root: Path
    address: str
    token: str
    folder: Path

    def open(self, name):
        self.page.goto(f"{self.address}/lab/workspaces/{self.folder.name}/tree/{name}?token={self.token}")
        self.page.get_by_text("(ipykernel) | Idle").wait_for()  # the toolbar says idle too early

    def run_all(self):
        self.page.get_by_role("menuitem", name="Run", exact=True).click()
        self.page.locator(".lm-Menu [data-command='runmenu:run-all']").click()

    def run(self, *cells):
        """Write a notebook in `folder`, open it and run it."""
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3 (ipykernel)"}
        nbformat.write(notebook, self.folder / "mine.ipynb")
        self.open(f"{self.folder.name}/mine.ipynb")
        self.run_all()


@pytest.fixture
def lab(page, lab_server):
    root, address, token = lab_server
    yield Lab(page, root, address, token, Path(mkdtemp(prefix="test", dir=root)))
    headers = {"Authorization": f"token {token}"}
    for session in page.request.get(f"{address}/api/sessions", headers=headers).json():
        page.request.delete(f"{address}/api/sessions/{session['id']}", headers=headers)
