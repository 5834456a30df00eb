import pytest

from copilot_proxy.engines.upstream.engine import UpstreamEngine


@pytest.fixture
async def connect(no_trials):
    engines = []

    def make(url, **options):
        engines.append(UpstreamEngine(url, **options))
        return engines[-1]

    yield make
    for engine in engines:
        await engine.close()
