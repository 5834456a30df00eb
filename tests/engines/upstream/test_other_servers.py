"""The engine against stand-ins for the servers that need a GPU, and against broken servers."""

import asyncio
import json
from contextlib import ExitStack, aclosing

import pytest
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse

from copilot_proxy.engines.base import Finish, PromptRead, Score, Token
from copilot_proxy.engines.remote import EngineBusy
from copilot_proxy.engines.upstream.connection import UpstreamConnection
from copilot_proxy.engines.upstream.engine import UpstreamEngine
from copilot_proxy.errors import EngineFailure, EngineTimeout, EngineUnavailable, SetupError
from tests.engines.triton.jobs import answer, events_of, job
from tests.engines.upstream.stand_in import FIELDS, StandIn
from tests.scripted import END, byte_tokenizer, serving

pytestmark = pytest.mark.anyio
HANG = None


@pytest.fixture
def start(connect):
    with ExitStack() as stack:

        def start(kind, *, engine=None, **options):
            server = stack.enter_context(StandIn(kind, **options).serving())
            given = {"tokenizer": byte_tokenizer(), "context_length": 200} | (engine or {})
            return connect(server.url, **given), server

        yield start


def event(text, finish_reason=None):
    chunk = {"choices": [{"text": text, "finish_reason": finish_reason}]}
    return f"data:{json.dumps(chunk, ensure_ascii=False)}\r\n\r\n".encode()


@pytest.mark.parametrize("kind", FIELDS)
async def test_each_server_gets_only_what_it_takes(start, kind):
    engine, _ = start(kind)
    for sampling in {"top_p": 0, "temperature": 1}, {"temperature": 1, "seed": 2**64 - 1}:
        *events, finish = await events_of(engine, job(b"a", 3, sampling=sampling, owner="ann"))
        assert ([token.data for token in events], finish) == ([b"b", b"c", b"d"], Finish("length"))
    assert await events_of(engine, job(b"a" * 200, 0)) == [PromptRead(1), Finish("length")]
    assert len((await answer(engine, job(b"a" * 198, 50)))[0]) == 2


@pytest.mark.parametrize(
    ("kind", "takes_bias", "expected"),
    [
        ("vllm", True, (True, True, True)),
        ("tensorrt_llm", True, (True, True, False)),
        ("tensorrt_llm", False, (False, False, False)),
        ("other", True, (True, False, False)),
    ],
)
async def test_abilities_are_tried_and_not_assumed(start, kind, takes_bias, expected):
    can = (await start(kind, takes_bias=takes_bias)[0].describe()).abilities
    assert (can.logit_bias, can.forced_start, can.logprobs) == expected


@pytest.mark.parametrize("kind", ["vllm", "tensorrt_llm"])
async def test_forced_starts_and_end_tokens(start, kind):
    forced = job(b"a", 9, forced_start=b"xm", end_ids=b"p")
    assert await answer(start(kind)[0], forced) == (list(b"xmno"), "stop")


@pytest.mark.parametrize(("kind", "first"), [("vllm", Token), ("tensorrt_llm", PromptRead)])
async def test_a_cached_count_is_passed_on_only_if_it_comes_first(start, kind, first):
    events = await events_of(start(kind)[0], job(b"a", 2))
    assert [type(each) for each in events] == [first] * (first is PromptRead) + [Token] * 2 + [
        Finish
    ]


async def test_vllm_keeps_owners_apart_and_its_own_defaults_out(start):
    engine, server = start("vllm")
    for owner in "ann", "bo", "ann", "":
        await events_of(engine, job(b"a", owner=owner, stops=("c",)))
    ann, bo, again, nobody = (body for _, body in server.requests[-4:])
    assert ann["cache_salt"] == again["cache_salt"] != bo["cache_salt"]
    assert "cache_salt" not in nobody
    assert (ann["repetition_penalty"], ann["min_p"], ann["top_p"]) == (1, 0, 1)


async def test_vllm_scores_tokens_and_prompts(start):
    engine, _ = start("vllm")
    score = Score(-2.0, {9: -1.0})
    assert (await events_of(engine, job(b"a", 1, logprobs=1)))[0] == Token(b"b", 98, score)
    scoring = job(b"abc", 0, logprobs=1, score_prompt=True)
    assert await events_of(engine, scoring) == [PromptRead(0, (score, score)), Finish("length")]


async def test_an_adapter_has_its_base_models_context(start):
    engine, server = start("vllm", engine={"model_name": "tuned", "context_length": None})
    assert (await engine.describe()).context_length == 200
    assert server.requests[-1][1]["model"] == "tuned"


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        *((kind, {"shift": 1}, "tokenizer is not the one") for kind in FIELDS),
        ("tensorrt_llm", {"engine": {"context_length": None}}, "Give that with --context"),
        ("tensorrt_llm", {"context": 199}, "does not take 200 tokens"),
        ("vllm", {"engine": {"tokenizer": None}}, "not have /gone/counter. Give --tokenizer"),
    ],
)
async def test_a_server_that_would_give_garbage_is_refused(start, kind, options, cause):
    with pytest.raises(EngineUnavailable, match=cause):
        await start(kind, **options)[0].describe()


async def test_a_server_is_checked_again_after_it_was_away(start):
    engine, server = start("tensorrt_llm")
    await engine.describe()
    server.script = JSONResponse({}, 502)
    with pytest.raises(EngineUnavailable, match="HTTP 502"):
        await answer(engine, job(b"a"))
    server.script, server.shift = None, 1
    with pytest.raises(EngineUnavailable, match="tokenizer is not the one"):
        await answer(engine, job(b"a"))


@pytest.mark.parametrize(("status", "pause", "seconds"), [(429, "7", 7), (503, "soon", 1)])
async def test_a_busy_server_says_when_to_return_and_is_not_checked_again(
    start, status, pause, seconds
):
    engine, server = start("tensorrt_llm")
    await engine.describe()
    server.script, server.requests = JSONResponse({}, status, {"Retry-After": pause}), []
    with pytest.raises(EngineBusy, match=f"HTTP {status}") as refusal:
        await answer(engine, job(b"a"))
    server.script = None
    assert await answer(engine, job(b"a", 1)) == ([98], "length")
    assert (refusal.value.retry_after, len(server.requests)) == (seconds, 2)


async def test_text_survives_any_cut_of_the_stream(start):
    engine, server = start("other")
    await engine.describe()
    stream = b": ping\n\n" + event("a\u2028\x85é") + event(END) + event("next file", "length")
    server.script = [bytes([byte]) for byte in stream]
    expected = [Token("a\u2028\x85é".encode()), Finish("stop")]
    assert await events_of(engine, job(b"a", end_ids=[256])) == expected


@pytest.mark.parametrize(
    ("script", "kind", "cause"),
    [
        ([event("x")], EngineUnavailable, "stopped or restarted"),
        ([event("x", "abort")], EngineUnavailable, "gave up"),
        ([event("x"), HANG], EngineTimeout, "sent nothing for 1 s"),
        ([b'data: {"error": {"message": "secret"}}\n\n'], EngineFailure, "reported an error"),
        ([b'data: {"choices": "secret"}\n\n'], EngineFailure, "expected JSON"),
        ([b"data: secret\n\n"], EngineFailure, "expected JSON"),
        (JSONResponse({"error": "secret"}, 400), EngineFailure, "HTTP 400"),
        (HTMLResponse("secret"), EngineFailure, "without a stream"),
        (RedirectResponse("/v1/models"), EngineFailure, "HTTP 307"),
    ],
)
async def test_a_failure_is_named_without_the_servers_words(start, script, kind, cause):
    engine, server = start("vllm", engine={"stall_seconds": 1 if kind is EngineTimeout else 60})
    await engine.describe()
    server.script = script
    with pytest.raises(kind, match=cause) as failure:
        await answer(engine, job(b"a"))
    assert "secret" not in str(failure.value)


async def test_closing_a_job_disconnects(start):
    engine, server = start("vllm")
    await engine.describe()
    server.script = [event("x"), HANG]
    async with aclosing(engine.generate(job(b"a"))) as events:
        await anext(events)
    assert await asyncio.to_thread(server.dropped.wait, 30)


@pytest.mark.parametrize("key", [None, "the-upstreams"])
def test_a_clients_key_is_never_forwarded_nor_a_proxy_variable_followed(key, monkeypatch):
    with StandIn("vllm").serving() as upstream, StandIn("vllm").serving() as middleman:
        monkeypatch.setenv("HTTP_PROXY", middleman.url)
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.delenv("no_proxy", raising=False)
        with serving(
            UpstreamEngine(UpstreamConnection(upstream.url, key), tokenizer=byte_tokenizer())
        ) as server:
            server.http.headers["Authorization"] = "Bearer the-clients"
            assert server.text(prompt="x a", max_tokens=2) == "bc"
    sent = {headers.get("authorization") for headers, _ in upstream.requests}
    assert (sent, middleman.requests) == ({key and f"Bearer {key}"}, [])


@pytest.mark.parametrize("end", ["", "/", "/v1", "/v1/", "/v1/completions"])
@pytest.mark.parametrize("start_", ["http://", "HTTP://", ""])
def test_every_spelling_of_a_url(start_, end):
    assert UpstreamConnection(f"{start_}node:8000/llm{end}").address == "http://node:8000/llm"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"url": url}, "must be a URL") for url in ("grpc://x", "http://", "x:y", "x:99999")),
        *(({"url": url}, "no user") for url in ("http://a:secret@x", "http://x?key=secret")),
        ({"url": "x", "key": "secret\nHost: y"}, "printable"),
        ({"url": "x", "ca_file": "missing.pem"}, "No such file"),
        ({"url": "x", "ca_file": __file__}, "PEM"),
    ],
)
def test_a_bad_setting_stops_the_start(options, cause):
    with pytest.raises(SetupError, match=cause) as failure:
        UpstreamConnection(**options)
    assert "secret" not in str(failure.value)
