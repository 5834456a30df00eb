"""A real Chromium. Whatever a test does, the page must raise no error and ask no other host."""

import os
import shutil
import warnings

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.playground.playground import Playground
from tests.quick import too_slow_for_quick
from tests.scripted import ScriptedEngine, serving
from tests.tools import PATH
from tests.usage.conftest import store_file  # noqa: F401

BROWSERS = ("chromium", "chromium-browser", "google-chrome")

expect.set_options(timeout=30_000)


# Not for the session: Playwright holds the thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser():
    too_slow_for_quick("the browser")
    path = next(filter(None, (shutil.which(name, path=PATH) for name in BROWSERS)), None)
    if path is None:
        reason = f"None of {', '.join(BROWSERS)} is on PATH, so the playground is not tested."
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(reason)
        warnings.warn(f"Skipped: {reason}", stacklevel=1)
        pytest.skip(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--no-proxy-server"])


@pytest.fixture
def playground(browser):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        playground = Playground(context.new_page())
        yield playground
    assert playground.faults == []
    assert [url for url in playground.urls if not url.startswith(playground.base)] == []


@pytest.fixture
def engine():
    return ScriptedEngine("return", " spread", "(values)")


@pytest.fixture
def server(engine):
    with serving(engine) as server:
        yield server
