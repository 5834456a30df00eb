import pytest

from copilot_proxy.engines import remote
from copilot_proxy.engines.replicas import roster
from copilot_proxy.engines.replicas.engine import Replicas
from tests.engines.counting import Counting


@pytest.fixture
async def three(monkeypatch):
    monkeypatch.setattr(roster, "PROBE_SECONDS", 0.01)
    monkeypatch.setattr(remote, "TRUST_SECONDS", 0)
    engines = [Counting(f"node{number}") for number in range(3)]
    pool = Replicas({engine.address: engine for engine in engines})
    yield pool, engines
    await pool.close()
