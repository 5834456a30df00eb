"""The counts of use, the prompt's gaps and files, and the API's page, in a real browser."""

import asyncio
import json
import re
import subprocess
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from copilot_proxy.engines.base import PromptRead
from copilot_proxy.usage.store import Cell, Store
from tests.project.folders import SETTINGS, indexed, write
from tests.scripted import ScriptedEngine, serving

# Elements whose text does not fit, and those that reach past the window.
CUT_OFF = """nodes => nodes.filter(node => {
    const box = node.getBoundingClientRect(), style = getComputedStyle(node);
    const pen = document.createElement("canvas").getContext("2d");
    pen.font = style.font;
    const longest = Math.max(...[...node.options ?? []].map(o => pen.measureText(o.text).width));
    const isClipped = style.overflowX !== "visible" && node.scrollWidth > node.clientWidth;
    return box.width && (box.right > innerWidth || isClipped || longest + 36 > box.width);
}).map(node => node.id || node.className || node.tagName)"""


def cut_off(page):
    return page.locator("body *:not(option, .cm-announced *)").evaluate_all(CUT_OFF)


def test_accepting_is_counted_at_once_and_plotted_with_other_days(playground, engine, store_file):
    yesterday = str(date.today() - timedelta(1))
    earlier = {"shown": 10, "accepted": 4, "inferred": 3, "characters_saved": 60}
    Store(store_file).add({Cell("", yesterday, "go", name): n for name, n in earlier.items()})
    with serving(engine) as server:
        playground.open(server.url)
        playground.page.route("**/completions", lambda route: None)
        playground.keys.type("ret")
        for key in "Control+ArrowRight", "Tab":
            playground.keys.press(key)
        expect(playground.page.locator(".tuning p")).to_have_text("Keystrokes saved 16 of 21 (76%)")
        rows = playground.page.locator("#languages tr")
        expect(rows.last.locator("*:is(th, td)")).to_have_text(["python", "1", "1", "100%", "18"])
        expect(rows.first.locator("td")).to_have_text(["11", "5", "45%", "78"])

    days = playground.page.locator("#characters-bars > *")
    heights = [days.nth(n).locator(".stack").bounding_box()["height"] for n in (27, 28, 29)]
    assert [height / heights[1] for height in heights] == pytest.approx([0, 1, 0.3], abs=0.02)
    title = f"{yesterday}: 10 shown, 4 accepted (3 inferred), 60 characters saved"
    expect(days.nth(28)).to_have_attribute("title", title)
    rows.get_by_text("python").click()
    assert days.nth(28).locator(".stack").bounding_box()["height"] == 0


def test_only_what_is_taken_and_kept_is_saved(playground, server, engine):
    def has_saved(keystrokes, accepted, characters):
        expect(playground.page.locator("#saved")).to_have_text(keystrokes)
        cells = playground.page.locator("#languages tr").first.locator("td")
        expect(cells.nth(1)).to_have_text(accepted)
        expect(cells.nth(3)).to_have_text(characters)

    playground.open(server.url)
    engine.script = []
    playground.keys.press("Tab")
    has_saved("20", "1", "21")
    playground.keys.press("ControlOrMeta+z")
    has_saved("0", "0", "0")
    playground.keys.press("ControlOrMeta+Shift+z")
    playground.keys.press("Backspace")
    has_saved("19", "1", "20")


def test_time_in_the_queue_is_not_called_generation(playground, tmp_path):
    class Queued(ScriptedEngine):
        async def generate(self, job):
            await asyncio.sleep(1)
            async for event in super().generate(job):
                yield PromptRead(0, queue_seconds=1) if isinstance(event, PromptRead) else event

    root = write(tmp_path / "project", {"settings.py": SETTINGS})
    with indexed(Queued("x", mixes_counts=True), root) as server:
        playground.open(server.url)
        playground.page.get_by_text("Your file", exact=True).click()
        playground.page.get_by_label("Its path").fill(str(root / "app.py"))
        playground.code.focus()
        playground.write("import settings\n\nDEBUG = settings.get_env")
        expect(playground.page.locator("#project-summary")).to_be_visible()
        assert playground.text_of("#queue") == "1 s"


def test_the_prompt_is_marked_where_the_file_was_left_out(playground):
    engine = ScriptedEngine(
        "1", markers=["<fim_prefix>", "<fim_suffix>", "<fim_middle>"], context_length=2048
    )
    file = "".join(f"line_{number} = {number}\n" for number in range(400))
    cursor = file.index("line_200 ")
    with serving(engine) as server:
        playground.open(server.url)
        expect(playground.page.locator(".gap")).to_have_count(0)
        # As the first release saved a file, with nothing to undo.
        saved = json.dumps({"doc": file, "anchor": cursor})
        playground.page.evaluate("saved => sessionStorage['/ v1 stats.py'] = saved", saved)
        playground.open(server.url)
    runs = playground.page.locator("#prompt-seen > *").all_text_contents()
    _, name, above, prefix, _, suffix, below, _ = runs
    assert name == "# stats.py\n"
    assert above == f"{cursor - len(prefix):,} characters above left out"
    assert below == f"{len(file) - cursor - len(suffix):,} characters below left out"


def test_the_project_files_that_were_used_are_named(playground, tmp_path):
    markup = "<img src=x>.py"
    root = write(tmp_path / "project", {"settings.py": SETTINGS, markup: "width = 1\n"})
    with indexed(ScriptedEngine("x", mixes_counts=True), root) as server:
        playground.open(server.url)
        playground.page.get_by_text("Your file", exact=True).click()
        playground.page.get_by_label("Its path").fill(str(root / "app.py"))
        playground.code.focus()
        playground.write("import settings\n\nDEBUG = settings.get_env")
        files = playground.page.locator("#project-files li")
        expect(files).to_have_text(
            [re.compile("^settings.py (imported|similar)"), f"{markup} counted"]
        )
        expect(playground.page.locator("#project-summary")).to_contain_text("1 counted")


def test_nothing_is_cut_off_on_a_phone(playground, server):
    playground.page.set_viewport_size({"width": 320, "height": 640})
    playground.open(server.url)
    expect(playground.page.locator("#languages tr").first).to_be_visible()
    assert cut_off(playground.page) == []
    playground.page.get_by_role("link", name="API").click()
    for summary in (
        playground.page.locator("section", has_text="POST /infill").locator("summary").all()
    ):
        summary.click()
    assert cut_off(playground.page) == []


def test_the_apis_page_has_a_command_that_runs_a_reply_and_each_fields_meaning(playground, server):
    playground.visit(server.url, "docs")
    expect(playground.page.locator("section").first).to_contain_text("Authorization: Bearer")
    route = playground.page.locator("section", has_text="POST /v1/completions")
    command = route.locator("pre").first.text_content()
    assert command.startswith(f"curl {server.url}/v1/completions")
    assert "Authorization: Bearer $COPILOT_PROXY_API_KEY" in command
    expect(route.get_by_role("heading")).to_have_text("Complete code")
    expect(playground.page.locator("section:has(h2):not(:has(> pre))")).to_have_count(0)
    run = subprocess.run(f"{command} --noproxy '*'", shell=True, capture_output=True, text=True)
    assert "return spread" in run.stdout

    route.get_by_text("Sample reply").click()
    expect(route.get_by_text('"finish_reason"')).to_be_visible()
    route.get_by_text("Fields", exact=True).click()
    fields = route.get_by_role("listitem")
    expect(fields.filter(has_text="number ≥ 0, ≤ 2")).to_contain_text("temperature")
    assert len(fields.all()) > 20
    assert all(field.locator("p").first.text_content() for field in fields.all())
    expect(route).not_to_contain_text("Needs no key")
    expect(playground.page.locator("section", has_text="GET /health")).to_contain_text(
        "Needs no key"
    )
