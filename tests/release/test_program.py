"""A program that embeds the server, with an engine of its own."""

import asyncio
import dataclasses
import re
import socket
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient

from converter.convert import convert_to_ft, convert_to_gguf, convert_to_transformers
from copilot_proxy import catalogue, errors
from copilot_proxy.api.app import create_app
from copilot_proxy.backends import open_engine, open_upstreams
from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.request import (
    Caller,
    CompletionRequest,
    Delta,
    Editor,
    Snippet,
    Usage,
)
from copilot_proxy.engines.base import (
    Abilities,
    Event,
    Finish,
    Job,
    Model,
    PromptRead,
    Sampling,
    Score,
    Token,
    Tokenizer,
    shortfall_penalty,
)
from copilot_proxy.model_store import LocalModel, ModelStore
from copilot_proxy.server import access_policy, build_server
from copilot_proxy.settings import Settings, load_settings

pytestmark = pytest.mark.anyio

END_ID = 256
OPTIMIZATIONS = frozenset({"typed-through", "still-window", "parking", "counts", "quotes"})
CODEGEN_DATA = ("mono", "multi", "nl")
CODEGEN_SIZES = ("350M", "2B", "6B", "16B")
JOB_FIELDS = (
    "prompt_ids max_new_tokens sampling end_ids stops forced_start logprobs score_prompt owner "
    "affinity is_background keeps_cache"
)


class Parrot:
    """Says one text, a byte at a time. It has only what the release's `Engine` asked for."""

    def __init__(self, text="spread(values)", *, prefill_speed=None, **abilities):
        self.text = text.encode()
        self.jobs = []
        self.failure = None
        self.is_closed = False
        tokenizer = Tokenizer(
            encode_plain=lambda text: list(text.encode()),
            pieces=[*(bytes([byte]) for byte in range(256)), b""],
            markers={"<|endoftext|>": END_ID},
            start_ids=(),
            end_ids=frozenset({END_ID}),
        )
        self.model = Model(
            name="parrot",
            tokenizer=tokenizer,
            context_length=8192,
            abilities=Abilities(**abilities),
            max_parallel_jobs=2,
            engine_name="aviary",
            prefill_speed=prefill_speed,
        )

    async def describe(self):
        return self.model

    async def check_health(self):
        if self.failure:
            raise self.failure

    async def generate(self, job):
        await self.check_health()
        self.jobs.append({name: getattr(job, name) for name in JOB_FIELDS.split()})
        yield PromptRead(3, (), 0.0)
        for byte in job.forced_start + self.text[: job.max_new_tokens]:
            score = None if job.logprobs is None else Score(-0.5, {byte: -0.5})
            yield Token(bytes([byte]), byte, score)
        yield Finish("length" if len(self.text) >= job.max_new_tokens else "stop")

    async def close(self):
        self.is_closed = True


@asynccontextmanager
async def completer_of(engine, **options):
    completer = Completer(engine, **options)
    try:
        yield completer
    finally:
        await completer.close()


async def deltas_of(completion):
    async with aclosing(completion.deltas()) as deltas:
        return [delta async for delta in deltas]


async def text_of(completer, request):
    return "".join(delta.text for delta in await deltas_of(await completer.start(request)))


def keystroke(prefix, **fields):
    editor = Editor(language="python", repo="r", path="a.py", next_indent=0, ends_blocks=True)
    caller = Caller(owner="alice", editor_id="vim", names_editor=True)
    fields = {"suffix": "\n", "editor": editor, "caller": caller} | fields
    return CompletionRequest(prompts=(prefix,), max_tokens=32, **fields)


async def test_a_completion_gives_deltas_and_usage():
    engine = Parrot()
    completer = Completer(engine, family=None, optimizations=OPTIMIZATIONS, latency_budget=0.4)
    await completer.check_health()
    sampling = Sampling(temperature=0.5, top_k=4, top_p=0.9, logit_bias={7: 1.0}, seed=3)
    request = CompletionRequest(
        prompts=("x = ",), max_tokens=32, sampling=sampling, stops=("(",), raw=True
    )
    completion = await completer.start(request)
    *parts, last = deltas = await deltas_of(completion)
    await completer.close()

    assert all(isinstance(delta, Delta) and delta.index == 0 for delta in deltas)
    assert "".join(delta.text for delta in deltas) == "spread"
    assert ({part.finish_reason for part in parts}, last.finish_reason) == ({None}, "stop")
    assert completion.usage == Usage(prompt_tokens=4, cached_tokens=3, completion_tokens=6)
    assert (completion.model.name, completion.request) == ("parrot", request)
    [job] = engine.jobs
    assert (bytes(job["prompt_ids"]), job["max_new_tokens"]) == (b"x = ", 32)
    assert (job["stops"], job["end_ids"]) == (("(",), {END_ID})
    assert dataclasses.replace(job["sampling"], seed=3) == sampling
    assert (completer.engine, engine.is_closed) == (engine, True)


async def test_choices_are_numbered_and_scored():
    request = CompletionRequest(
        prompts=("a", (98, 99)), max_tokens=2, num_choices=2, num_candidates=2, logprobs=1
    )
    async with completer_of(Parrot()) as completer:
        deltas = await deltas_of(await completer.start(request))
    texts = ["".join(each.text for each in deltas if each.index == index) for index in range(4)]
    assert texts == ["sp"] * 4
    first, second = (token for each in deltas if each.index == 0 for token in each.tokens)
    assert (first.label, first.offset, first.logprob) == ("s", 1, -0.5)
    assert (second.offset, second.alternatives) == (2, {"p": -0.5})


@pytest.mark.parametrize("on", [OPTIMIZATIONS, (), *({name} for name in sorted(OPTIMIZATIONS))])
async def test_an_editor_gets_its_suggestion_with_any_optimizations(on):
    engine = Parrot(background_work=True)
    editor = Editor(language="python", snippets=(Snippet("b.py", "values = [1]\n"),))
    async with completer_of(engine, optimizations=frozenset(on)) as completer:
        assert await text_of(completer, keystroke("x = ", editor=editor)) == "spread(values)"
    assert b"values = [1]" in bytes(engine.jobs[0]["prompt_ids"])


@pytest.mark.parametrize(
    ("without", "second"), [("parking", "pread(values)"), ("typed-through", "spread(values)")]
)
async def test_the_optimizations_of_the_settings_steer_a_completer(without, second):
    async with completer_of(
        Parrot(), optimizations=Settings(without=without).optimizations
    ) as completer:
        assert await text_of(completer, keystroke("x = ")) == "spread(values)"
        assert await text_of(completer, keystroke("x = s")) == second


async def test_a_completer_takes_its_suggestion_policy_as_restraint():
    for min_confidence, text in (0.0, "spread(values)"), (0.99, ""):
        policy = dataclasses.replace(Completer(Parrot()).restraint, min_confidence=min_confidence)
        async with completer_of(Parrot(), restraint=policy) as completer:
            assert await text_of(completer, keystroke("x = ", identifies_editor=True)) == text


@pytest.mark.usefixtures("smollm2_gguf")
def test_the_manuals_example_completes_a_word(capsys):
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text("utf-8")
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    exec(example, {})
    text, _, usage = capsys.readouterr().out.rstrip().rpartition("\n")
    assert text.startswith("y as np")
    assert usage.startswith(" Usage(prompt_tokens=")


async def test_an_engine_that_reads_slowly_is_given_a_shorter_prompt():
    lengths = []
    for speed in 100.0, 1e6:
        engine = Parrot(prefill_speed=speed)
        async with completer_of(engine) as completer:
            await text_of(completer, keystroke("total = total + 1\n" * 300 + "x = "))
        lengths.append(len(engine.jobs[0]["prompt_ids"]))
    assert lengths[0] < lengths[1] / 2


async def test_a_refusal_comes_from_start_and_a_failure_from_the_deltas():
    engine = Parrot()
    async with completer_of(engine) as completer:
        with pytest.raises(errors.InvalidRequest) as refusal:
            await completer.start(CompletionRequest(prompts=((999,),), max_tokens=1))
        assert refusal.value.param == "prompt"
        completion = await completer.start(CompletionRequest(prompts=("x",), max_tokens=1))
        engine.failure = errors.EngineUnavailable("Moulting.", retry_after=5)
        with pytest.raises(errors.EngineUnavailable, match="Moulting"):
            await deltas_of(completion)


def test_the_values_keep_their_properties():
    editor = Editor(snippets=(Snippet(path="a", text="12"),))
    request = CompletionRequest(prompts=("123",), max_tokens=0, suffix="1", editor=editor)
    assert (request.size, request.is_unhurried, request.is_untouched) == (6, True, False)
    assert (Sampling().is_greedy, Sampling(temperature=1).is_greedy) == (True, False)
    assert shortfall_penalty(b" n", b" nump") > shortfall_penalty(b" numpy", b" nump") == 0
    assert all(isinstance(each, Event) for each in (PromptRead(0), Token(b""), Finish("stop")))


@pytest.mark.parametrize(
    ("base", "names"),
    [
        ("ProxyError", "SetupError InvalidRequest Unauthorized Forbidden DeadlineExceeded"),
        ("ProxyError", "TryLater EngineFailure"),
        ("InvalidRequest", "BodyTooLarge"),
        ("TryLater", "RateLimited Busy Unavailable"),
        ("Unavailable", "EngineUnavailable"),
        ("EngineFailure", "EngineUnavailable EngineTimeout"),
    ],
)
def test_errors_are_caught_by_the_same_clauses(base, names):
    assert all(issubclass(getattr(errors, name), getattr(errors, base)) for name in names.split())


def test_the_app_serves_the_programs_engine():
    engine = Parrot()
    with TestClient(create_app(Completer(engine)), base_url="http://127.0.0.1") as http:
        reply = http.post("/v1/completions", json={"prompt": "x = ", "max_tokens": 6}).json()
        assert (reply["model"], reply["choices"][0]["text"]) == ("parrot", "spread")
        engine.failure = errors.EngineUnavailable("Moulting.", retry_after=5)
        health = http.get("/health")
        assert (health.status_code, health.headers["Retry-After"]) == (503, "5")
    assert engine.is_closed


async def test_a_built_server_is_uvicorns_and_holds_the_policy():
    settings = load_settings({"rate_limit": 1})
    server = build_server(Parrot(), settings, access_policy(settings, None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1/completions"
        try:
            async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
                first, second = [await http.post(url, json={"prompt": "x"}) for _ in range(2)]
        finally:
            server.should_exit = True
            await serving
    assert (first.json()["choices"][0]["text"], second.status_code) == ("spread(values)", 429)


def test_the_catalogue_keeps_its_names():
    entry = catalogue.find_entry("huggingfacetb/smollm2-135m")
    assert entry in catalogue.CATALOGUE
    assert (entry.name, entry.licence, entry.has_infill) == ("smollm2-135m", "Apache-2.0", False)
    names = [
        *(f"qwen2.5-coder-{size}b" for size in ("0.5", "1.5", "3", "7", "14")),
        *(
            f"codegen-{size}-{data}"
            for size in ("350M", "2B", "6B", "16B")
            for data in CODEGEN_DATA
        ),
        *(f"codegen2-{size}" for size in ("1B", "3_7B", "7B", "16B")),
        *("smollm2-360m", "gpt-j-6B", catalogue.DEFAULT_MODEL, catalogue.FALLBACK_MODEL),
    ]
    assert [name for name in names if catalogue.find_entry(name) is None] == []


@pytest.mark.parametrize(
    ("engine", "upstream"), [("triton", "127.0.0.1:{}"), ("openai", "http://127.0.0.1:{}")]
)
async def test_upstreams_are_opened_by_address(engine, upstream):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = upstream.format(unused.getsockname()[1])
        [(key, opened)] = open_upstreams(Settings(engine=engine, upstream=address)).items()
        assert key == address
        with pytest.raises(errors.EngineUnavailable):
            await opened.check_health()
        await opened.close()


async def test_a_checkpoint_is_converted_found_and_run(tiny_gguf, tmp_path):
    checkpoint = str(tiny_gguf.parents[1] / "checkpoint")
    assert convert_to_ft(checkpoint, tmp_path / "ft", "fp32", gpus=2) == tmp_path / "ft"
    assert convert_to_transformers(checkpoint, tmp_path / "hf", "fp32") == tmp_path / "hf"
    gguf = convert_to_gguf(checkpoint, tmp_path / "tiny", "q8_0", interleave=None, tokenizer=None)
    assert ModelStore(tmp_path / "cache").get(str(gguf.parent)) == LocalModel("tiny", gguf)

    engine, summary = open_engine(Settings(model=str(gguf.parent), threads=1, context=64))
    try:
        model = await engine.describe()
        job = Job(prompt_ids=tuple(model.tokenizer.encode("def area(")), max_new_tokens=3)
        read, *tokens, finish = [event async for event in engine.generate(job)]
    finally:
        await engine.close()
    assert summary.startswith("tiny")
    assert (model.context_length, model.prefill_speed > 0) == (64, True)
    assert (read, finish) == (PromptRead(0), Finish("length"))
    assert [token.data for token in tokens] == [model.tokenizer.pieces[t.id] for t in tokens]
    assert len(tokens) == 3
