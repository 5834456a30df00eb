"""Finding the model, and following Triton through its ups and downs."""

import asyncio
import signal
import socket

import pytest
from tritonclient.grpc.aio import InferenceServerClient

from copilot_proxy.engines import remote
from copilot_proxy.engines.tokenizers.checkpoint import load_tokenizer
from copilot_proxy.engines.triton import connection
from copilot_proxy.engines.triton.connection import TritonConnection
from copilot_proxy.errors import EngineUnavailable, SetupError
from tests.engines.triton.fixtures import smollm2_folder, start_triton
from tests.engines.triton.jobs import answer, job, until
from tests.engines.triton.repositories import StandIn, stock_config

pytestmark = pytest.mark.anyio


async def health_becomes(engine, wanted):
    for _ in range(3000):
        try:
            await engine.check_health()
            health = "ready"
        except EngineUnavailable as error:
            health = str(error)
        if health.endswith(wanted):
            return
        await asyncio.sleep(0.02)
    pytest.fail(health)


@pytest.mark.parametrize("address", ["", ":8001", "a b:1", "host:0", "host:99999", "https://a:1"])
def test_a_bad_address_is_refused_at_start(address):
    with pytest.raises(SetupError, match="HOST:PORT"):
        TritonConnection(address)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("triton", "triton:8001"), ("grpc://10.0.0.1:9/", "10.0.0.1:9"), ("[::1]:80", "[::1]:80")],
)
def test_an_address_is_read_as_people_type_it(typed, meant):
    assert TritonConnection(typed).address == meant


async def test_a_fauxpilot_directory_needs_no_settings(tmp_path, make_engine):
    StandIn(tmp_path / "models/fastertransformer", stock_config("old"))
    with start_triton(tmp_path / "models") as triton:
        model = await make_engine(triton.address).describe()
    assert (model.name, model.context_length) == ("codegen-350M-multi", 2048)
    assert model.tokenizer.encode("\n    return x") == [198, 50284, 7783, 2124]
    assert len(model.tokenizer.pieces) == 51200


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "--model to pick one. It has: fauxpilot, new,"),
        ({"model_name": "codegen"}, "no model named codegen. It has: fauxpilot, new,"),
        ({"model_name": "old", "context_length": 4096}, "max_seq_len of 2048"),
    ],
)
async def test_a_wrong_setting_is_named(stand_ins, make_engine, options, cause):
    with pytest.raises(EngineUnavailable, match=cause):
        await make_engine(stand_ins[0].address, **options).describe()


async def test_another_models_tokenizer_is_refused(connect):
    engine, _ = connect("old", tokenizer=load_tokenizer(smollm2_folder()))
    with pytest.raises(EngineUnavailable, match="end_id, 50256, is not a control token"):
        await engine.describe()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (stock_config("new", tokenizer=None), "names no tokenizer.*--tokenizer"),
        (stock_config("new", tokenizer="/no/such/folder"), "/no/such/folder.*--tokenizer"),
        (stock_config("new", vocab_size=50000), "50000 tokens, but the tokenizer has 50295"),
    ],
    ids=["none", "missing", "too large"],
)
async def test_no_tokenizer_is_guessed(tmp_path, make_engine, config, cause):
    StandIn(tmp_path / "models/model", config)
    with start_triton(tmp_path / "models") as triton, pytest.raises(EngineUnavailable, match=cause):
        await make_engine(triton.address).describe()


async def test_proxy_variables_do_not_divert_grpc(connect, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as stub:
        for name in "grpc_proxy", "https_proxy", "http_proxy", "HTTP_PROXY":
            monkeypatch.setenv(name, f"http://127.0.0.1:{stub.getsockname()[1]}")
        for name in "no_proxy", "no_grpc_proxy":
            monkeypatch.delenv(name, raising=False)
        engine, _ = connect("old")
        assert await answer(engine, job([10], 1)) == ([11], "length")
        stub.setblocking(False)
        with pytest.raises(BlockingIOError):
            stub.accept()


async def test_each_state_of_the_model_is_told_apart(tmp_path, make_engine):
    model = StandIn(tmp_path / "models/model", stock_config("old"))
    with start_triton(tmp_path / "models", "--model-control-mode=explicit") as triton:
        engine = make_engine(triton.address)
        await health_becomes(engine, "it was never loaded")
        options = [("grpc.enable_http_proxy", 0)]
        async with InferenceServerClient(triton.address, channel_args=options) as control:
            with model.held("slow-load"):
                loading = asyncio.create_task(control.load_model("model"))
                await health_becomes(engine, "is still loading the model model")
            await loading
            await health_becomes(engine, "ready")
            await control.unload_model("model")
        with pytest.raises(EngineUnavailable, match="has not loaded"):
            await answer(engine, job([10]))


async def test_a_frozen_triton_is_unavailable(stand_ins, connect, monkeypatch):
    engine, _ = connect("old")
    await engine.check_health()
    monkeypatch.setattr(connection, "CONTROL_SECONDS", 0.1)
    stand_ins[0].signal(signal.SIGSTOP)
    try:
        await health_becomes(engine, "is not answering")
    finally:
        stand_ins[0].signal(signal.SIGCONT)
    await health_becomes(engine, "ready")


async def test_jobs_fail_when_triton_dies_and_work_once_it_is_back(tmp_path, make_engine):
    model = StandIn(tmp_path / "models/model", stock_config("old"))
    with start_triton(tmp_path / "models") as triton:
        engine = make_engine(triton.address)
        with model.held():
            running = asyncio.create_task(answer(engine, job([10])))
            await until(model.calls)
            waiting = asyncio.create_task(answer(engine, job([20])))
            triton.kill()
        with pytest.raises(EngineUnavailable, match="stopped or restarted"):
            await running
        with pytest.raises(EngineUnavailable):
            await waiting
        with pytest.raises(EngineUnavailable, match="is down"):
            await engine.describe()
        triton.start()
        await health_becomes(engine, "ready")
        assert await answer(engine, job([10], 1)) == ([11], "length")


async def test_a_model_swapped_between_requests_is_noticed(tmp_path, make_engine, monkeypatch):
    monkeypatch.setattr(remote, "TRUST_SECONDS", 0)
    StandIn(tmp_path / "models/model", stock_config("old"))
    with start_triton(tmp_path / "models") as triton:
        engine = make_engine(triton.address)
        before = await engine.describe()
        assert await engine.describe() is before
        triton.kill()
        StandIn(tmp_path / "models/model", stock_config("new", max_seq_len=512))
        triton.start()
        await health_becomes(engine, "ready")
        after = await engine.describe()
    assert (after.context_length, after.abilities.max_top_k) == (512, 1024)
