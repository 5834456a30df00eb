"""Real model directories, small enough to make for each test."""

import shutil
from functools import cache

import pytest

from converter.convert import convert_to_ft
from tests.converter.checkpoints import build_checkpoint


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return _built(tmp_path_factory.getbasetemp() / "stack" / "tiny")


@cache
def _built(folder):
    return build_checkpoint(folder).folder


def fauxpilot_directory(checkpoint, root, gpus=2):
    """The old backend's files, with no manifest and no tokenizer."""
    out = root / f"codegen-350M-multi-{gpus}gpu"
    convert_to_ft(str(checkpoint), out, gpus=gpus, backend_version="old")
    (out / "manifest.json").unlink()
    shutil.rmtree(out / "fastertransformer" / "tokenizer")
    return out


def fauxpilot_settings(directory, port, gpus=2):
    """As its setup.sh wrote them, with no quotes."""
    return (
        f"NUM_GPUS={gpus}\nGPUS={','.join(map(str, range(gpus)))}\nAPI_EXTERNAL_PORT={port}\n"
        "TRITON_HOST=triton\nTRITON_PORT=8111\nMODEL=codegen-350M-multi\n"
        f"MODEL_DIR={directory}\nHF_CACHE_DIR={directory.parent}/.hf_cache\n"
    )
