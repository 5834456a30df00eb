"""The models that can be asked for by name."""

from dataclasses import dataclass

DEFAULT_MODEL = "qwen2.5-coder-0.5b"
FALLBACK_MODEL = "smollm2-360m"
Q8_0_BYTES_PER_WEIGHT = 34 / 32


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    repo_id: str
    gigabytes: float  # of the Q8_0 GGUF that is served
    licence: str
    has_infill: bool = False
    gguf_file: str | None = None  # None: the checkpoint is converted on first use


def _qwen(size: str, gigabytes: float, licence: str = "Apache-2.0") -> Entry:
    name = f"qwen2.5-coder-{size.lower()}"
    repo_id = f"ggml-org/Qwen2.5-Coder-{size}-Q8_0-GGUF"
    return Entry(name, repo_id, gigabytes, licence, has_infill=True, gguf_file=f"{name}-q8_0.gguf")


def _converted(name: str, repo_id: str, billions: float, licence: str) -> Entry:
    gigabytes = round(billions * Q8_0_BYTES_PER_WEIGHT, 2)
    return Entry(name, repo_id, gigabytes, licence, has_infill=name.startswith("codegen2"))


# Billions of weights.
_CODEGEN_SIZES = {"350M": 0.357, "2B": 2.779, "6B": 7.064, "16B": 16.032}
_CODEGEN2_SIZES = {"1B": 1.015, "3_7B": 3.641, "7B": 6.863, "16B": 16.032}

CATALOGUE = (
    _qwen("0.5B", 0.53),
    _qwen("1.5B", 1.65),
    _qwen("3B", 3.3, "Qwen Research"),
    _qwen("7B", 8.1),
    _qwen("14B", 15.7),
    Entry("smollm2-135m", "HuggingFaceTB/SmolLM2-135M", 0.14, "Apache-2.0"),
    Entry("smollm2-360m", "HuggingFaceTB/SmolLM2-360M", 0.39, "Apache-2.0"),
    *(
        _converted(name, f"Salesforce/{name}", billions, "BSD-3-Clause")
        for size, billions in _CODEGEN_SIZES.items()
        for name in (f"codegen-{size}-{data}" for data in ("mono", "multi", "nl"))
    ),
    *(
        _converted(f"codegen2-{size}", f"Salesforce/codegen2-{size}_P", billions, "Apache-2.0")
        for size, billions in _CODEGEN2_SIZES.items()
    ),
    _converted("gpt-j-6B", "EleutherAI/gpt-j-6b", 6.051, "Apache-2.0"),
)


def find_entry(name: str) -> Entry | None:
    """Find a model by our name for it or by its hub id, in any letter case."""
    for entry in CATALOGUE:
        if name.lower() in (entry.name.lower(), entry.repo_id.lower()):
            return entry
    return None


# What --family takes. prompt/families.py has the layout of each.
FAMILY_NAMES = (
    *("codegen2", "mellum", "starcoder2", "starcoder", "santacoder", "codegemma", "qwen"),
    *("deepseek", "codellama", "codestral", "plain"),
)
