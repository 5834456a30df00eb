import asyncio
import re
from contextlib import asynccontextmanager, suppress

import psutil
import pytest

from copilot_proxy.errors import SetupError
from copilot_proxy.network.client import Endpoint, NoAnswer, ServerClient, completions_url

pytestmark = pytest.mark.anyio
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nSet-Cookie: a=b\r\n\r\nok"
HANG_UP, SILENCE = None, b""


@asynccontextmanager
async def scripted(*replies, **trust):
    """A client, its server's port, and the heads of the requests on each connection."""
    script, connections, handlers = iter(replies), [], []

    async def handle(reader, writer):
        handlers.append(asyncio.current_task())
        connections.append(heads := [])
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
                heads.append(head)
                if (reply := next(script, SILENCE)) is HANG_UP:
                    break
                writer.write(reply)
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        route = completions_url(f"http://127.0.0.1:{port}/secret")
        client = ServerClient(Endpoint(route, "key", **trust), {"X-Editor-Id": "vim"})
        try:
            yield client, port, connections
        finally:
            await client.close()
            for handler in handlers:
                handler.cancel()


async def test_keystrokes_share_a_connection_and_carry_only_our_headers():
    async with scripted(OK, OK) as (client, _, connections):
        assert [(await client.call(None, {})).text for _ in range(2)] == ["ok", "ok"]
    [[first, second]] = connections
    assert first == second
    assert b"Authorization: Bearer key\r\n" in first
    assert b"X-Editor-Id: vim\r\n" in first


def test_a_password_in_the_url_is_refused():
    with pytest.raises(SetupError, match="--api-key"):
        completions_url("http://me:password@127.0.0.1")


async def test_nothing_is_sent_once_the_server_is_not_trusted():
    verdicts = iter([True, False, False])
    async with scripted(OK, OK, is_trusted=verdicts.__next__) as (client, _, connections):
        assert (await client.call(None, {})).text == "ok"
        for _ in "on the open connection", "on a new one":
            with pytest.raises(NoAnswer, match="no longer there"):
                await client.call(None, {})
    assert sum(map(len, connections)) == 1


async def test_a_post_is_sent_again_only_if_an_idle_connection_was_closed():
    async with scripted(OK, HANG_UP, OK, HANG_UP, HANG_UP) as (client, _, connections):
        assert [(await client.call(None, {})).text for _ in range(2)] == ["ok", "ok"]
        with pytest.raises(NoAnswer):
            await client.call(None, {})
    assert [len(heads) for heads in connections] == [2, 2, 1]


@pytest.mark.parametrize("reply", [b"SSH-2.0-OpenSSH\r\n\r\n", OK[:-1]])
async def test_a_bad_reply_is_an_error_that_does_not_quote_the_url(reply, monkeypatch):
    monkeypatch.setattr("copilot_proxy.network.client.TIMEOUT_SECONDS", 0.2)
    async with scripted(reply) as (client, _, _):
        with pytest.raises(NoAnswer) as failure:
            await client.call(None, {})
    assert "secret" not in str(failure.value)


@pytest.mark.parametrize("reply", [SILENCE, OK[:-1]])
async def test_a_post_cancelled_at_any_step_leaves_no_socket(reply):
    async with scripted(*[reply] * 60) as (client, port, connections):
        for num_steps in range(60):
            task = asyncio.create_task(client.call(None, {}))
            for _ in range(num_steps):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
        await asyncio.sleep(0.05)
        assert any(connections)
        assert [c for c in psutil.Process().net_connections() if c.raddr[1:] == (port,)] == []
