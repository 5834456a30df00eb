"""Opens the engine that the settings name.

Each is imported when it is opened: a proxy for another server is installed without llama.cpp.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from converter.errors import TRITONCLIENT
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
    """Return the engine and a summary of it. `default` is the model to use if none is named."""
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

    _build_llama_cpp_if_missing(settings.device)
    try:
        from copilot_proxy.engines.embedded.engine import EmbeddedEngine
        from copilot_proxy.engines.embedded.kernels.library import attach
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
    summary = f"{model.name} with {engine.size}"
    if engine.size.use_gpu:
        return engine, summary
    report(kernels=str(attach()))
    return engine, f"{summary} and {attach()}"


def _build_llama_cpp_if_missing(device: str) -> None:
    """Runs `build-engine` at the first start after an install with pip, pipx or uv."""
    may_compile = os.name == "nt" or os.environ.get("CXX") or shutil.which("c++")
    if importlib.util.find_spec("llama_cpp") is None and may_compile:
        command = [sys.executable, "-Im", "copilot_proxy", "build-engine", "--device", device]
        if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2, check=False).returncode:
            raise SetupError("llama.cpp could not be built. `copilot-proxy build-engine` says why.")
        importlib.invalidate_caches()


def open_upstreams(settings: Settings) -> dict[str, RemoteEngine[Any]]:
    """Make an engine for each upstream, keyed by its address. None of them is contacted yet."""
    from copilot_proxy.engines.tokenizers.checkpoint import load_tokenizer

    if not settings.upstreams:
        what = "HOST:PORT, or TRITON_HOST" if settings.engine == "triton" else "URL"
        raise SetupError(f"--engine {settings.engine} needs --upstream {what}.")
    tokenizer = load_tokenizer(settings.tokenizer) if settings.tokenizer else None
    model = settings.model, tokenizer, settings.context
    engines: list[RemoteEngine[Any]]
    if settings.engine == "triton":
        try:
            from copilot_proxy.engines.triton.connection import TritonConnection
            from copilot_proxy.engines.triton.engine import TritonEngine
        except ModuleNotFoundError:
            raise SetupError(f"--engine triton needs {TRITONCLIENT}.") from None
        engines = [
            TritonEngine(TritonConnection(address), *model) for address in settings.upstreams
        ]
    else:
        from copilot_proxy.engines.upstream.connection import UpstreamConnection
        from copilot_proxy.engines.upstream.engine import UpstreamEngine

        key = settings.upstream_key.get_secret_value() if settings.upstream_key else None
        connections = (UpstreamConnection(u, key, settings.upstream_ca) for u in settings.upstreams)
        engines = [UpstreamEngine(connection, *model) for connection in connections]
    return {engine.address: engine for engine in engines}
