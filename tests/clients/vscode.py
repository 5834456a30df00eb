"""Real VS Code, served to a browser by code-server."""

import json
import re
import shlex
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from playwright.sync_api import expect

from tests.servers import clean_environment, eventually
from tests.tools import from_conda_forge

PATIENCE_MS = 120_000
SETTINGS = {
    "chat.disableAIFeatures": True,
    "extensions.autoCheckUpdates": False,
    "files.autoSave": "off",
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "telemetry.telemetryLevel": "off",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}
FROM_THE_TOP = """spans => spans
    .sort((a, b) => a.getBoundingClientRect().top - b.getBoundingClientRect().top)
    .map(span => span.textContent)"""
DECORATIONS = """spans => spans
    .map(span => getComputedStyle(span, "::after").content.replaceAll("\\xa0", " "))
    .filter(content => content.length > 2 && content.startsWith('"'))
    .map(content => content.slice(1, -1))"""


def code_server():
    """Its prefix, which also holds Node."""
    return Path(from_conda_forge("code-server", "code-server=4.114")).parents[1]


def write_launcher(folder, **settings):
    """A `code-server` that keeps all its data in the folder, and has no marketplace."""
    prefix = code_server()
    command = [
        *(prefix / "bin/node", prefix / "share/code-server/out/node/entry.js"),
        *("--user-data-dir", folder / "data", "--extensions-dir", folder / "extensions"),
        *("--config", folder / "config.yaml"),
    ]
    (folder / "data/User").mkdir(parents=True)
    (folder / "data/User/settings.json").write_text(json.dumps(SETTINGS | settings))
    variables = f"EXTENSIONS_GALLERY={{}} XDG_DATA_HOME={shlex.quote(str(folder))}"
    launcher = folder / "code-server"
    launcher.write_text(f'#!/bin/sh\n{variables} exec {shlex.join(map(str, command))} "$@"\n')
    launcher.chmod(0o755)
    return launcher


@contextmanager
def running(launcher):
    log = launcher.with_name("log")
    flags = "--bind-addr 127.0.0.1:0 --auth none --disable-telemetry --disable-update-check"
    with log.open("wb") as output:
        process = psutil.Popen(
            [launcher, *flags.split(), "--disable-workspace-trust"],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=clean_environment(),
        )
    try:
        yield eventually(lambda: re.search(r"listening on (http\S+)", log.read_text()))[1]
    finally:
        for each in process, *process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


class Window:
    def __init__(self, page, url, folder):
        self.page, self.keyboard, self._folder = page, page.keyboard, folder
        self.status = page.locator('[id="copilot-proxy.copilot-proxy.status"]')
        self._ghost = page.locator(".ghost-text-decoration, .ghost-text")
        self._lines = page.locator(".editor-instance .view-line")
        page.set_default_timeout(PATIENCE_MS)
        page.route(re.compile(rf"^(?!{re.escape(url)})http"), lambda route: route.abort())
        page.goto(f"{url}?folder={folder}")

    def open(self, name):
        self.page.get_by_role("treeitem", name=name, exact=True).dblclick()
        self.page.locator(".tab.active", has_text=name).wait_for()

    def wait_for_focus(self):
        self.page.locator(".editor-instance .monaco-editor.focused").wait_for()

    def shows(self, status):
        expect(self.status).to_have_text(f"Proxy: {status}", timeout=PATIENCE_MS)

    def choose(self, entry):
        """By the keyboard: on a busy machine, a click can be lost while the list is drawn."""
        self.status.click()
        self.page.locator(".quick-input-box input").fill(entry)
        chosen = self.page.locator(".quick-input-list .monaco-list-row.focused .label-name")
        expect(chosen).to_have_text(entry, timeout=PATIENCE_MS)
        self.keyboard.press("Enter")

    def suggests(self, text):
        eventually(lambda: self.ghost_text() == text)

    def ghost_text(self):
        return "".join(self._ghost.evaluate_all(FROM_THE_TOP)).replace("\xa0", " ")

    def decorations(self):
        """The texts that the editor draws after its own."""
        return self._lines.locator("span").evaluate_all(DECORATIONS)

    def offers(self, *texts):
        eventually(lambda: sorted(self.decorations()) == sorted(texts))

    def edit(self, name, *keys):
        self.open(name)
        self.wait_for_focus()
        self.press(*keys)

    def press(self, *keys):
        for key in keys:
            self.keyboard.press(key)

    def type_opener(self, pair):
        """VS Code adds no closer on a line that it has yet to tokenize, so this tries again."""

        def is_closed():
            self.keyboard.type(pair[0])
            drawn = eventually(lambda: self._lines.filter(has_text=pair[0]).all_inner_texts())
            if pair not in drawn[0]:
                self.keyboard.press("Backspace")
                expect(self._lines.filter(has_text=pair[0])).to_have_count(0, timeout=PATIENCE_MS)
            return pair in drawn[0]

        eventually(is_closed)

    def holds(self, name, text):
        self.keyboard.press("Control+s")
        eventually(lambda: (self._folder / name).read_text() == text)
