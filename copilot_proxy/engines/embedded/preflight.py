"""Tries a model file in a child process.

llama.cpp checks much of a file with assertions, and an assertion ends the process. What survives
this is safe to load in the server.
"""

import os
import subprocess
import sys
from pathlib import Path

from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.engines.base import Sampling
from copilot_proxy.engines.embedded.llama import LlamaContext, LlamaModel, Span
from copilot_proxy.engines.embedded.sampling import Sampler
from copilot_proxy.errors import ProxyError, SetupError

# A vocabulary that lacks a byte's token fails only on meeting it. This holds every byte of UTF-8.
_EVERY_BYTE = "".join(map(chr, (*range(0x801), *range(0x1000, 0x110000, 0x1000))))


def check_model_file(path: Path) -> None:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    if magic != b"GGUF":
        raise SetupError(f"{path} is not a GGUF file.")
    child = subprocess.run(
        # Run from our own folder: -m would otherwise import from wherever the user stands.
        [sys.executable, "-m", __name__, path.absolute()],
        cwd=CHECKOUT,
        env=os.environ | {"GGML_NO_BACKTRACE": "1"},
        capture_output=True,
        check=False,
    )
    if child.returncode:
        lines = child.stderr.decode(errors="replace").strip().splitlines()
        cause = lines[-1].strip() if lines else f"llama.cpp crashed (status {child.returncode})"
        raise SetupError(f"{path} is damaged or unsupported: {cause}")


def _try_model(path: Path) -> None:
    model = LlamaModel(path, use_gpu=False, is_mapped=True)
    if model.trained_context < 2:
        raise SetupError(f"its context length is {model.trained_context}")
    token_ids = model.tokenize(_EVERY_BYTE)[:2]
    context = LlamaContext(model, context_length=256, num_slots=1, batch_size=2, num_threads=1)
    [[logits]] = context.decode([Span(0, 0, token_ids, num_logits=1)])
    Sampler(Sampling()).pick(logits)


if __name__ == "__main__":
    try:
        _try_model(Path(sys.argv[1]))
    except ProxyError as error:
        sys.exit(str(error))
