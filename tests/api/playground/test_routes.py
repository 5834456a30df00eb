"""The page's files and the trace, without a browser."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.api.playground.pages import FOLDER
from copilot_proxy.api.playground.trace import spell_out
from copilot_proxy.prompt.layout import Prompt
from tests.scripted import ScriptedEngine, byte_tokenizer, serving
from tests.servers import parse_events

TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg", ".txt": "text/plain"}


def test_the_page_may_load_only_its_own_files(server):
    first, second = (server.http.get("/") for _ in range(2))
    policy = first.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert not re.search(r"unsafe|\*|http", policy)
    assert re.search(r"'nonce-(.+?)'", policy)[1] in first.text
    assert policy != second.headers["content-security-policy"]


def test_every_asset_is_served_and_revalidated(server):
    files = [path for path in (FOLDER / "assets").rglob("*") if path.suffix in TYPES]
    assert {path.suffix for path in files} == TYPES.keys()
    for path in files:
        url = path.relative_to(FOLDER).as_posix()
        reply = server.http.get(url)
        assert reply.content == path.read_bytes()
        assert reply.headers["content-type"].startswith(TYPES[path.suffix])
        again = server.http.get(url, headers={"If-None-Match": reply.headers["etag"]})
        assert (again.status_code, again.headers["cache-control"]) == (304, "no-cache")


def test_nothing_else_is_served(server):
    for name in ("", "vendor", "absent.js", "..%2Findex.html", "%00", "a" * 5000):
        reply = server.http.get(f"/assets/{name}")
        assert (reply.status_code, list(reply.json())) == (404, ["error"]), name


def test_settings_need_a_url(server):
    for url in ("", "localhost", "http://host:port", "http://[", "ftp://host"):
        reply = server.http.get("/playground/setups", params={"url": url})
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, "url"), url


@pytest.mark.parametrize("stream", [False, True])
def test_the_trace_holds_the_prompt_that_the_engine_was_given(stream):
    engine = ScriptedEngine(
        "py", markers=["<fim_prefix>", "<fim_suffix>", "<fim_middle>"], words=[b" numpy"]
    )
    with serving(engine) as server:
        body = {"prompt": "import num", "suffix": "\nx = 1", "stream": stream}
        reply = server.http.post("/playground/completions", json=body)
    parts = parse_events(reply) if stream else [reply.json()]
    assert "".join(choice["text"] for part in parts for choice in part["choices"]) == "py"

    trace = parts[-1]["trace"]
    *seen, healed = trace["prompt"]
    spelled = (f"«{run['text']}»" if run["kind"] == "marker" else run["text"] for run in seen)
    assert "".join(spelled) == engine.prompt_seen()
    assert engine.prompt_seen() == "«<fim_prefix>»«<fim_suffix>»\nx = 1«<fim_middle>»import"
    assert healed == {"kind": "healed", "text": " num"}
    assert list(trace["milliseconds"]) == ["queue", "prompt", "generation"]
    assert (trace["prompt_tokens"], trace["completion_tokens"]) == (19, 1)


def test_one_prompt_is_traced_at_a_time(server):
    reply = server.http.post("/playground/completions", json={"prompt": ["a", "b"]})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "prompt")


@given(st.text(), st.integers(0, 40), st.integers(0, 6))
def test_no_character_is_broken_where_the_cache_or_the_healing_ends(text, num_cached, num_healed):
    ids = tuple(text.encode())
    cut = max(len(ids) - num_healed, 0)
    prompt = Prompt(
        ids=ids, before_cursor=slice(0), typed=bytes(ids[cut:]), backed_up_ids=ids[:cut]
    )
    runs = spell_out(prompt, num_cached, byte_tokenizer())
    assert "".join(run["text"] for run in runs) == text
    cached = bytes(ids[: min(num_cached, cut)]).decode(errors="ignore")
    assert "".join(run["text"] for run in runs if run["kind"] == "cached") == cached
