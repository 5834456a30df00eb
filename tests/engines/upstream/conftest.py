import pytest

from copilot_proxy.engines.upstream.connection import UpstreamConnection
from copilot_proxy.engines.upstream.engine import UpstreamEngine


@pytest.fixture
async def connect(no_trials):
    engines = []

    def make(url, key=None, ca_file=None, stall_seconds=60, **options):
        connection = UpstreamConnection(url, key, ca_file, stall_seconds)
        engines.append(UpstreamEngine(connection, **options))
        return engines[-1]

    yield make
    for engine in engines:
        await engine.close()
