"""A real Neovim, with the settings that `connect` prints and a real model."""

import time
from contextlib import suppress

import pynvim
import pytest

from copilot_proxy.editor_setups.setups import setups
from tests.servers import COMMAND
from tests.tools import from_conda_forge

SCREEN = """
vim.cmd.redraw()
local cells = {}
for column = 1, vim.o.columns do cells[column] = vim.fn.screenstring(..., column) end
return vim.trim(table.concat(cells))
"""


@pytest.fixture
def neovim(embedded_server, tmp_path):
    init = tmp_path / "init.lua"
    init.write_text(setups(embedded_server.url, command=COMMAND)["neovim"].text)
    program = from_conda_forge("nvim", "nvim>=0.12")
    homes = [f"XDG_{kind}_HOME={tmp_path}" for kind in ("CONFIG", "DATA", "STATE", "CACHE")]
    argv = ["env", *homes, program, "--embed", "--headless", "-n", "-i", "NONE", "-u", str(init)]
    with pynvim.attach("child", argv=argv) as neovim:
        yield neovim
        with suppress(EOFError):
            neovim.quit()


def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def edit(neovim, path, content):
    path.write_bytes(content.encode())
    neovim.command(f"edit {path}")
    until(lambda: neovim.exec_lua("return #vim.lsp.get_clients({ bufnr = 0 }) > 0"))


def save(neovim, path):
    neovim.input("<Esc>")
    neovim.command("write")
    return path.read_bytes().decode()


def test_type_see_ghost_text_type_some_of_it_and_accept(neovim, tmp_path):
    path = tmp_path / "plot.py"
    edit(neovim, path, "import pandas as pd\nimport n\n")
    neovim.input("GA")
    until(lambda: neovim.exec_lua(SCREEN, 2) == "import numpy as np")
    assert neovim.current.line == "import n"
    neovim.input("ump<Tab>")
    until(lambda: neovim.current.line.endswith("np"))
    assert save(neovim, path) == "import pandas as pd\nimport numpy as np\n"


def test_a_block_after_an_emoji_in_a_crlf_file(neovim, tmp_path):
    path, block = tmp_path / "smile.py", "if face == '🙂':\r\n    print(face)\r\n"
    edit(neovim, path, block * 2 + "if face == '🙂'\r\n")
    neovim.input("GA")
    until(lambda: neovim.exec_lua(SCREEN, 6) == "print(face)")
    neovim.input("<Tab>")
    until(lambda: len(neovim.current.buffer) > 5)
    assert save(neovim, path) == block * 3


def test_a_suggestion_replaces_the_closing_bracket_even_after_more_typing(neovim, tmp_path):
    path, line = tmp_path / "log.c", "report(alpha, beta);\n"
    edit(neovim, path, line * 3 + "report()\n")
    neovim.input("G$i")
    until(lambda: neovim.exec_lua(SCREEN, 4).startswith(line.strip()))
    neovim.input("al<Tab>")
    until(lambda: neovim.current.line.endswith(";"))
    assert save(neovim, path) == line * 4
