"""A real llama-server, and the things that can be done to it."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from tests.engines.upstream.process import LlamaServer

FAULTS = "killed", "frozen", "hung", "429", "503"
_CHUNK_BYTES = 2**16


class Replica:
    """It is reached through a relay, which can swallow or refuse completions and pass the rest."""

    def __init__(self, server: LlamaServer) -> None:
        self._server = server
        self._fault: str | None = None
        self._relays: set[asyncio.Task[None]] = set()  # the event loop holds them only weakly

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        async with await asyncio.start_server(self._accept, "127.0.0.1", 0) as relay:
            yield f"http://127.0.0.1:{relay.sockets[0].getsockname()[1]}"

    async def suffer(self, fault: str, seconds: float) -> None:
        process, self._fault = self._server.process, fault
        assert process
        if fault == "killed":
            self._server.kill()
        elif fault == "frozen":
            process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(seconds)
        self._fault = None
        if fault == "killed":
            await asyncio.to_thread(self._server.start)
        elif fault == "frozen":
            process.send_signal(signal.SIGCONT)

    def _accept(self, calls: asyncio.StreamReader, caller: asyncio.StreamWriter) -> None:
        self._relays.add(relay := asyncio.create_task(self._relay(calls, caller)))
        relay.add_done_callback(self._relays.discard)

    async def _relay(self, calls: asyncio.StreamReader, caller: asyncio.StreamWriter) -> None:
        with suppress(OSError), closing(caller):
            replies, server = await asyncio.open_connection("127.0.0.1", self._server.port)
            back = asyncio.create_task(_pass_on(replies, caller))
            with closing(server):
                while data := await calls.read(_CHUNK_BYTES):
                    fault = self._fault if data.startswith(b"POST /completion") else None
                    if fault in ("429", "503"):
                        head = f"HTTP/1.1 {fault} Busy\r\nContent-Length: 0\r\nConnection: close"
                        caller.write(f"{head}\r\n\r\n".encode())
                    if fault in ("429", "503", "hung"):
                        await calls.read()  # until the caller hangs up
                    else:
                        server.write(data)
            await back


async def _pass_on(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with suppress(OSError), closing(target):
        while (data := await source.read(_CHUNK_BYTES)) and not target.is_closing():
            target.write(data)
