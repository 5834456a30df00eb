"""What the language server tells an editor that has a status bar."""

import socket

import pytest

from tests.clients.lsp_client import language_server, span
from tests.scripted import HANG

pytestmark = pytest.mark.usefixtures("not_quick")

STATUS = "copilotProxy/status"
WITH_BAR = {"initializationOptions": {"hasStatusBar": True, "disabledLanguages": ["ruby"]}}


def comes_to_show(editor, label):
    """A busy machine may show "waiting" in between."""
    while not (sent := editor.sent(STATUS)) or sent[-1]["params"]["label"] != label:
        editor.wait_for(STATUS, len(sent) + 1)
    return sent[-1]["params"]


def test_it_follows_the_file_the_pause_and_the_wait(engine, server):
    with language_server(server.url, initialize=WITH_BAR) as editor:
        comes_to_show(editor, "ready")
        for name, language, label in [
            (".env", "dotenv", "off for this file"),
            ("a.rb", "ruby", "off for ruby"),
            ("a.py", "python", "ready"),
        ]:
            editor.notify("textDocument/didFocus", textDocument={"uri": editor.uri(name)})
            editor.open(name, "x = ", language)
            comes_to_show(editor, label)

        assert editor.run("pause", -1)["error"]["code"] == -32602
        editor.run("pause", 15)
        assert "15 minutes" in comes_to_show(editor, "paused")["message"]
        assert editor.items("a.py", 0, 4, by_hand=True) == engine.jobs == []
        editor.run("pause", 0.001)
        comes_to_show(editor, "ready")

        engine.script = [HANG]
        asked = editor.ask("a.py", 0, 4)
        assert comes_to_show(editor, "waiting")["state"] == "slow"
        editor.notify("$/cancelRequest", id=asked)
        comes_to_show(editor, "ready")

        editor.notify("textDocument/didClose", textDocument={"uri": editor.uri("a.py")})
        editor.change("a.py", "reverted", range=span(0, 0, 0))
        assert editor.items("a.py", 0, 0) == editor.messages == []


def test_a_server_that_takes_calls_and_answers_none_is_not_ready():
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        url = f"http://127.0.0.1:{frozen.getsockname()[1]}"
        with language_server(url, initialize=WITH_BAR) as editor:
            assert comes_to_show(editor, "not answering")["state"] == "failed"
