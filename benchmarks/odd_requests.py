"""Requests at the edge of each stated limit, as the bytes that a client sends."""

import json
from collections.abc import Iterator

from copilot_proxy.api.dialects.body import MAX_BODY_BYTES, MAX_VALUES
from copilot_proxy.api.dialects.openai import MAX_PROMPTS, MAX_STOP_LENGTH, MAX_STOPS

Cases = Iterator[tuple[str, bytes]]
ROOM = MAX_BODY_BYTES - 1000
_HEAD = b"POST %b HTTP/1.1\r\nHost: localhost\r\n"
_COMPLETIONS = b"/v1/completions"


def over_the_limits() -> Cases:
    head, megabyte = _HEAD % _COMPLETIONS, b" " * 2**20
    yield "64 MiB", _message(megabyte * 64)
    chunk = b"100000\r\n%b\r\n" % megabyte
    yield "64 MiB in chunks", head + b"Transfer-Encoding: chunked\r\n\r\n" + chunk * 64
    yield "a header of 64 MiB", head + b"X-Long: " + b"x" * 2**26
    yield "nested 100,000 deep", _message(b"[" * 100_000)
    yield "a million empty lists", _post(unknown=[[]] * 10**6)
    yield "a million token ids", _post(prompt=[1] * 10**6)
    yield "a number of a million digits", _message(b'{"n":%b}' % (b"9" * 10**6))
    yield "100,000 prompts", _post(prompt=["x"] * 100_000)
    yield "100,000 stops", _post(stop=[str(n) for n in range(100_000)])
    yield "a stop of 4 MB", _post(stop="x" * ROOM)
    yield "70,000 biases", _post(logit_bias={str(n): 1 for n in range(70_000)})
    yield "100,000 context items", _post(extra={"context": [1] * 100_000})
    yield "70,000 chunks", _message(_json(input_extra=[{}] * 70_000), b"/infill")
    yield "a million choices", _post(n=10**6)


def within_the_limits() -> Cases:
    for name, unit in {
        "one line of 4 MB": "x = f(1); ",
        "4 MB of one letter": "a",
        "4 MB of spaces": " ",
        "4 MB of line ends": "\r\n",
        "4 MB of open brackets": "([{",
        "4 MB of quotes and commas": '",',
        "4 MB of half emoji": "\ud83d",
        "4 MB of source": "def f(x):\n    return x + 1\n",
    }.items():
        yield name, _post(prompt=_fill(unit, ROOM // 2), suffix=_fill(unit, ROOM // 2))
    yield "4 MB with no suffix", _post(prompt=_fill("\n# Language: a ", ROOM))
    yield "4 MB of file markers", _post(prompt="<repo_name>a" + _fill("<file_sep>", ROOM))
    heading = _fill("Compare this snippet from a:\nb\n", ROOM)
    yield "4 MB of snippet headings", _post(extra={"context": [heading]})
    prompt = _fill("x = 1\n", ROOM // MAX_PROMPTS)
    yield "the most prompts", _post(prompt=[prompt] * MAX_PROMPTS, max_tokens=0)
    stops = [f"{n}".rjust(MAX_STOP_LENGTH, " ") for n in range(MAX_STOPS)]
    spaces = {"220": 100}  # so that every stop seems about to match
    yield "the most stops", _post(stop=stops, max_tokens=100, logit_bias=spaces)
    yield "the most choices and scores", _post(n=128, logprobs=20, max_tokens=2, temperature=1)
    yield "the most values", _post(unknown=[[]] * (MAX_VALUES // 2 - 10))
    yield "4 MB of long numbers", _post(unknown=[10**630] * 6500)


def _fill(unit: str, size: int) -> str:
    return unit * (size // (len(json.dumps(unit)) - 2))


def _json(**fields: object) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode()


def _post(**fields: object) -> bytes:
    return _message(_json(**{"prompt": "x", "max_tokens": 2} | fields))


def _message(body: bytes, path: bytes = _COMPLETIONS) -> bytes:
    return _HEAD % path + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
