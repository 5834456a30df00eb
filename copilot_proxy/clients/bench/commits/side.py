"""One side of the benchmark: a server and a language server of its own, on a scratch workspace."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import httpx
import psutil

from copilot_proxy.clients.bench.commits.editor import LspEditor
from copilot_proxy.clients.bench.commits.person import CommitTally, Habits, Person
from copilot_proxy.clients.bench.commits.repository import Commit
from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.errors import SetupError

COMMAND = [sys.executable, "-m", "copilot_proxy"]
PAUSE_SECONDS = 1.0
NOTICE_SECONDS = 0.7  # the server has noticed a change on the disk by then
POLL_SECONDS = 0.05

# Where the user's list of workspaces, their indexes and their statistics would be found.
_FOLDER_VARIABLES = "XDG_CONFIG_HOME", "XDG_STATE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"
_KEY_VARIABLES = "COPILOT_PROXY_API_KEY", "COPILOT_PROXY_KEYS_FILE"
_READY = re.compile(r"Ready at (\S+)\n")


class Side:
    def __init__(self, server: psutil.Process, http: httpx.AsyncClient, workspace: Path) -> None:
        self._server, self._http = server, http
        self.editor = LspEditor(workspace, self._pause)

    async def make(self, commit: Commit, habits: Habits) -> CommitTally:
        tally = await Person(commit, self.editor, habits).make_commit()
        self.editor.close_all()
        await self._pause()  # what it still does in the background must not slow the next side
        return tally

    async def wait_until_indexed(self) -> None:
        busy_at = time.monotonic()
        while time.monotonic() - busy_at < NOTICE_SECONDS:
            await asyncio.sleep(2 * POLL_SECONDS)
            if await self._is_indexing():
                busy_at = time.monotonic()

    async def _is_indexing(self) -> bool:
        # A workspace is still called ready while the indexer's process looks for changes.
        with suppress(psutil.NoSuchProcess):
            if any(child.status() == psutil.STATUS_RUNNING for child in self._server.children()):
                return True
        workspaces = (await self._http.get("/workspaces")).raise_for_status().json()["workspaces"]
        return [workspace["state"] for workspace in workspaces] != ["ready"]

    async def _pause(self) -> None:
        """The person's pause ends early once the server is idle, since nothing more can change."""
        for _ in range(round(PAUSE_SECONDS / POLL_SECONDS)):
            used = self._server.cpu_times()
            await asyncio.sleep(POLL_SECONDS)
            if self._server.cpu_times() == used:
                return


@asynccontextmanager
async def running_side(
    workspace: Path, flags: Sequence[str], checkout: Path = CHECKOUT
) -> AsyncIterator[Side]:
    """`flags` are for `serve`. Another `checkout` runs in place of this one, on its packages."""
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        environment = {
            name: value for name, value in os.environ.items() if name not in _KEY_VARIABLES
        }
        environment |= dict.fromkeys(_FOLDER_VARIABLES, str(home))
        environment["PYTHONPATH"] = str(checkout)
        where = ["--host", "127.0.0.1", "--port", "0", "--workspace", str(workspace)]
        log = home / "log"
        server = await asyncio.create_subprocess_exec(
            *COMMAND,
            *("serve", *where, *flags),
            stdout=stack.enter_context(log.open("wb")),
            stderr=subprocess.STDOUT,
            cwd=home,
            env=environment,
        )
        stack.push_async_callback(_end, server)
        url = await _wait_for_url(server, log)
        http = httpx.AsyncClient(base_url=url, timeout=None, trust_env=False)
        side = Side(psutil.Process(server.pid), await stack.enter_async_context(http), workspace)
        await side.editor.start([*COMMAND, "lsp", "--url", url], cwd=home, env=environment)
        stack.push_async_callback(side.editor.stop)
        yield side


async def _wait_for_url(server: asyncio.subprocess.Process, log: Path) -> str:
    while not (ready := _READY.search(text := await asyncio.to_thread(log.read_text, "utf-8"))):
        if server.returncode is not None:
            raise SetupError(f"The benchmark's server did not start:\n{text.strip()}")
        await asyncio.sleep(POLL_SECONDS)
    return ready[1]


async def _end(server: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        server.terminate()
    await server.wait()
