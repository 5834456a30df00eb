"""Our extension, installed as a user would, in real VS Code and with a real model."""

import json
import os
import shutil
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from copilot_proxy.config.folders import config_folder
from copilot_proxy.config.workspaces import read_workspaces
from copilot_proxy.errors import EngineUnavailable
from copilot_proxy.usage.store import MEASURES
from tests.api.playground.conftest import browser  # noqa: F401
from tests.clients.vscode import Window, code_server, running, write_launcher
from tests.quick import too_slow_for_quick
from tests.scripted import HANG, ScriptedEngine, serving
from tests.servers import COMMAND, clean_environment, eventually

CHECKOUT = Path(__file__).parents[2]
PANDAS, NUMPY = "import pandas as pd\n", "import numpy as np"
CALL = "report(alpha, beta);\n"
TAX = "def add_tax(cents):\n    return cents * 120 // 100\n" + "\n" * 60 + "LEAST = add_tax(1)\n"
TILL = "from tax import add_tax\n\nprint(add_tax(250))\n"
CART_BODY = "    check(items)\n    print(len(items))\n    return sum(items)\n"
DAY = """by_hand = spread
whole = max(values)
undone = 0
word = firs
quoted = row["unit price"] * 2
if whole:
"""
APPLIES = "Tab applies, Esc dismisses"


@pytest.fixture
def project(tmp_path):
    """Its settings try to run a program of its own, and to send the code elsewhere."""
    folder = tmp_path / "shop"
    (folder / ".vscode").mkdir(parents=True)
    settings = {"copilotProxy.command": "/bin/false", "copilotProxy.url": "http://127.0.0.1:0"}
    cells = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "source": source}
        for source in ("def count_ripe_quinces():\n    return 7", "print(count_")
    ]
    notebook = {"cells": cells, "metadata": {"language_info": {"name": "python"}}, "nbformat": 4}
    (folder / ".vscode/settings.json").write_text(json.dumps(settings))
    (folder / "study.ipynb").write_text(json.dumps(notebook))
    (folder / "plot.py").write_text(PANDAS)
    (folder / "log.c").write_text(CALL * 3 + "report()\n")
    (folder / "tax.py").write_text(TAX)
    (folder / "till.py").write_text(TILL)
    return folder


@pytest.fixture
def open_window(browser, new_user, project, tmp_path, monkeypatch):  # noqa: F811
    @contextmanager
    def open_window(*flags):
        launcher = write_launcher(tmp_path / "vscode", **{"editor.quickSuggestions": False})
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(launcher.parent))
            install = [*COMMAND, "connect", "vscode", "--install", *flags]
            subprocess.run(install, cwd=config_folder(), env=clean_environment(), check=True)
        with running(launcher) as address, browser.new_context() as context:
            page = context.new_page()
            try:
                yield Window(page, address, project)
            finally:
                page.screenshot(path=tmp_path / "last.png")  # for whoever looks into a failure

    return open_window


def test_a_day_in_vs_code(own_server, open_window, project):
    with open_window() as window:
        dismiss_the_question_and_index_later(window, project)
        eventually(lambda: [w["state"] for w in status_of(own_server)["workspaces"]] == ["ready"])
        rename_across_two_files(window, project)
        complete_pause_and_recover(window, own_server)
        complete_in_a_notebook_and_in_brackets(window)


def status_of(own_server):
    return json.loads(own_server("status", "--json").stdout)


def dismiss_the_question_and_index_later(window, project):
    window.open("plot.py")
    window.page.get_by_role("button", name="Index it").focus()
    window.press("Escape")
    window.shows("ready")  # it has started the server
    assert read_workspaces() == []
    window.choose("Index this folder")
    eventually(lambda: read_workspaces() == [project])


def rename_across_two_files(window, project):
    """The second file is not open, so the server finds it in its index."""
    renamed = TAX.replace("add_tax", "with_vat")
    window.edit("tax.py", "Control+Home", "Control+ArrowRight", "ArrowRight")
    window.press("Control+Shift+ArrowRight")
    window.keyboard.type("with_vat")
    last_line = TAX.count("\n")
    eventually(lambda: window.ghost_text() or window.decorations())
    if window.ghost_text():
        window.press("Escape")
    window.offers(f"Tab jumps to the next edit, at line {last_line}")  # which is off the screen
    window.press("Tab")
    window.offers("with_vat", APPLIES)
    window.press("Tab")
    window.holds("tax.py", renamed)

    for _ in range(2):  # the import and the call, in either order
        eventually(lambda: any("Tab jumps" in text for text in window.decorations()))
        window.press("Tab")
        window.offers("with_vat", APPLIES)
        window.press("Tab")
    window.holds("till.py", TILL.replace("add_tax", "with_vat"))
    window.press("Control+z", "Control+s")
    eventually(lambda: (project / "till.py").read_text().count("add_tax") == 1)


def complete_pause_and_recover(window, own_server):
    keys = window.keyboard
    window.open("plot.py")
    window.wait_for_focus()
    keys.press("Control+End")
    keys.type("import n")
    window.suggests("umpy as np")
    keys.press("Tab")
    window.holds("plot.py", PANDAS + NUMPY)
    eventually(lambda: status_of(own_server)["today"]["accepted"] == 1)

    def retype():
        window.wait_for_focus()
        keys.press("Shift+Home")
        keys.type("import n")
        window.holds("plot.py", PANDAS + "import n")

    for off, status, on in [
        ("Pause", "paused", "Resume"),
        ("Turn off for python", "off for python", "Turn on for python"),
    ]:
        window.choose(off)
        window.shows(status)
        retype()
        window.page.wait_for_timeout(1500)
        assert window.ghost_text() == ""
        window.choose(on)
        window.shows("ready")

    server = psutil.Process(status_of(own_server)["pid"])
    server.suspend()
    try:
        retype()
        window.shows("not answering")
    finally:
        server.resume()
    window.shows("ready")

    own_server("stop")
    retype()
    window.shows("no server")
    window.status.click()
    expect(window.page.locator(".quick-input-title")).to_contain_text("no server of yours")
    keys.press("Enter")  # the fix comes first
    window.shows("ready")
    retype()
    window.suggests("umpy as np")
    keys.press("Control+ArrowRight")
    window.holds("plot.py", PANDAS + "import numpy")


def complete_in_a_notebook_and_in_brackets(window):
    keys = window.keyboard
    window.open("study.ipynb")
    window.page.get_by_text("print(count_").click()
    keys.press("End")
    keys.press("Alt+Backslash")
    eventually(lambda: window.ghost_text().startswith("ripe_quinces()"))

    window.open("log.c")
    window.wait_for_focus()
    for key in "Control+End", "ArrowLeft", "ArrowLeft", "Alt+Backslash":
        keys.press(key)
    window.suggests("alpha, beta;")  # on both sides of the closing bracket
    keys.press("Tab")
    window.holds("log.c", CALL * 4)


class Prompted(ScriptedEngine):
    """Speaks once, on its cue. So any later ghost text is the rest of the same suggestion."""

    cue = line = None

    def generate(self, job):
        prompt = bytes(job.prompt_ids) + job.forced_start
        self.script = []
        if self.cue and prompt.decode().endswith(self.cue) and not job.is_background:
            self.script, self.cue = self.line, None
        return super().generate(job)


def test_a_scripted_day_gives_exactly_its_own_figures(open_window, project):
    engine, figures = Prompted(), Counter()
    (project / "day.py").write_text("")
    (project / "cart.py").write_text("def total(items):\n" + CART_BODY)
    (project / ".env").write_text("")

    def count(**more):
        def counted():
            rows = server.http.get("/v1/stats").json()["days"]
            return {measure: sum(row[measure] for row in rows) for measure in MEASURES}

        figures.update(more)
        with suppress(AssertionError):
            eventually(lambda: counted() == {measure: figures[measure] for measure in MEASURES})
        assert counted() == {measure: figures[measure] for measure in MEASURES}

    def suggest(typed, *script, shown=None):
        engine.cue, engine.line = typed.rpartition("\n")[2], script
        window.keyboard.type(typed)
        window.suggests(shown or "".join(script))
        count(shown=1)

    with serving(engine) as server, open_window("--url", server.url) as window:
        window.edit("day.py")
        window.page.get_by_role("button", name="No", exact=True).click()
        window.shows("ready")
        window.edit("day.py")

        suggest("by_hand = ", "spread")
        window.keyboard.type("spread\n")
        suggest("whole = ", "max(values)")
        window.press("Tab")
        count(accepted=1, characters_saved=11)
        suggest("\nundone = ", "min(values)")
        window.press("Tab")
        count(accepted=1, characters_saved=11)
        engine.failure = EngineUnavailable("Or a quick editor would show it again.")
        window.press("Control+z", "0")
        count(accepted=-1, characters_saved=-11)
        engine.failure = None
        suggest("\nword = ", "first + second")
        window.press("Control+ArrowRight")
        window.suggests(" + second")
        window.press("Escape", "Backspace")
        count(accepted=1, characters_saved=4)
        window.keyboard.type("\nquoted = row")
        window.type_opener("[]")
        suggest('"', 'unit price"] * 2', shown="unit price * 2")
        window.press("Control+ArrowRight")
        window.suggests(" price * 2")
        window.press("Tab")
        count(accepted=1, characters_saved=14)
        suggest("\nif whole", ":", "\n    pass", shown=":    pass")
        window.press("Control+ArrowDown")
        window.suggests("    pass")
        window.press("Escape")
        count(accepted=1, characters_saved=2)
        window.holds("day.py", DAY)

        window.edit("cart.py", "Control+Home", "End", "ArrowLeft", "ArrowLeft")
        window.press("Control+Shift+ArrowLeft")
        window.keyboard.insert_text("rows")
        for line in 2, 3:
            window.offers("rows", f"Tab jumps to the next edit, at line {line}")
            window.press("Tab")
            window.offers("rows", APPLIES)
            window.press("Tab")
        window.offers("rows", "Tab jumps to the next edit, at line 4")
        window.press("Escape")
        window.offers()
        count(edits_shown=3, edits_accepted=2)
        window.press("Control+z")
        count(edits_accepted=-1)

        window.page.locator(".tab.active").click(button="middle")
        window.page.get_by_role("button", name="Don't Save").click()
        window.edit(".env")
        window.shows("off for this file")
        window.edit("day.py", "Control+End")
        window.choose("Pause for 15 minutes")
        window.shows("paused")
        window.choose("Resume")
        window.shows("ready")
        engine.cue, engine.line = "x", [HANG]
        window.keyboard.type("x")
        window.shows("waiting")
        expect(window.page.locator(".notification-toast .codicon-error")).to_have_count(0)
        count()


def digests(folder):
    return {file.name: sha256(file.read_bytes()).hexdigest() for file in folder.iterdir()}


def test_the_extension_is_clean_and_its_build_is_the_committed_one(tmp_path):
    too_slow_for_quick("building the extension")
    node = code_server() / "bin"
    source, built = tmp_path / "source", tmp_path / "built"
    ignore = shutil.ignore_patterns("node_modules")
    shutil.copytree(CHECKOUT / "editors/vscode", source, ignore=ignore)
    env = os.environ | {"PATH": f"{node}{os.pathsep}{os.environ['PATH']}"}
    for arguments in ["ci"], ["run", "check"], ["run", "build", built]:
        subprocess.run(["npm", *arguments], cwd=source, env=env, check=True)
    committed = CHECKOUT / "copilot_proxy/clients/vscode/extension"
    assert digests(built) == digests(committed), "In editors/vscode, run `npm run build`."
    assert "enabledApiProposals" not in (built / "package.json").read_text()
    assert '"resolved"' not in (source / "package-lock.json").read_text()
