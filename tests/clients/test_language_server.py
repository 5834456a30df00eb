import socket
import subprocess
import sys

from copilot_proxy.engines.base import Score, Token
from copilot_proxy.errors import EngineUnavailable
from tests.clients.lsp_client import language_server, span, typed
from tests.project.folders import git, indexed, write
from tests.scripted import HANG, ScriptedEngine, serving

QWEN = "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"
TAX = "def add_tax(cents):\n    return cents * 120 // 100\n"
CART = "from tax import add_tax\n\ndef total(cents):\n    return "


def test_a_position_is_in_utf_16_and_a_crlf_file_gets_its_own_line_ends(engine, editor):
    engine.script = [":", "\n    ", "pass"]
    editor.open("src/a b.py", "# \f \u2028\r\nif '🙂'\r\nz\r\n")
    [item] = editor.items("src/a b.py", 1, 7)
    assert typed(engine) == "# src/a b.py\n# \f \u2028\nif '🙂'"
    assert (item["insertText"], item["range"]) == (":\r\n    pass", span(1, 7, 7))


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
    editor.open("tax.py", TAX + 'API_KEY = "a1b2c3d4e5f6"\n')
    editor.open(".env", "add_tax=cents total\n")
    editor.open("cart.py", CART)
    assert editor.items(".env", 0, 3) == editor.items(".env", 0, 4) == []
    assert editor.items("unopened.py", 0, 0) == []
    assert not engine.jobs
    assert editor.messages == [
        "No suggestions: none of .env is sent (named like a file of secrets)."
    ]
    editor.items("cart.py", 3, 11)
    assert typed(engine) == (
        "# tax.py\n# def add_tax(cents):\n#     return cents * 120 // 100\n"
        '# API_KEY = ""\n\n# cart.py\n' + CART
    )


def test_open_files_that_are_left_out_of_the_index_are_not_sent(not_quick, engine, tmp_path):
    app = write(tmp_path / "app", {".copilot-proxy-ignore": "private/", ".gitignore": "local.py"})
    git(app, "init", "-q")
    with serving(engine) as server, language_server(server.url, root=app.as_uri()) as editor:
        for name in "private/rates.py", "local.py", (tmp_path / "credentials/bank.py").as_uri():
            editor.open(name, TAX)
        assert editor.items("private/rates.py", 2, 0) == engine.jobs == []
        editor.open("tax.py", TAX.replace("120", "119"))
        editor.open("cart.py", CART)
        editor.items("cart.py", 3, 11)
        assert ("119" in typed(engine), "120" in typed(engine)) == (True, False)
        write(app, {".copilot-proxy-ignore": "private/\ntax.py"})
        editor.items("cart.py", 3, 10)
        assert typed(engine) == "# cart.py\n" + CART[:-1]


def test_files_of_one_name_in_two_folders_stay_apart(not_quick, engine):
    folders = {"workspaceFolders": [{"uri": f"file:///{n}", "name": n} for n in ("blog", "shop")]}
    with serving(engine) as server, language_server(server.url, initialize=folders) as editor:
        editor.open("file:///blog/src/util.py", TAX.replace("120", "119"))
        editor.open("file:///shop/src/util.py", TAX)
        editor.open("file:///shop/cart.py", CART)
        editor.items("file:///shop/cart.py", 3, 11)
    own, other = typed(engine).split("# ../blog/src/util.py\n")
    assert own.startswith("# src/util.py\n")
    assert ["120" in own, "119" in own, "120" in other, "119" in other] == [
        True,
        False,
        False,
        True,
    ]


def test_a_new_file_draws_on_its_workspace_and_its_place_stays_out_of_the_prompt(engine, tmp_path):
    (link := tmp_path / "link").symlink_to(shop := write(tmp_path / "shop", {"tax.py": TAX}))
    with indexed(engine, shop) as server, language_server(server.url, root=link.as_uri()) as editor:
        editor.open("new.py", CART)
        editor.items("new.py", 3, 11)
    assert ("120" in typed(engine), tmp_path.name in typed(engine)) == (True, False)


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
    assert f"No answer from {place}" in message
    assert "copilot-proxy serve" in message
    assert "(Connection refused)" in message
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


def test_an_edit_is_placed_rightly_below_a_form_feed_and_after_an_emoji(not_quick, engine, editor):
    editor.open("a.py", "# \f\r\nx = '🙂' + old\nmore + ")
    editor.change("a.py", "new ", range=span(1, 11, 5, end_line=2))
    editor.items("a.py", 1, 17)
    assert typed(engine) == "# a.py\n# \f\nx = '🙂' + new + "


def test_bad_positions_get_errors_and_long_lines_get_prompts(not_quick, engine, editor):
    editor.open("a.py", "x" * 210_000 + "\ny = ")
    for position in (-1, 0), (0, -1), ("one", 0):
        assert editor.reply_to(editor.ask("a.py", *position))["error"]["code"] == -32602
    assert editor.items("a.py", 1, 4)
    assert typed(engine).endswith("\ny = ")
    editor.change("a.py", "é + " * 750_000)
    assert editor.items("a.py", 0, 3_000_000)
    assert typed(engine).endswith("é + " * 50)


def test_a_file_is_named_within_its_own_folder_and_a_disabled_language_is_not_sent(not_quick):
    engine = ScriptedEngine("1", markers=QWEN)
    folders = ["file:///work", "file:///work/my%20shop", "file:///C%3A/bank"]
    initialize = {
        "workspaceFolders": [{"uri": uri, "name": "as the user calls it"} for uri in folders],
        "initializationOptions": {"disabledLanguages": ["ruby"]},
    }
    with serving(engine) as server, language_server(server.url, initialize=initialize) as editor:
        editor.open("file:///work/tax.rb", TAX, "ruby")
        assert editor.items("file:///work/tax.rb", 0, 0) == []
        for uri, repo, path in [
            ("file:///work/my%20shop/src/a%23.py", "my shop", "src/a#.py"),
            ("file:///c:/bank/b.py", "bank", "b.py"),
            ("file:///home/alice/c.py", "project", "c.py"),
        ]:
            editor.open(uri, CART)
            editor.items(uri, 3, 11)
            assert typed(engine).startswith(f"«<|repo_name|>»{repo}\n")
            assert f"«<|file_sep|>»{path}\n«<|fim_prefix|>»" in typed(engine)
            assert "120" not in typed(engine)
