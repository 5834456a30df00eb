"""Opens the engine that the settings name."""

from typing import Any

from copilot_proxy.engines.base import Engine
from copilot_proxy.engines.replicas.engine import Replicas
from copilot_proxy.errors import SetupError
from copilot_proxy.prompt.families import choose_family
from copilot_proxy.settings import Settings


def open_engine(settings: Settings) -> tuple[Engine, str]:
    """The engine, and a few words on what it serves."""
    return _OPENERS[settings.engine](settings)


def _open_embedded(settings: Settings) -> tuple[Engine, str]:
    from copilot_proxy.engines.embedded.engine import EmbeddedEngine
    from copilot_proxy.model_store import ModelStore

    store = ModelStore(settings.cache_dir)
    model = store.get_default() if settings.model is None else store.get(settings.model)
    engine = EmbeddedEngine(
        model.path,
        name=model.name,
        context_length=settings.context,
        num_slots=settings.slots,
        num_threads=settings.threads,
        device=settings.device,
        swaps="parking" in settings.optimizations,
    )
    choose_family(engine.model, settings.family)  # a wrong one is refused now, not at each request
    return engine, f"{model.name} with {engine.size}"


def _open_triton(settings: Settings) -> tuple[Engine, str]:
    engine, addresses = _pooled(open_upstreams(settings))
    return engine, f"{settings.model or 'the model'} on Triton at {addresses}"


def _open_openai(settings: Settings) -> tuple[Engine, str]:
    engine, addresses = _pooled(open_upstreams(settings))
    return engine, f"{settings.model or 'the model'} at {addresses}"


def open_upstreams(settings: Settings) -> dict[str, Engine]:
    """An engine for each upstream, by its address. None of them is contacted yet."""
    from copilot_proxy.engines.tokenizers.checkpoint import load_tokenizer

    if not settings.upstreams:
        what = "HOST:PORT, or TRITON_HOST" if settings.engine == "triton" else "URL"
        raise SetupError(f"--engine {settings.engine} needs --upstream {what}.")
    shared: dict[str, Any] = {
        "model_name": settings.model,
        "tokenizer": load_tokenizer(settings.tokenizer) if settings.tokenizer else None,
        "context_length": settings.context,
    }
    if settings.engine == "triton":
        from copilot_proxy.engines.triton.engine import TritonEngine

        tritons = (TritonEngine(address, **shared) for address in settings.upstreams)
        return {engine.address: engine for engine in tritons}
    from copilot_proxy.engines.upstream.engine import UpstreamEngine

    key = settings.upstream_key.get_secret_value() if settings.upstream_key else None
    shared |= {"key": key, "ca_file": settings.upstream_ca}
    servers = (UpstreamEngine(url, **shared) for url in settings.upstreams)
    return {engine.address: engine for engine in servers}


def _pooled(engines: dict[str, Engine]) -> tuple[Engine, str]:
    first, *others = engines.values()
    return Replicas(engines) if others else first, ", ".join(engines)


# Each imports its engine when called: a proxy for another server is installed without llama.cpp.
_OPENERS = {"embedded": _open_embedded, "triton": _open_triton, "openai": _open_openai}
