"""The shapes that a suggestion takes, and what is reported of it."""

import pytest

from copilot_proxy.engines.base import Token
from tests.clients.lsp_client import language_server, span, typed
from tests.servers import eventually

pytestmark = pytest.mark.usefixtures("not_quick")


def test_a_suggestion_passes_over_the_bracket_that_the_editor_closed(engine, editor):
    engine.script = ["a, b", ");"]
    editor.open("a.js", "f('🙂', )\n", "javascript")
    [item] = editor.items("a.js", 0, 8)
    assert (item["insertText"], item["range"]) == ("a, b);", span(0, 8, 9))


def test_it_goes_on_from_the_entry_selected_in_the_editors_menu(engine, editor):
    engine.script = ["(x)"]
    editor.open("a.py", "y = tot")
    selected = {"range": span(0, 4, 7), "text": "total"}
    [item] = editor.items("a.py", 0, 7, selectedCompletionInfo=selected)
    assert typed(engine).endswith("\ny = total")
    assert (item["insertText"], item["range"]) == ("total(x)", span(0, 4, 7))


def test_asking_by_hand_gives_the_best_guess_and_distinct_alternatives(engine, editor):
    generate = engine.generate

    async def by_temperature(job):
        async for event in generate(job):
            is_sampled = job.sampling.temperature and event == Token(b"1")
            yield Token(b"2") if is_sampled else event

    engine.generate = by_temperature
    editor.open("a.py", "x = ")
    assert [item["insertText"] for item in editor.items("a.py", 0, 4, by_hand=True)] == ["1", "2"]


def test_shown_and_accepted_suggestions_are_counted(new_user, engine, server, editor):
    def counts():
        days = server.http.get("/v1/stats").json()["days"]
        return [(d["shown"], d["accepted"], d["inferred"], d["characters_saved"]) for d in days]

    engine.script = ["1234"]
    editor.open("a.py", "x = ")
    [item] = editor.items("a.py", 0, 4)
    eventually(lambda: counts() == [(1, 0, 0, 0)])
    assert item["command"]["command"] in editor.capabilities["executeCommandProvider"]["commands"]
    editor.reply_to(editor.request("workspace/executeCommand", **item["command"]))
    eventually(lambda: counts() == [(1, 1, 0, 4)])


def test_the_menu_is_an_option_and_its_entry_starts_with_the_word(engine, server, editor):
    assert "completionProvider" not in editor.capabilities
    engine.script = ["dy:", "\n    go()"]
    with language_server(server.url, "--menu") as helix:
        helix.open("a.py", "if '🙂' in réa\r\n")
        place = {"textDocument": {"uri": helix.uri("a.py")}, "position": span(0, 14, 14)["start"]}
        menu = helix.reply_to(helix.request("textDocument/completion", **place))["result"]
    [entry] = menu["items"]
    assert menu["isIncomplete"]
    assert (entry["label"], entry["filterText"]) == ("réady: …", "réady:")
    assert entry["textEdit"] == {"range": span(0, 11, 14), "newText": "réady:\r\n    go()"}
