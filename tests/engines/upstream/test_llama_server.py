"""The engine against a real llama-server. tests/contract/ runs on one too."""

import asyncio
import math
import random
import shutil
import subprocess
from contextlib import aclosing, suppress

import psutil
import pytest

from copilot_proxy.engines import remote
from copilot_proxy.engines.base import Finish, PromptRead, Token
from copilot_proxy.engines.tokenizers.checkpoint import load_tokenizer
from copilot_proxy.engines.upstream import llama_server
from copilot_proxy.errors import EngineUnavailable
from tests.engines.triton.jobs import answer, events_of, job
from tests.engines.upstream.process import LlamaServer

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def tokenizer(smollm2_gguf):
    return load_tokenizer(str(smollm2_gguf))


@pytest.fixture
def engine(connect, smollm2_llama, tokenizer):
    return connect(smollm2_llama.url, tokenizer=tokenizer)


def text_of(events):
    return b"".join(event.data for event in events if isinstance(event, Token)).decode()


async def test_the_server_is_described(engine):
    model = await engine.describe()
    assert (model.name, model.engine_name) == ("model-135M", "llama-server")
    assert (model.context_length, model.max_parallel_jobs) == (512, 3)
    assert model.abilities.background_work


async def test_a_job_for_no_tokens_warms_the_cache(engine, tokenizer):
    ids = tokenizer.encode("warmed = [1, 2, 3, 4,")
    assert await events_of(engine, job(ids, 0)) == [PromptRead(0), Finish("length")]
    assert (await events_of(engine, job(ids, 1)))[0] == PromptRead(len(ids) - 1)


async def test_an_owner_is_not_told_what_the_shared_cache_holds(engine, tokenizer):
    ids = tokenizer.encode("password = 'hunter")
    await events_of(engine, job(ids, 0, owner="ann"))
    assert await events_of(engine, job(ids, 0, owner="bo")) == [Finish("length")]


async def test_stops_are_not_swallowed_and_any_token_can_end_a_job(engine, tokenizer):
    ids = tokenizer.encode("n = [1, 2, 3, 4,")
    assert text_of(await events_of(engine, job(ids, 6, stops=("6",)))) == " 5, 6,"
    *events, finish = await events_of(engine, job(ids, 20, end_ids=tokenizer.encode("6")))
    assert (text_of(events), finish) == (" 5, ", Finish("stop"))


@pytest.mark.parametrize(
    ("before", "typed", "expected"),
    [
        ("import matplotlib.", "pyp", "pyplot as"),
        ("import numpy as", " zz", " zz"),  # which the model would never write
        ("def area(w, h):\n    return w * h\n", " ", " "),  # nor this, and most tokens agree
    ],
)
async def test_a_start_is_forced(engine, tokenizer, before, typed, expected):
    forced = job(tokenizer.encode(before), 2, forced_start=typed.encode())
    read, *tokens, finish = await events_of(engine, forced)
    assert (type(read), finish) == (PromptRead, Finish("length"))
    assert text_of(tokens).startswith(expected)
    assert len(text_of(tokens[:-2])) <= len(typed) < len(text_of(tokens[:-1]))


async def test_a_split_character_keeps_its_token_count(engine, tokenizer):
    fox = tokenizer.encode("🦊")
    _, *tokens, _ = await events_of(engine, job(tokenizer.encode('"🦊龘🦊龘🦊龘'), len(fox)))
    assert (text_of(tokens), len(tokens), tokens[-1].id) == ("🦊", 3, fox[-1])


async def test_scores_are_taken_before_bias(engine, tokenizer):
    [np_id], [pd_id] = tokenizer.encode(" np"), tokenizer.encode(" pd")
    options = {"logprobs": 2, "sampling": {"logit_bias": {pd_id: 100}}}
    _, token, _ = await events_of(engine, job(tokenizer.encode("import numpy as"), 1, **options))
    assert (token.id, next(iter(token.score.alternatives))) == (pd_id, np_id)
    assert len(token.score.alternatives) == 2
    assert -30 < token.score.logprob < math.log(0.01) < token.score.alternatives[np_id]


async def test_the_servers_own_seed_does_not_make_choices_alike(engine, tokenizer):
    hot = job(tokenizer.encode("# A"), 6, sampling={"temperature": 2})
    assert await answer(engine, hot) != await answer(engine, hot)


async def test_a_dropped_job_stops_and_its_editor_keeps_its_slot(
    engine, tokenizer, smollm2_llama, monkeypatch
):
    # On a busy machine, the server takes many steps to notice a closed connection.
    monkeypatch.setattr(llama_server, "_MAX_STEPS_AWAITED", 100)
    ids = tokenizer.encode("dropped = [1, 2, 3, 4,")
    for _ in range(3):
        async with aclosing(engine.generate(job(ids, 400, affinity="vim"))) as events:
            read = await anext(events)
    assert read == PromptRead(len(ids) - 1)
    await events_of(engine, job(ids, 0, affinity="vim"))
    assert not any(slot["is_processing"] for slot in smollm2_llama.slots())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"context_length": 513}, "larger than its own context of 512"),
        ({"model_name": "other"}, "no model named other. It has: model.gguf"),
    ],
)
async def test_a_wrong_setting_is_named(connect, smollm2_llama, options, cause):
    with pytest.raises(EngineUnavailable, match=cause):
        await connect(smollm2_llama.url, **options).describe()


async def test_a_restart_onto_another_model_is_refused_until_it_is_undone(
    connect, tiny_gguf, smollm2_gguf, monkeypatch
):
    monkeypatch.setattr(remote, "TRUST_SECONDS", 0)
    server = LlamaServer(tiny_gguf, "--alias", "same")
    engine = connect(server.url, tokenizer=load_tokenizer(str(tiny_gguf)))
    with pytest.raises(EngineUnavailable, match="is down"):
        await engine.describe()
    with server:
        expected = await answer(engine, job([70, 71]))
    server.model = smollm2_gguf
    with server, pytest.raises(EngineUnavailable, match="tokenizer is not the one"):
        await answer(engine, job([70, 71]))
    server.model = tiny_gguf
    with server:
        assert await answer(engine, job([70, 71])) == expected
        # A random model writes stray bytes, and can fill the context.
        hot = [job([70] * n, 60, sampling={"temperature": 2, "seed": n}) for n in (1, 2, 250, 256)]
        answers = await asyncio.gather(*(answer(engine, each) for each in hot))
    assert answers[-1] == ([], "length")
    assert all(ids for ids, _ in answers[:-1])


async def test_jobs_cancelled_at_any_moment_leave_no_socket(connect, tiny_gguf):
    chance = random.Random(0)

    async def cancelled():
        task = asyncio.create_task(answer(engine, job([70], 200, forced_start=b"de")))
        await asyncio.sleep(chance.random() ** 3 / 20)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    def num_sockets():
        return sum(c.raddr[1:] == (server.port,) for c in psutil.Process().net_connections())

    with LlamaServer(tiny_gguf) as server:
        engine = connect(server.url)
        await engine.describe()
        for _ in range(100):
            await cancelled()
        assert (await answer(engine, job([70], 1)))[0]
        assert num_sockets() <= 2  # kept alive for questions about the model


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_a_key_and_a_private_ca(connect, tiny_gguf, tmp_path):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, check=True, capture_output=True)
    ca_file = tmp_path / "ca.pem"
    tls = ("--ssl-cert-file", ca_file, "--ssl-key-file", tmp_path / "key.pem")
    with LlamaServer(tiny_gguf, "--api-key", "right", *tls) as server:
        for options, cause in [
            ({"key": "right"}, "not trusted.*--upstream-ca"),
            ({"ca_file": ca_file}, "needs a key. Set COPILOT_PROXY_UPSTREAM_KEY"),
            (
                {"ca_file": ca_file, "key": "wrong"},
                "refuses the key in COPILOT_PROXY_UPSTREAM_KEY$",
            ),
        ]:
            with pytest.raises(EngineUnavailable, match=cause):
                await connect(server.url, **options).describe()
        assert (await answer(connect(server.url, ca_file=ca_file, key="right"), job([70])))[0]
