"""Load the checkpoint that config.pbtxt's parameters name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def load_model(parameters: Mapping[str, str], folder: Path) -> torch.nn.Module:
    """Relative paths among the parameters start at `folder`."""
    if not parameters.get("checkpoint"):
        raise ValueError("config.pbtxt has no 'checkpoint' parameter")
    on_gpu = _uses_gpu(_choice(parameters, "device", "cpu", "cuda"))
    dtype = _choice(parameters, "dtype", *_DTYPES, "int8")
    options: dict[str, Any] = {"dtype": _DTYPES.get(dtype) or _native_dtype(on_gpu)}
    if dtype == "int8":
        options["quantization_config"] = transformers.BitsAndBytesConfig(load_in_8bit=True)  # type: ignore[no-untyped-call]
    if on_gpu:
        options["device_map"] = "auto"

    model: torch.nn.Module = transformers.AutoModelForCausalLM.from_pretrained(
        _locate(parameters["checkpoint"], folder), trust_remote_code=False, **options
    )
    if adapter := parameters.get("adapter"):
        import peft

        adapted = peft.PeftModel.from_pretrained(model, _locate(adapter, folder))
        if adapted.active_peft_config.is_prompt_learning:
            raise ValueError("adapters that add virtual tokens are not supported; LoRA is")
        # Merging into 8-bit weights would round most of the adapter away.
        model = adapted.get_base_model() if dtype == "int8" else adapted.merge_and_unload()
    # transformers leaves weights mapped, and they would change with their file.
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.is_cpu:
            tensor.data = tensor.data.clone()
    return model.eval()


def _choice(parameters: Mapping[str, str], key: str, *choices: str) -> str:
    value = parameters.get(key, "auto").strip().lower()
    if value not in ("auto", *choices):
        raise ValueError(f"'{key}' is '{value}', but must be one of auto, {', '.join(choices)}")
    return value


def _uses_gpu(device: str) -> bool:
    if device == "cuda" and not torch.cuda.is_available():
        raise ValueError("'device' is 'cuda', but PyTorch finds no GPU")
    return device != "cpu" and torch.cuda.is_available()


def _native_dtype(on_gpu: bool) -> torch.dtype:
    if not on_gpu:
        return torch.float32
    # Models trained in bf16 can overflow fp16, which is all that older GPUs have.
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bf16 else torch.float16


def _locate(source: str, folder: Path) -> str:
    """A path where one exists, and otherwise a hub id."""
    return str(folder / source) if (folder / source).exists() else source
