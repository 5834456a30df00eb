import socket
import subprocess
import sys

import pytest

from copilot_proxy.engines.base import Score, Token
from copilot_proxy.errors import EngineUnavailable
from tests.clients.lsp_client import language_server
from tests.scripted import HANG, ScriptedEngine, serving

TAX = "def add_tax(cents):\n    return cents * 120 // 100\n"
CART = "from tax import add_tax\n\ndef total(cents):\n    return "


@pytest.fixture
def engine():
    return ScriptedEngine("1")


@pytest.fixture
def editor(engine):
    with serving(engine) as server, language_server(server.url) as editor:
        yield editor


def typed(engine):
    return engine.prompt_seen() + engine.jobs[-1].forced_start.decode()


def test_a_position_is_in_utf_16_and_a_crlf_file_gets_its_own_line_ends(engine, editor):
    engine.script = [":", "\n    ", "pass"]
    editor.open("src/a b.py", "# \f \u2028\r\nif '🙂'\r\nz\r\n")
    [item] = editor.items("src/a b.py", 1, 7)
    assert typed(engine) == "# src/a b.py\n# \f \u2028\nif '🙂'"
    cursor = {"line": 1, "character": 7}
    assert item == {"insertText": ":\r\n    pass", "range": {"start": cursor, "end": cursor}}


def test_only_asking_by_hand_gets_what_the_model_is_unsure_of(engine, editor):
    engine.script = [Token(b"maybe", None, Score(-3.0))]
    editor.open("a.py", "x = ")
    assert editor.items("a.py", 0, 4) == []
    assert editor.items("a.py", 0, 4, by_hand=True)[0]["insertText"] == "maybe"


def test_a_newer_request_supersedes_the_older(engine, editor):
    engine.script = [HANG]
    editor.open("a.py", "x = \ny = ")
    older = editor.ask("a.py", 0, 4)
    assert engine.started.wait(30)
    engine.script = ["2"]
    assert editor.items("a.py", 1, 4)[0]["insertText"] == "2"
    assert editor.reply_to(older)["result"] is None


def test_a_cancelled_request_stops_the_model(engine, editor):
    engine.script = [HANG]
    editor.open("a.py", "x = ")
    asked = editor.ask("a.py", 0, 4)
    assert engine.started.wait(30)
    editor.notify("$/cancelRequest", id=asked)
    assert editor.reply_to(asked)["error"]["code"] == -32800
    assert engine.closed.wait(30)


def test_other_files_are_shown_and_secrets_are_never_sent(engine, editor):
    editor.open("tax.py", TAX)
    editor.open(".env", "add_tax=cents total\n")
    editor.open("bank.py", TAX + 'API_KEY = "a1b2c3d4e5f6"\n')
    editor.open("cart.py", CART)
    assert editor.items(".env", 0, 3) == editor.items(".env", 0, 4) == []
    assert editor.items("unopened.py", 0, 0) == []
    assert not engine.jobs
    assert editor.messages == [
        "No suggestions: .env looks like a file of secrets, so none of it is sent."
    ]
    editor.items("cart.py", 3, 11)
    assert typed(engine) == (
        "# tax.py\n# def add_tax(cents):\n#     return cents * 120 // 100\n\n# cart.py\n" + CART
    )


def test_a_refusal_is_told_once_and_suggestions_come_back(engine, editor):
    editor.open("a.py", "x = ")
    engine.failure = EngineUnavailable("The model is loading.")
    assert editor.items("a.py", 0, 4) == editor.items("a.py", 0, 4) == []
    [message] = editor.messages
    assert message.endswith(" answered 503. The model is loading.")
    engine.failure = None
    editor.change("a.py", "y = \ud83d + ")
    assert editor.items("a.py", 0, 8)[0]["insertText"] == "1"


def test_a_server_that_is_down_is_told_of_once_without_the_key():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}"
        with language_server(f"http://{place}/key/hush") as editor:
            editor.open("a.py", "x = ")
            assert editor.items("a.py", 0, 4) == editor.items("a.py", 0, 3) == []
            [message] = editor.messages
    assert f"no answer from {place}" in message
    assert "copilot-proxy serve" in message
    assert "hush" not in message


def test_a_loopback_server_is_reached_without_the_http_proxy(engine):
    with socket.socket() as dead_proxy, serving(engine) as server:
        dead_proxy.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead_proxy.getsockname()[1]}"
        env = {"HTTP_PROXY": proxy, "http_proxy": proxy, "NO_PROXY": "", "no_proxy": ""}
        with language_server(server.url, "--stdio", **env) as editor:
            editor.open("a.py", "x = ")
            assert editor.items("a.py", 0, 4)


def test_it_imports_none_of_the_server():
    code = "import sys, copilot_proxy.clients.lsp.server; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"copilot_proxy.engines", "copilot_proxy.api", "numpy"} & set(modules)
