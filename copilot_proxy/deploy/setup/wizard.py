"""Asks what to serve and where, prepares the model, and only then writes `.env`."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from converter.convert import convert_to_ft, convert_to_transformers
from converter.verify import verify
from copilot_proxy.catalogue import find_entry
from copilot_proxy.config.envfile import PREFIX, VERSION_KEY
from copilot_proxy.deploy.compose.deployment import plan_deployment
from copilot_proxy.deploy.compose.images import FASTERTRANSFORMER
from copilot_proxy.deploy.compose.repository import is_repository, read_repository
from copilot_proxy.deploy.config import Config
from copilot_proxy.deploy.doctor.gpu_checks import gpu_warnings
from copilot_proxy.deploy.engine.accelerator import find_gpu_backend
from copilot_proxy.deploy.gpus.inventory import Gpu, find_gpus
from copilot_proxy.deploy.gpus.placement import MOUNT_POINT, select_gpus
from copilot_proxy.deploy.setup.address import advice_on_address, ask_address, describe_address
from copilot_proxy.deploy.setup.menus import embedded_menu, triton_menu
from copilot_proxy.deploy.setup.questions import Questions
from copilot_proxy.deploy.setup.saving import write_env_file
from copilot_proxy.errors import SetupError
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings

STACKS = {
    "local": "the embedded engine on this machine, on any GPU or the CPU; no Docker",
    "gpu": "Triton and the proxy in Docker, on NVIDIA GPUs",
    "cpu": "the embedded engine in Docker, on the CPU",
    "vllm": "vLLM and the proxy in Docker, on NVIDIA GPUs",
}
VLLM_SUGGESTION = "Qwen/Qwen2.5-Coder-1.5B"
BACKENDS = {
    "ft": "FasterTransformer: CodeGen, GPT-J and GPT-NeoX, on GPUs up to Hopper",
    "transformers": "any Hugging Face model, on Turing and later GPUs",
}
# launch.sh works these out each time. They are saved for those who run Compose themselves.
_DERIVED_KEYS = (
    *("TRITON_IMAGE", "TRITON_SM", "TRITON_TOKENIZER", "EMBEDDED_MODEL", "VLLM_NUM_GPUS"),
    *("KEYS_DIR", "KEYS_FILE_IN_CONTAINER"),
)
_REPLACED_KEYS = {
    *(PREFIX + name for name in ("MODEL", "ENGINE", "UPSTREAM", "TOKENIZER")),
    *("MODEL", "MODEL_DIR", "NUM_GPUS", "GPUS", "API_EXTERNAL_PORT", "TRITON_HOST", "TRITON_PORT"),
    *("COMPOSE_PROFILES", "VLLM_MODEL", VERSION_KEY, *_DERIVED_KEYS),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Choices:
    """The answers that flags gave. A field that is None is asked for."""

    stack: str | None = None
    model: str | None = None
    backend: str | None = None
    gpus: int | None = None
    pipeline_stages: int | None = None
    dtype: str | None = None
    models_dir: Path | None = None
    host: str | None = None
    port: int | None = None


def set_up(directory: Path, choices: Choices, ask: Questions) -> None:
    old, gpus = _old_settings(directory), find_gpus()
    for gpu in gpus:
        print(f"GPU {gpu.index}: {gpu.name}")
    num_gpus = None if choices.stack == "vllm" else choices.gpus
    for_triton = choices.backend, num_gpus, choices.pipeline_stages, choices.dtype
    wants_triton = any(for_triton) or choices.models_dir
    stack = choices.stack or ("gpu" if wants_triton else None)
    stack = stack or ask.choice("Stack", STACKS, "gpu" if gpus else "local")
    if stack != "gpu" and wants_triton:
        raise SetupError(
            "--backend, --gpus, --pipeline-stages, --dtype and --models-dir are for --stack gpu."
        )

    values = {key: value for key, value in old.saved.items() if key not in _REPLACED_KEYS}
    values |= ask_address(old, stack, choices.host, choices.port, ask)
    if stack != "local":
        values["COMPOSE_PROFILES"] = stack
    if stack == "gpu":
        values |= _prepare_triton(directory, choices, ask, gpus)
    elif stack == "vllm":
        values |= _prepare_vllm(directory, choices, ask, gpus)
    else:
        values |= _prepare_embedded(directory, choices, ask, is_local=stack == "local")
    if stack != "local":
        deployment = plan_deployment(replace(old, saved=values), stack)
        values |= {k: v for k, v in deployment.variables.items() if k in _DERIVED_KEYS and v}
        if values.get("EMBEDDED_MODEL", "").startswith(MOUNT_POINT):
            values["MODEL_DIR"] = deployment.variables["MODEL_DIR"]
        for warning in gpu_warnings(deployment):
            print(f"Warning: {warning}")

    advice = advice_on_address(values)
    if backup := write_env_file(directory / ".env", values):
        print(f"The earlier settings are in {backup}.")
    print(f"Wrote {directory / '.env'}. Start the stack with ./launch.sh")
    print(advice)


def _old_settings(directory: Path) -> Config:
    if (file := directory / ".env").is_dir():
        raise SetupError(f"{file} is a folder. Rename it, so that settings can go there.")
    try:
        old = Config.load(directory)
        print(describe_address(old) if old.saved else "No settings yet.")
    except SetupError as error:
        print(f"Starting afresh: {error}")
        return Config(directory=directory, saved={}, flags={})
    return old


def _prepare_embedded(
    directory: Path, choices: Choices, ask: Questions, *, is_local: bool
) -> dict[str, str]:
    will_use_gpu = is_local and find_gpu_backend()[0] is not None
    settings = load_settings({"device": "auto" if will_use_gpu else "cpu"}, Path(os.devnull))
    menu = embedded_menu(settings)
    model = choices.model or ask.choice("Model", menu.notes, menu.suggested, or_other=True)
    if not find_entry(model) and (path := _on_disk(directory, model)):
        model = str(path)
    # Only a model that nobody named may be swapped for another when its download fails.
    is_named = choices.model is not None or model != menu.suggested
    if is_local:
        store = ModelStore(settings.cache_dir)
        print(f"The model is ready: {(store.get if is_named else store.get_default)(model).path}")
    return {PREFIX + "MODEL": model} if is_named else {}


def _prepare_vllm(
    directory: Path, choices: Choices, ask: Questions, gpus: list[Gpu]
) -> dict[str, str]:
    model = choices.model or ask.text("Model (a hub id or a folder)", VLLM_SUGGESTION)
    num_gpus = choices.gpus or ask.number("GPUs to split the model over", 1, len(gpus) or 64)
    return {
        "VLLM_MODEL": str(_on_disk(directory, model) or model),
        "GPUS": ",".join(_best_ids(gpus, num_gpus)),
    }


def _prepare_triton(
    directory: Path, choices: Choices, ask: Questions, gpus: list[Gpu]
) -> dict[str, str]:
    given = _on_disk(directory, choices.model or "")
    if given and is_repository(given):
        if choices.backend or choices.dtype or choices.pipeline_stages:
            raise SetupError(f"{given} is already converted. To change it, name its source.")
        out, num_gpus = given, choices.gpus or read_repository(given).num_ranks
    else:
        out, num_gpus = _convert(directory, choices, ask, gpus)
    print(f"Verified {verify(out).files} files in {out}.")
    return {"MODEL_DIR": str(out), "GPUS": ",".join(_best_ids(gpus, num_gpus))}


def _convert(
    directory: Path, choices: Choices, ask: Questions, gpus: list[Gpu]
) -> tuple[Path, int]:
    stages = choices.pipeline_stages or 1
    per_stage = choices.gpus or ask.number("GPUs to split the model over", 1, len(gpus) or 64)
    num_gpus = per_stage * stages
    if gpus and num_gpus > len(gpus):
        raise SetupError(f"That takes {num_gpus} GPUs, and this machine has {len(gpus)}.")
    chosen = select_gpus(_best_ids(gpus, num_gpus), gpus, by_bus=True) if gpus else []
    newest = max((gpu.capability or () for gpu in chosen), default=())
    suggested = "transformers" if newest > (FASTERTRANSFORMER.newest_gpu or ()) else "ft"
    backend = choices.backend or ask.choice("Backend", BACKENDS, suggested)
    if backend != "ft" and stages > 1:
        raise SetupError("--pipeline-stages is for --backend ft.")

    menu = triton_menu(backend, chosen, num_gpus)
    question = "Model (a number, a name, a hub id or a folder)"
    model = choices.model or ask.choice(question, menu.notes, menu.suggested, or_other=True)
    entry = find_entry(model)
    if entry and entry.gguf_file:
        raise SetupError(f"{entry.name} is a GGUF. Give Triton a checkpoint's hub id instead.")
    source = entry.repo_id if entry else str(_on_disk(directory, model) or model)
    name = entry.name if entry else re.sub(r"[^\w.-]+", "-", Path(source).name)
    root = directory / (choices.models_dir or Path("models")).expanduser()
    if backend == "ft":
        # Not FauxPilot's NAME-Ngpu: a directory of that name may be there, and is not ours.
        out = root / f"{name}-ft-{per_stage}x{stages}"
        convert_to_ft(source, out, choices.dtype, gpus=per_stage, pipeline_stages=stages)
    else:
        out = convert_to_transformers(source, root / f"{name}-transformers", choices.dtype)
    return out, num_gpus


def _best_ids(gpus: list[Gpu], count: int) -> list[str]:
    """Choose the GPUs with the most memory, so that a small display card is passed over."""
    largest = sorted(gpus, key=lambda gpu: -(gpu.total_bytes or 0))[:count]
    indexes = sorted(int(gpu.index) for gpu in largest) if len(largest) == count else range(count)
    return [str(index) for index in indexes]


def _on_disk(directory: Path, model: str) -> Path | None:
    path = directory / os.path.expanduser(model)  # noqa: PTH111 (Path's raises for an unknown user)
    return Path(os.path.normpath(path)) if model and os.path.lexists(path) else None
