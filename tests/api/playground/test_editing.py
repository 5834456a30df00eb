"""Typing, accepting and inspecting, in a real browser."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from copilot_proxy.editor_setups.setups import setups
from tests.scripted import HANG, ScriptedEngine, serving

SUGGESTION = "return spread(values)"


def test_a_real_model_suggests_and_tab_accepts(playground, embedded_server):
    playground.open(embedded_server.url)
    assert playground.text_of("#model") == "smollm2-135m"
    assert playground.text_of("#engine") == "llama.cpp"
    assert playground.text_of("#context") == "1,024 tokens"

    playground.write("import os\nimport nu")
    assert playground.ghost.text_content().split("\n")[0] == "mpy as np"
    assert playground.text_of("#prompt-seen") == "# stats.py\nimport os\nimport nu"
    assert playground.text_of("#prompt-seen .healed") == " nu"
    for figure in ("first-text", "total", "queue", "prompt", "generation"):
        assert re.fullmatch(r"[\d.]+ m?s", playground.text_of(f"#{figure}"))

    playground.keys.press("Tab")
    assert playground.document.split("\n")[:2] == ["import os", "import numpy as np"]

    playground.settle()
    playground.write("import os\nimport numpy as xp\nzeros = x")
    assert playground.text_of("#prompt-seen .cached").startswith("# stats.py\nimport os")
    assert 0 < int(playground.text_of("#reuse").removesuffix("%")) < 100


def test_ghost_text_is_no_part_of_the_file_and_escape_dismisses_it(playground, server):
    playground.open(server.url)
    expect(playground.ghost).to_have_text(SUGGESTION)
    expect(playground.page.locator(".keyword").first).to_have_text("import")
    before = playground.document
    playground.keys.press("Escape")
    expect(playground.ghost).to_have_count(0)
    assert playground.document == before
    assert SUGGESTION not in before

    playground.keys.press("Control+Enter")
    expect(playground.ghost).to_have_text(SUGGESTION)
    playground.keys.press("ArrowUp")
    expect(playground.ghost).to_have_count(0)


def test_tab_indents_without_a_suggestion_and_leaves_after_escape(playground, server):
    playground.open(server.url)
    playground.write("x")
    playground.keys.press("Home")
    playground.keys.press("Tab")
    assert playground.document == "    x"
    expect(playground.bars).to_have_count(3)
    for key in ("Escape", "Escape", "Tab"):
        playground.keys.press(key)
    expect(playground.page.get_by_role("button", name="Suggest")).to_be_focused()


def test_typing_that_agrees_uses_up_the_suggestion_without_the_server(playground, server):
    playground.open(server.url)
    playground.page.route("**/completions", lambda route: None)
    playground.keys.type("ret")
    assert playground.ghost.text_content() == "urn spread(values)"
    playground.keys.press("Control+ArrowRight")
    playground.keys.press("Control+ArrowRight")
    assert playground.ghost.text_content() == "(values)"
    playground.keys.type("s")
    expect(playground.ghost).to_have_count(0)
    assert playground.document.endswith("    return spreads\n")


def test_a_typed_through_answer_is_marked_and_shows_the_earlier_prompt(playground, server, engine):
    playground.open(server.url)
    badge, prompt = playground.page.get_by_text("Typed through"), playground.text_of("#prompt-seen")
    expect(badge).to_be_hidden()
    playground.keys.type("r")
    expect(badge).to_be_visible()
    assert playground.ghost.text_content() == SUGGESTION[1:]
    assert playground.text_of("#prompt-seen") == prompt
    assert (playground.text_of("#reuse"), len(engine.jobs)) == ("100%", 1)


def test_a_suggestion_keeps_its_later_lines_while_the_first_is_typed(playground, server, engine):
    engine.script = ['"""Spread."""', "\n    return 1"]
    playground.open(server.url)
    playground.keys.insert_text('"""S')
    expect(playground.bars).to_have_count(2)
    assert playground.ghost.text_content() == 'pread."""\n    return 1'


def test_a_dismissed_request_is_stopped_on_the_server(playground, server, engine):
    engine.script = [HANG]
    playground.visit(server.url)
    expect(playground.page.locator("#activity")).to_have_text("Waiting for the model…")
    assert not engine.closed.is_set()
    playground.keys.press("Escape")
    assert engine.closed.wait(30)
    expect(playground.bars).to_have_count(0)
    expect(playground.status).to_have_text("Ready")


def test_an_empty_answer_is_said_to_be_one(playground, server, engine):
    engine.script = []
    playground.open(server.url)
    assert playground.text_of("#activity") == "Nothing sure enough to show. Suggest asks anyway."
    playground.page.click("#suggest")
    expect(playground.page.locator("#activity")).to_have_text("The model has nothing to add here.")
    assert playground.text_of("#first-text") == "none"


def test_markup_from_the_user_the_model_or_its_name_stays_text(playground):
    markup = "<img id=injected src=x onerror=alert(1)>"
    markers = ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"]
    with serving(ScriptedEngine(markup, name=markup, markers=markers)) as server:
        playground.open(server.url)
        playground.write(f"# {markup} <fim_middle> 🦊\nx = ")
    assert playground.ghost.text_content() == playground.text_of("#model") == markup
    assert f"# {markup} <fim_middle> 🦊" in playground.text_of("#prompt-seen")
    assert playground.page.locator("#prompt-seen .marker").all_text_contents() == markers
    expect(playground.page.locator("#injected")).to_have_count(0)


def test_an_earlier_request_can_be_inspected(playground, server):
    playground.open(server.url)
    playground.write("x = 1")
    playground.bars.first.click()
    assert playground.text_of("#request-title") == "Request 1"
    assert "def variance" in playground.text_of("#prompt-seen")
    playground.keys.press("ArrowRight")
    assert playground.text_of("#prompt-seen") == "# stats.py\nx = 1"


def test_edits_outlive_a_change_of_file_a_reload_and_a_reset(playground, server):
    playground.open(server.url)
    playground.write("mine = 1")
    playground.page.get_by_text("stack.go").click()
    expect(playground.page.locator("#prompt-seen")).to_contain_text("// stack.go\npackage stack")
    playground.page.get_by_text("stats.py", exact=True).click()
    playground.open(server.url)
    assert playground.document == "mine = 1"
    playground.page.get_by_role("button", name="Reset").click()
    assert playground.document.startswith("import math")
    playground.keys.press("ControlOrMeta+z")
    assert playground.document == "mine = 1"


def test_a_reset_can_be_undone_after_a_change_of_file_a_reload_and_a_key(playground, server):
    playground.open(server.url)
    playground.write("mine = 1")
    playground.page.get_by_role("button", name="Reset").click()
    for name in "stack.go", "stats.py":
        playground.page.locator("#files").get_by_text(name).click()
    playground.open(server.url)
    playground.keys.type("x")  # on a phone there is no key that undoes
    for _ in range(2):
        playground.page.get_by_role("button", name="Undo").click()
    assert playground.document == "mine = 1"


def test_a_file_of_ones_own_is_sent_under_its_path(playground, server):
    playground.open(server.url)
    playground.page.get_by_text("Your file", exact=True).click()
    playground.write("package mine")
    assert playground.text_of("#prompt-seen") == "package mine"
    playground.page.get_by_label("Its path").fill("cmd/Main.GO")
    playground.keys.press("Enter")
    expect(playground.page.locator("#prompt-seen")).to_have_text("// cmd/Main.GO\npackage mine")
    expect(playground.page.locator(".keyword")).to_have_text("package")


def test_settings_are_those_of_connect_and_can_be_copied(playground, server):
    playground.open(server.url)
    expected = setups(server.url, model="scripted")
    choice = playground.page.get_by_label("Editor or client")
    expect(choice.locator("option")).to_have_text([setup.title for setup in expected.values()])
    choice.select_option("neovim")
    program = re.search(r'"([^"]*copilot-proxy)", "lsp"', playground.text_of("#setup-text"))[1]
    assert Path(program).is_absolute()
    expect(playground.page.locator("#setup-key")).to_be_hidden()
    choice.select_option("curl")
    playground.page.get_by_role("button", name="Copy").click()
    expect(playground.page.locator("#copy")).to_have_text("Copied")
    assert playground.page.evaluate("navigator.clipboard.readText()") == expected["curl"].text


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_narrow_screen_needs_no_keyboard_and_no_sideways_scrolling(playground, server, scheme):
    playground.page.set_viewport_size({"width": 320, "height": 640})
    playground.page.emulate_media(color_scheme=scheme)
    playground.open(server.url)
    assert playground.page.evaluate("document.documentElement.scrollWidth") == 320
    background = playground.page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.search(r"\d+", background)[0]) < 128) == (scheme == "dark")
    playground.page.get_by_role("button", name="Accept").click()
    assert SUGGESTION in playground.document
