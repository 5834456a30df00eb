"""`textDocument/copilotInlineEdit`, through a real language server and a real server."""

import pytest

from tests.clients.lsp_client import language_server, span
from tests.scripted import HANG, ScriptedEngine, serving
from tests.servers import eventually

INLINE_EDIT = "textDocument/copilotInlineEdit"
CART = "def total_price(items):\n    return sum('😀', items)\n"
TILL = "def charge(order):\n    return total_price(order.items)\n"
OURS = {"initializationOptions": {"drawsNextEdits": True, "isTrusted": False}}


def edits(editor, name="cart.py", **document):
    asking = editor.request(
        INLINE_EDIT,
        textDocument={"uri": editor.uri(name), **document},
        position={"line": 0, "character": 0},
    )
    return editor.reply_to(asking)["result"]["edits"]


def rename_parameter(editor, text=CART):
    editor.open("cart.py", text)
    editor.change("cart.py", "", range=span(0, 16, 21))
    for column, letter in enumerate("rows", 16):
        editor.change("cart.py", letter, range=span(0, column, column))


def run(editor, command, arguments):
    asking = editor.request("workspace/executeCommand", command=command, arguments=arguments)
    assert "error" not in editor.reply_to(asking)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_keystrokes_are_one_rename_and_the_offer_is_narrowed(editor, line_end):
    rename_parameter(editor, CART.replace("\n", line_end))
    [edit] = edits(editor)
    assert (edit["text"], edit["range"]) == ("rows", span(1, 21, 26))
    version = edit["textDocument"]["version"]
    assert edit["textDocument"]["uri"] == editor.uri("cart.py")
    assert edits(editor, version=version) == [edit]
    assert edits(editor, version=version - 1) == []
    assert edit["command"]["command"] in editor.capabilities["executeCommandProvider"]["commands"]
    run(editor, edit["command"]["command"], edit["command"]["arguments"])


def test_an_offer_that_was_accepted_and_undone_does_not_return(editor):
    rename_parameter(editor)
    [edit] = edits(editor)
    editor.change("cart.py", edit["text"], range=edit["range"])
    assert edits(editor) == []
    editor.change("cart.py", "items", range=span(1, 21, 25))
    assert edits(editor) == []


def test_in_an_editor_that_reports_no_refusal_typing_on_is_one(editor):
    rename_parameter(editor)
    assert edits(editor)
    editor.change("cart.py", "\n", range=span(2, 0, 0))
    assert edits(editor) == []


def test_in_our_editors_only_the_command_refuses(server):
    with language_server(server.url, initialize=OURS) as editor:
        rename_parameter(editor)
        assert edits(editor)
        editor.change("cart.py", "\n", range=span(2, 0, 0))
        [edit] = edits(editor)
        run(editor, "copilotProxy.refusedEdit", edit["command"]["arguments"])
        assert edits(editor) == []


def test_a_request_without_a_position_is_an_error(editor):
    asking = editor.request(INLINE_EDIT, textDocument={"uri": "file:///a"})
    assert editor.reply_to(asking)["error"]["code"] == -32602


@pytest.fixture
def shop(tmp_path):
    folder = tmp_path / "my shop"
    folder.mkdir()
    (folder / "cart.py").write_text(CART)
    return folder


def rename_function(editor):
    editor.open("cart.py", CART)
    editor.change("cart.py", "total_cost", range=span(0, 4, 15))


def test_a_file_that_is_not_open_is_found_in_the_workspace(shop):
    (shop / "till.py").write_bytes(b"\xef\xbb\xbf" + TILL.replace("\n", "\r\n").encode())
    with serving(ScriptedEngine(), workspace=[shop]) as server:
        with language_server(server.url, root=shop.as_uri(), initialize=OURS) as editor:
            rename_function(editor)
            [edit] = eventually(lambda: edits(editor))
            assert edit["textDocument"] == {"uri": editor.uri("till.py"), "version": None}
            assert (edit["text"], edit["range"]) == ("total_cost", span(1, 11, 22))
        with language_server(server.url, root=shop.as_uri()) as other_editor:
            rename_function(other_editor)
            assert edits(other_editor) == []


def test_an_ignored_file_is_not_sent_though_it_is_open(shop, server):
    (shop / ".copilot-proxy-ignore").write_text("private.py\n")
    with language_server(server.url, root=shop.as_uri(), initialize=OURS) as editor:
        editor.open("private.py", CART + TILL)
        editor.change("private.py", "total_cost", range=span(0, 4, 15))
        assert edits(editor, "private.py") == []
        rename_function(editor)
        assert edits(editor) == []
        editor.open("till.py", TILL)
        assert edits(editor)[0]["textDocument"] == {"uri": editor.uri("till.py"), "version": 0}


def test_ghost_text_ends_the_wait_for_an_edit():
    engine = ScriptedEngine(HANG, name="zeta-2")
    with serving(engine) as server, language_server(server.url) as editor:
        editor.open("a.py", "x = 1\n")
        editor.change("a.py", "x = 2\n")
        document, position = {"uri": editor.uri("a.py")}, {"line": 0, "character": 5}
        asking = editor.request(INLINE_EDIT, textDocument=document, position=position)
        assert engine.started.wait(30)
        engine.script = ["y = 3"]
        assert editor.items("a.py", 1, 0)
        assert editor.reply_to(asking)["result"] == {"edits": []}
