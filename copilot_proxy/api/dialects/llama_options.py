"""Sampling options as llama.cpp's server and Ollama spell them."""

from pydantic import field_validator, model_validator

from copilot_proxy.api.dialects.openai import SamplingFields
from copilot_proxy.errors import InvalidRequest

UNLIMITED = 2**31  # tokens; the context is the real limit

# Options of llama.cpp's that we lack, each with the value at which it does nothing.
_LACKING: dict[str, object] = {
    **dict.fromkeys(["min_p", "dynatemp_range", "dry_multiplier", "xtc_probability"], 0),
    **dict.fromkeys(["mirostat", "n_probs"], 0),
    **dict.fromkeys(["typical_p", "tfs_z", "repeat_penalty", "n_cmpl"], 1),
    "top_n_sigma": -1,
    "ignore_eos": False,
    "grammar": "",
    "json_schema": None,
    "lora": [],
}


class LlamaSamplingFields(SamplingFields):
    @model_validator(mode="before")
    @classmethod
    def _refuse_lacking(cls, fields: object) -> object:
        for name, neutral in _LACKING.items():
            if isinstance(fields, dict) and fields.get(name) not in (None, neutral):
                raise InvalidRequest(f"{name}: this server lacks it. Leave it out.", param=name)
        return fields

    @field_validator("seed")
    @classmethod
    def _read_random_seed(cls, seed: int) -> int | None:
        return None if seed in (-1, 2**32 - 1) else seed


def token_limit(count: int) -> int:
    """llama.cpp's server and Ollama spell "no limit" as a negative number."""
    return UNLIMITED if count < 0 else count
