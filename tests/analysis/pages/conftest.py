import os
import shutil

import pytest
from support.browser import FLAGS


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(chromium):
    """Open a file or a loopback address. A logged error or an outside request fails the test."""
    faults, page = [], chromium.new_page(viewport={"width": 1300, "height": 850})
    local = ("file:", "data:", "blob:", "http://127.0.0.1:")
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))

    def open_page(path):
        page.goto(path if isinstance(path, str) else path.as_uri())
        return page

    yield open_page
    page.close()
    assert not faults
