from functools import cache

import pytest

from copilot_proxy.engines.tokenizers.checkpoint import load_tokenizer
from copilot_proxy.engines.triton.connection import TritonConnection
from copilot_proxy.engines.triton.engine import TritonEngine
from tests.engines.triton.fixtures import start_triton
from tests.engines.triton.repositories import StandIn, stock_config

_load_tokenizer_once = cache(load_tokenizer)

STAND_INS = {
    "old": stock_config("old"),
    "new": stock_config("new"),
    "streaming": stock_config("new", decoupled=True),
    "fauxpilot": stock_config("fauxpilot"),
    "nothing-optional": stock_config("old", optional=False),
    "two-instances": stock_config("new", instances=2),
}


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    """One Triton, and the stand-ins in it by name."""
    repository = tmp_path_factory.mktemp("stand-ins")
    models = {name: StandIn(repository / name, config) for name, config in STAND_INS.items()}
    with start_triton(repository) as triton:
        yield triton, models


@pytest.fixture
async def make_engine(no_trials):
    engines = []

    def make(address, stall_seconds=60, **options):
        engines.append(TritonEngine(TritonConnection(address, stall_seconds), **options))
        return engines[-1]

    yield make
    for engine in engines:
        await engine.close()


@pytest.fixture
def connect(stand_ins, make_engine, monkeypatch):
    """Gives an engine on the named stand-in, and that stand-in."""
    triton, models = stand_ins
    monkeypatch.setattr("copilot_proxy.engines.triton.engine.load_tokenizer", _load_tokenizer_once)

    def connect(name, **options):
        models[name].forget_calls()
        return make_engine(triton.address, model_name=name, **options), models[name]

    return connect
