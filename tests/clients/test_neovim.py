"""Our plug-in in a real Neovim: first with a real model, then with a script for exact texts."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from copilot_proxy.access.keys import add_key
from copilot_proxy.clients.connect import install_in, settings_for
from copilot_proxy.clients.neovim.install import PLUGIN
from copilot_proxy.config.workspaces import read_workspaces
from copilot_proxy.errors import SetupError
from tests.clients.neovim import environment, running_neovim
from tests.quick import too_slow_for_quick
from tests.scripted import ScriptedEngine, serving
from tests.servers import COMMAND, bearer

RELEASES_SETTINGS = Path(__file__).parents[1] / "release/stored/init.lua"
AUTO_PAIR = "inoremap <buffer> ( ()<C-g>U<Left>"
# Answers the next request for an edit in the language server's place.
OFFER_ONCE = """
local edit, client = ..., vim.lsp.get_clients({ bufnr = 0 })[1]
local request = client.request
edit.textDocument = { uri = vim.uri_from_bufnr(0) }
edit.command = { title = "", command = "copilotProxy.acceptedEdit", arguments = { "id" } }
function client:request(method, params, handler, ...)
  if method ~= "textDocument/copilotInlineEdit" then
    return request(self, method, params, handler, ...)
  end
  client.request = request
  handler(nil, { edits = { edit } })
end
"""
QUIET_SECONDS = 1  # longer than the plug-in waits before any request


def install(home, *flags):
    command = [*COMMAND, "connect", "neovim", "--install", *flags]
    return subprocess.check_output(command, env=environment(home), text=True)


@pytest.fixture(scope="module")
def with_model(embedded_server, tmp_path_factory):
    init = settings_for("neovim", embedded_server.url, None)
    with running_neovim(tmp_path_factory.mktemp("home"), init) as neovim:
        yield neovim


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """A scripted server that has keys, and a Neovim in which the plug-in was installed for it."""
    too_slow_for_quick("a real editor")
    home, engine = tmp_path_factory.mktemp("my home"), ScriptedEngine()
    key = add_key(home / "keys.json", "ada")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(home / "server"))
        with serving(engine, keys_file=home / "keys.json") as server:
            patch.undo()
            server.http.headers.update(bearer(key))
            install(home, "--url", server.url, "--api-key", key)
            with running_neovim(home) as neovim:
                neovim.engine, neovim.server, neovim.home = engine, server, home
                yield neovim


@pytest.fixture
def neovim(team):
    team.engine.script = []
    yield team
    team.type("<Esc>")
    team.api.command("silent %bwipeout!")


def span(first_line, last_line):
    return {
        "start": {"line": first_line, "character": 0},
        "end": {"line": last_line, "character": 0},
    }


def counted(neovim, measure):
    return sum(day[measure] for day in neovim.server.http.get("/v1/stats").json()["days"])


def test_type_see_ghost_text_type_some_of_it_and_accept(with_model):
    with_model.edit("plot.py", "import pandas as pd\nimport n\n")
    with_model.type("GA")
    with_model.sees("import numpy as np")
    assert with_model.text.endswith("import n")
    with_model.type("ump<Tab>")
    assert with_model.save() == "import pandas as pd\nimport numpy as np\n"


def test_a_block_after_an_emoji_in_a_crlf_file(with_model):
    block = "if face == '🙂':\r\n    print(face)\r\n"
    with_model.edit("smile.py", block * 2 + "if face == '🙂'\r\n")
    with_model.type("GA")
    with_model.until(lambda: with_model.screen[5] == "    print(face)")
    with_model.type("<Tab>")
    assert with_model.save() == block * 3


def test_a_suggestion_replaces_the_closing_bracket_even_after_more_typing(with_model):
    line = "report(alpha, beta);\n"
    with_model.edit("log.c", line * 3 + "report()\n")
    with_model.type("G$i")
    with_model.sees(*[line.strip()] * 4)
    with_model.type("al<Tab>")
    assert with_model.save() == line * 4


@pytest.mark.parametrize("has_plugin", [False, True])
def test_the_settings_that_the_release_printed_still_work(embedded_server, tmp_path, has_plugin):
    init = RELEASES_SETTINGS.read_text().replace("https://ai.example.com", embedded_server.url)
    if has_plugin:
        install(tmp_path)
    program = ", ".join(f'"{word}"' for word in COMMAND)
    with running_neovim(tmp_path, init.replace('{ "copilot-proxy"', "{ " + program)) as neovim:
        if not has_plugin:
            (neovim.project / ".git").rmdir()  # or Neovim's own prompt asks about indexing
        neovim.edit("plot.py", "import pandas as pd\nimport n\n")
        neovim.type("GA")
        neovim.sees("import numpy as np")
        time.sleep(QUIET_SECONDS)
        neovim.sees("import numpy as np")  # and not twice
        neovim.type("<Tab>")
        neovim.holds("import pandas as pd\nimport numpy as np")


def test_a_word_a_line_and_the_rest_are_taken_counted_and_undone(neovim):
    neovim.engine.script = ["first = 1\n    second = 2\n    third = 3"]
    neovim.edit("parts.py", "def parts():\n    \n")
    before = counted(neovim, "characters_saved")
    neovim.type("GA")
    neovim.sees("    first = 1", "    second = 2", "    third = 3")
    neovim.type("<M-Right>")
    neovim.holds("def parts():\n    first")
    neovim.type("<M-Down><Tab>")
    neovim.holds("def parts():\n    first = 1\n    second = 2\n    third = 3")
    neovim.until(lambda: counted(neovim, "characters_saved") == before + 38)
    neovim.type("<Esc>uuu")
    neovim.holds("def parts():\n    ")
    neovim.until(lambda: counted(neovim, "characters_saved") == before)


@pytest.mark.parametrize("keys", ["<Tab>", "<M-Down>", "<M-Right><Tab>"])
def test_a_bracket_that_was_closed_for_the_user_is_not_doubled(neovim, keys):
    neovim.engine.script = ["sum(values)"]
    neovim.edit("pair.py", "total = \n")
    neovim.api.command(AUTO_PAIR)
    neovim.type("A")
    neovim.sees("total = sum(values)")
    neovim.engine.script = ["values)"]
    neovim.type("sum(")
    neovim.holds("total = sum()")
    neovim.sees("total = sum(values)")
    neovim.type(keys)
    neovim.until(lambda: "values" in neovim.text)
    assert neovim.save() == "total = sum(values)\n"


def test_words_pass_over_a_closer_that_is_there_already(neovim):
    neovim.engine.script = ["größe);"]
    neovim.edit("words.c", "report()\n")
    neovim.type("$i")
    neovim.sees("report(größe);")
    neovim.type("<M-Right><M-Right>")
    assert neovim.save() == "report(größe)\n"


def test_a_rename_is_followed_up_out_of_sight_and_can_be_refused(neovim):
    gap = "    # far\n" * 30
    body = f"def total(items):\n    print(items)\n{gap}    print(len(items))\n    return items\n"
    neovim.edit("cart.py", body)
    before = counted(neovim, "edits_accepted")
    neovim.type("f(lciwrows")
    neovim.sees("    print(itemsrows)")
    neovim.type("<Tab><Esc>")
    neovim.until(lambda: "next edit: line 33" in neovim.screen[1])
    neovim.type("<Tab>")
    neovim.sees("    print(len(itemsrows))")
    neovim.type("<Tab>")
    neovim.sees("    return itemsrows")
    neovim.type("<Esc>")
    neovim.sees("    return items")
    assert neovim.save() == body.replace("items", "rows", 3)
    neovim.until(lambda: counted(neovim, "edits_accepted") == before + 2)


def test_the_next_edit_may_lie_in_another_file(neovim):
    till = "from price import total_price\n"
    neovim.edit("till.py", till)
    neovim.edit("price.py", "def total_price(items):\n    return sum(items)\n")
    neovim.type("wciwfull_price<Esc>")
    neovim.until(lambda: "next edit: till.py:1" in neovim.screen[0])
    neovim.type("<Tab>")
    neovim.sees("from price import total_pricefull_price")
    neovim.type("<Tab>")
    assert neovim.save() == till.replace("total", "full")


@pytest.mark.parametrize(
    ("where", "text", "drawn", "result"),
    [
        ((0, 0), "new\n", ["new", "a", "b"], "new\na\nb\n"),
        ((2, 2), "new\n", ["a", "b", "new"], "a\nb\nnew\n"),
        ((1, 2), "", ["a", "b"], "a\n"),
    ],
    ids=["above the first", "below the last", "deleting the last"],
)
def test_whole_lines_are_drawn_and_applied_at_a_files_ends(neovim, where, text, drawn, result):
    neovim.edit("ends.py", "a\nb\n")
    neovim.lua(OFFER_ONCE, {"range": span(*where), "text": text})
    neovim.type("i<Esc>")
    neovim.until(lambda: neovim.api.funcs.maparg("<Tab>", "n"))
    neovim.sees(*drawn)
    neovim.type("<Tab>")
    assert neovim.save() == result


def test_a_block_is_drawn_as_it_will_be_but_not_over_the_menu(neovim):
    neovim.engine.script = ["\n\treturn\t1\n}"]
    neovim.edit("one.go", "// only\nfunc one() int {}\n")
    neovim.type("G$i")
    neovim.until(lambda: "return" in neovim.screen[2])
    drawn = neovim.screen[:4]
    neovim.type("<Cmd>set completeopt=menu,noselect<CR><C-n>")
    neovim.until(lambda: neovim.api.funcs.pumvisible())
    assert "return" not in "".join(neovim.screen)
    neovim.type("<C-e>")
    neovim.sees(*drawn)
    neovim.type("<Tab>")
    neovim.holds("// only\nfunc one() int {\n\treturn\t1\n}")
    assert neovim.screen[:4] == drawn


def test_tab_goes_on_jumping_in_a_snippet(neovim):
    neovim.engine.script = ["ghost"]
    neovim.edit("snippet.py", "\n")
    neovim.type("i<Cmd>lua vim.snippet.expand('pair = $1, $2')<CR>a")
    time.sleep(QUIET_SECONDS)
    neovim.type("<Tab>b")
    neovim.holds("pair = a, b")


def test_the_users_own_tab_works_whenever_there_is_nothing_to_accept(neovim):
    neovim.engine.script = ["ghost"]
    neovim.edit("own.py", "own = \n")
    neovim.api.command("inoremap <buffer> <Tab> !")
    neovim.type("A")
    neovim.sees("own = ghost")
    neovim.type("<C-]>")
    time.sleep(QUIET_SECONDS)
    neovim.sees("own =")
    neovim.type("<Tab><BS>")
    neovim.sees("own = ghost")
    neovim.engine.script = []
    neovim.type("x<Tab><Tab>")  # ahead of any event that would take the suggestion away
    neovim.holds("own = x!!")


def test_keys_can_be_changed_and_leaving_insert_mode_hides_the_suggestion(neovim):
    neovim.engine.script = ["ghost"]
    neovim.edit("keys.py", "keys = \n")
    neovim.api.vars["copilot_proxy_keys"] = {"accept": "<C-j>"}
    for leave in "<Esc>", "<C-c>":
        neovim.type("A")
        neovim.sees("keys = ghost")
        assert neovim.api.funcs.maparg("<C-j>", "i")
        neovim.type(leave)
        neovim.sees("keys =")
        assert not neovim.api.funcs.maparg("<C-j>", "i")
    del neovim.api.vars["copilot_proxy_keys"]
    neovim.type("A")
    neovim.sees("keys = ghost")
    neovim.type("<Plug>(copilot-proxy-accept)")
    neovim.holds("keys = ghost")


def test_asking_by_hand_gives_alternatives(neovim, monkeypatch):
    generate = neovim.engine.generate

    def by_temperature(job):
        neovim.engine.script = ["two" if job.sampling.temperature else "one"]
        return generate(job)

    monkeypatch.setattr(neovim.engine, "generate", by_temperature)
    neovim.edit("hand.py", "hand = \n")
    neovim.type("A")
    neovim.sees("hand = one")
    neovim.type("<M-Bslash>")
    neovim.sees("hand = one (1/2)")
    neovim.type("<M-]>")
    neovim.sees("hand = two (2/2)")
    neovim.type("<Tab>")
    neovim.holds("hand = two")


def test_a_pause_sends_nothing_and_ends_by_itself(neovim):
    neovim.engine.script = ["ghost"]
    neovim.edit("pause.py", "pause = \n")
    neovim.api.command("CopilotProxy pause")
    requests = neovim.server.metric("requests_total", route="/v1/completions")
    neovim.type("A")
    time.sleep(QUIET_SECONDS)
    assert neovim.status == "paused"
    assert neovim.server.metric("requests_total", route="/v1/completions") == requests
    with pytest.raises(Exception, match="Use status, pause"):
        neovim.api.command("CopilotProxy pause soon")
    neovim.api.command("CopilotProxy pause 0.001")
    neovim.until(lambda: neovim.status == "ready")
    neovim.type("g")
    neovim.until(lambda: neovim.screen[0].endswith("ghost"))


def test_the_status_the_health_check_and_the_help(neovim):
    neovim.edit(".env", "A=1\n")
    neovim.until(lambda: neovim.status == "off for this file")
    neovim.edit("fine.py", "\n")
    neovim.until(lambda: neovim.status == "ready")
    neovim.api.command("silent checkhealth copilot-proxy")
    assert (neovim.text.count("OK"), neovim.status) == (2, "")
    plugs = [
        each["lhs"] for each in neovim.api.api.get_keymap("i") if "copilot-proxy" in each["lhs"]
    ]
    assert len(plugs) == 9
    for topic in "copilot-proxy", *plugs:
        neovim.api.command(f"help {topic}")
        assert f"*{topic}*" in neovim.api.current.line


def test_the_help_tags_are_current_and_the_key_is_private(neovim, tmp_path):
    shutil.copy(PLUGIN / "doc/copilot-proxy.txt", tmp_path)
    neovim.api.command(f"helptags {tmp_path}")
    assert (tmp_path / "tags").read_text() == (PLUGIN / "doc/tags").read_text()
    [settings] = neovim.home.rglob("copilot-proxy.json")
    assert settings.stat().st_mode & 0o077 == 0


def test_no_message_swallows_a_key(tmp_path, monkeypatch):
    too_slow_for_quick("a real editor")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "CONFIG"))
    with ExitStack() as running:
        server = running.enter_context(serving(ScriptedEngine()))
        with running_neovim(tmp_path, settings_for("neovim", server.url, None)) as neovim:
            neovim.edit("a.py", "\n")
            neovim.type("i")
            neovim.until(lambda: "Index this project?" in neovim.api.command_output("messages"))
            neovim.type("1 + 2<Esc>")
            neovim.holds("1 + 2")
            assert read_workspaces() == []
            neovim.api.command("CopilotProxy noindex")
            neovim.until(lambda: any(tmp_path.glob("CONFIG/copilot-proxy/asked-v1/*")))
            neovim.api.command("CopilotProxy index")
            neovim.until(lambda: read_workspaces() == [neovim.project])

            running.close()
            neovim.type("A + 3")
            neovim.until(lambda: neovim.screen and neovim.status == "no server")
            assert "No suggestions" in neovim.api.command_output("messages")
            neovim.type(" + 4")
            neovim.holds("1 + 2 + 3 + 4")


def test_without_a_recent_neovim_the_install_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="nvim is not on PATH"):
        install_in("nvim", None, None)
    (tmp_path / "nvim").symlink_to(shutil.which("true", path=os.defpath))
    with pytest.raises(SetupError, match=r"needs Neovim 0\.12"):
        install_in("nvim", None, None)
