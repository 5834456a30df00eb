"""Works out the variables of the Compose profile that runs vLLM."""

import re
import shlex
from pathlib import Path

from converter.files import read_json_object
from converter.hub_client import is_repo_id
from copilot_proxy.catalogue import find_entry
from copilot_proxy.config.envfile import PREFIX
from copilot_proxy.deploy.compose.mounts import hub_cache_mount, in_container
from copilot_proxy.deploy.config import Config
from copilot_proxy.deploy.gpus.inventory import find_gpus
from copilot_proxy.deploy.gpus.placement import MOUNT_POINT, named_gpus, select_gpus
from copilot_proxy.errors import SetupError

_MODEL_KEYS = ("VLLM_MODEL", PREFIX + "MODEL")
# CodeGen2.5 is a Llama, which vLLM loads.
_CODEGEN_ON_THE_HUB = re.compile(r"salesforce/codegen2?-", re.IGNORECASE)


def vllm_variables(config: Config) -> dict[str, str]:
    ids = named_gpus(config) or ["0"]
    if present := find_gpus():
        select_gpus(ids, present, by_bus=True)
    variables = _model_variables(config) | hub_cache_mount(config)
    folder = variables.get("MODEL_DIR")
    flags = ["--served-model-name", Path(folder).name] if folder else []
    if context := config.get(PREFIX + "CONTEXT"):
        flags += ["--max-model-len", context.strip()]
    try:
        flags += shlex.split(config.get("VLLM_FLAGS") or "")
    except ValueError as error:
        raise SetupError(f"VLLM_FLAGS cannot be read: {error}.") from None
    return variables | {
        "GPUS": ",".join(ids),
        "VLLM_NUM_GPUS": str(len(ids)),
        "VLLM_FLAGS": shlex.join(flags),
        "VLLM_TAG": config.get("VLLM_TAG") or "",
    }


def _model_variables(config: Config) -> dict[str, str]:
    model = config.get(*_MODEL_KEYS)
    if model is None:
        raise SetupError("The vllm stack needs --model or VLLM_MODEL: a hub id or a folder.")
    entry = find_entry(model)
    folder = config.path(next(key for key in _MODEL_KEYS if config.get(key) == model))
    if _is_codegen(entry.repo_id if entry else model, folder):
        raise SetupError(
            f"vLLM cannot load CodeGen models. Triton can: ./setup.sh --stack gpu --model {model}"
        )
    if entry:
        if entry.gguf_file:
            raise SetupError(f"{entry.name} is a GGUF. Give vLLM a checkpoint's hub id instead.")
        return {"VLLM_MODEL": entry.repo_id}
    if folder and folder.exists():
        if not (folder / "tokenizer.json").is_file():
            raise SetupError(f"{folder} is not a checkpoint's folder with a tokenizer.json.")
        in_container(folder / "tokenizer.json", folder)
        return {"MODEL_DIR": str(folder), "VLLM_MODEL": MOUNT_POINT}
    if not is_repo_id(model):
        raise SetupError(
            f"{model} is not a folder, a hub id or a name from `copilot-proxy models`."
        )
    return {"VLLM_MODEL": model}


def _is_codegen(name: str, folder: Path | None) -> bool:
    if folder and (folder / "config.json").is_file():
        return read_json_object(folder / "config.json").get("model_type") == "codegen"
    return _CODEGEN_ON_THE_HUB.match(name) is not None
