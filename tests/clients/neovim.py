"""Drives a real Neovim by its keys, and reads its screen."""

import os
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pynvim

from tests.servers import clean_environment
from tests.tools import from_conda_forge

COLUMNS, LINES = 80, 16
SCREEN = """
vim.cmd.redraw()
local rows = {}
for row = 1, vim.o.lines do
  local cells = {}
  for column = 1, vim.o.columns do cells[column] = vim.fn.screenstring(row, column) end
  rows[row] = table.concat(cells):gsub("%s+$", "")
end
return rows
"""


def environment(home):
    """A user's own folders, with Neovim on PATH."""
    folder = Path(from_conda_forge("nvim", "nvim>=0.12")).parent
    homes = {f"XDG_{kind}_HOME": home / kind for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    return clean_environment(PATH=f"{folder}{os.pathsep}{os.environ['PATH']}", **homes)


class Neovim:
    def __init__(self, api, project):
        self.api, self.project = api, project
        self.lua = api.exec_lua

    @property
    def screen(self):
        assert not self.api.api.get_mode()["blocking"], "A prompt is waiting for a key."
        return self.lua(SCREEN)

    @property
    def text(self):
        return "\n".join(self.api.current.buffer)

    @property
    def status(self):
        return self.lua("return require('copilot-proxy').statusline()")

    def until(self, condition):
        deadline = time.monotonic() + 60
        while self.api.api.get_mode()["blocking"] or not condition():
            assert time.monotonic() < deadline, "\n".join(self.screen)
            time.sleep(0.02)

    def sees(self, *rows):
        """Wait until these rows are on the screen, one below the other."""
        self.until(lambda: "\n".join(["", *rows, ""]) in "\n".join(["", *self.screen, ""]))

    def holds(self, text):
        self.until(lambda: self.text == text)

    def type(self, keys):
        self.api.input(keys)

    def edit(self, name, content):
        (self.project / name).write_bytes(content.encode())
        self.api.command(f"silent edit {name}")
        self.until(lambda: self.lua("return #vim.lsp.get_clients({ bufnr = 0 }) > 0"))

    def save(self):
        self.type("<Esc>")
        self.api.command("silent write")
        return Path(self.api.current.buffer.name).read_bytes().decode()


@contextmanager
def running_neovim(home, init=""):
    (home / "project/.git").mkdir(parents=True)
    (home / "CONFIG/nvim").mkdir(parents=True)
    (home / "CONFIG/nvim/init.lua").write_text(init)
    variables = [f"{name}={value}" for name, value in environment(home).items()]
    argv = ["env", "-i", *variables, "nvim", "--embed", "-n", "-i", "NONE"]
    with pynvim.attach("child", argv=argv) as api:
        api.ui_attach(COLUMNS, LINES, ext_linegrid=True)  # with no screen, nothing ever prompts
        api.api.set_current_dir(str(home / "project"))
        try:
            yield Neovim(api, home / "project")
        finally:
            if not api.api.get_mode()["blocking"]:  # else closing the connection ends it
                with suppress(EOFError):
                    api.quit()
