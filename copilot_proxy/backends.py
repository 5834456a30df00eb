"""Opens the engine that the settings name.

Each is imported when it is opened: a proxy for another server is installed without llama.cpp.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from copilot_proxy.catalogue import DEFAULT_MODEL
from copilot_proxy.engines.base import Engine
from copilot_proxy.engines.remote import RemoteEngine
from copilot_proxy.engines.replicas.engine import Replicas
from copilot_proxy.errors import SetupError
from copilot_proxy.prompt.families import choose_family
from copilot_proxy.settings import Settings

Report = Callable[..., None]  # takes fields of the server's record, as they become known


def open_engine(
    settings: Settings, *, default: str = DEFAULT_MODEL, report: Report = lambda **_: None
) -> tuple[Engine, str]:
    """The engine, and a few words on what it serves. `default` is for when no model is named."""
    if settings.engine == "embedded":
        return _open_embedded(settings, default, report)
    engines = open_upstreams(settings)
    first, *others = engines.values()
    addresses = ", ".join(engines)
    report(model=settings.model, device=f"{settings.engine} at {addresses}")
    place = f"on Triton at {addresses}" if settings.engine == "triton" else f"at {addresses}"
    return Replicas(engines) if others else first, f"{settings.model or 'the model'} {place}"


def _open_embedded(settings: Settings, default: str, report: Report) -> tuple[Engine, str]:
    from copilot_proxy.model_store import ModelStore

    try:
        from copilot_proxy.engines.embedded.engine import EmbeddedEngine
        from copilot_proxy.engines.embedded.unloading import UnloadingEngine
    except (ImportError, OSError, RuntimeError) as error:
        raise SetupError(
            f"llama.cpp does not load: {error}. `copilot-proxy build-engine` builds it."
        ) from None
    store = ModelStore(settings.cache_dir)
    model = store.get_default(default) if settings.model is None else store.get(settings.model)
    report(model=model.name, model_file=model.path)
    load = partial(
        EmbeddedEngine,
        model.path,
        name=model.name,
        context_length=settings.context,
        num_slots=settings.slots,
        num_threads=settings.threads,
        device=settings.device,
        swaps="parking" in settings.optimizations,
    )
    engine: EmbeddedEngine | UnloadingEngine
    if settings.unload_after:
        engine = UnloadingEngine(
            model.path,
            load,
            idle_seconds=60 * settings.unload_after,
            on_change=lambda is_loaded: report(state="ready" if is_loaded else "unloaded"),
        )
    else:
        engine = load()
    choose_family(engine.model, settings.family)  # a wrong one is refused now, not at each request
    report(device="gpu" if engine.size.use_gpu else "cpu")
    return engine, f"{model.name} with {engine.size}"


def open_upstreams(settings: Settings) -> dict[str, RemoteEngine[Any]]:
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
