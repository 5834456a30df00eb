"""Sampling options as llama.cpp's server and Ollama spell them."""

from pydantic import field_validator

from copilot_proxy.api.dialects.openai import SamplingFields


class LlamaSamplingFields(SamplingFields):
    @field_validator("seed")
    @classmethod
    def _read_random_seed(cls, seed: int) -> int | None:
        return None if seed in (-1, 2**32 - 1) else seed
