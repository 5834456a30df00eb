"""Requests as bytes on a socket: what the HTTP parser must take, and what it must not."""

import http.client
import json

import pytest

from copilot_proxy.api.middleware.limits import MAX_HEAD_BYTES
from tests.scripted import ScriptedEngine, serving

HEAD = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"
BODY = b'{"prompt": "x"}'
SIZED = b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n" % (len(BODY), BODY)
# As `curl --http2` and Java's HTTP client send it.
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.fixture(scope="module")
def server():
    with serving(ScriptedEngine("ok")) as server:
        yield server


def reply_on(connection):
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, reply.read()


def text_on(connection):
    return json.loads(reply_on(connection)[1])["choices"][0]["text"]


@pytest.mark.parametrize("body", [SIZED, CHUNKED + b"\r\n"], ids=["sized", "chunked"])
def test_an_upgrade_is_declined_and_the_request_served(server, body):
    with server.connect() as connection:
        for upgrade in H2C, b"", H2C, b"Connection: close, upgrade\r\nUpgrade: websocket\r\n":
            connection.sendall(HEAD + upgrade + body)
            assert text_on(connection) == "ok"


def test_an_upgrades_body_may_come_later(server):
    with server.connect() as connection:
        connection.sendall(HEAD + H2C + b"Expect: 100-continue\r\n" + SIZED.removesuffix(BODY))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(BODY)
        assert text_on(connection) == "ok"


@pytest.mark.parametrize(
    "message",
    [
        HEAD + b"X-Long: " + b"x" * 70_000 + b"\r\n" + SIZED,
        HEAD + b"X: y\r\n" * 11_000 + SIZED,
        HEAD.replace(b" HTTP", b"?" + b"x" * 70_000 + b" HTTP") + SIZED,
    ],
    ids=["one header", "many headers", "the URL"],
)
def test_a_head_that_arrives_whole_is_limited_too(server, message):
    with server.connect() as connection:
        connection.sendall(message)
        assert reply_on(connection) == (400, b"The headers are over the limit of 65536 bytes.")


def test_a_head_just_within_the_limit_is_served(server):
    with server.connect() as connection:
        connection.sendall(HEAD + b"X-Long: " + b"x" * (MAX_HEAD_BYTES - 100) + b"\r\n" + SIZED)
        assert text_on(connection) == "ok"


def test_trailers_are_not_collected_without_end(server):
    with server.connect() as connection, pytest.raises(ConnectionError):
        connection.sendall(HEAD + CHUNKED + b"X-Long: " + b"x" * 2**25)


@pytest.mark.parametrize("message", [b"CONNECT / HTTP/1.1\r\n\r\n", b"\x16\x03\x01 TLS"])
def test_what_is_no_request_gets_a_400(server, message):
    with server.connect() as connection:
        connection.sendall(message)
        assert reply_on(connection)[0] == 400
