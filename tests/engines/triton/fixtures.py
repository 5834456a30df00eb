"""Fixtures that start a real Triton. Each lasts for the whole test run."""

import functools
import os

import pytest
from huggingface_hub import snapshot_download

from tests.engines.triton.process import IS_SUPPORTED, Triton
from tests.engines.triton.repositories import StandIn, stock_config, write_python_model
from tests.quick import too_slow_for_quick
from tests.servers import running_server

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M"


def start_triton(repository, *flags):
    too_slow_for_quick("Triton")
    if not IS_SUPPORTED:
        pytest.skip("Triton's wheel is built for Linux on x86-64")
    return Triton(repository, *flags)


@functools.cache
def smollm2_folder():
    too_slow_for_quick("models")
    return snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors"])


@pytest.fixture(scope="session")
def smollm2_triton(tmp_path_factory):
    """SmolLM2-135M in fp32 on our Python-backend model, with a context of 2,048."""
    repository = tmp_path_factory.mktemp("smollm2")
    write_python_model(
        repository / "smollm2",
        checkpoint=smollm2_folder(),
        tokenizer=smollm2_folder(),
        device=os.environ.get("TEST_TRITON_DEVICE", "cpu"),
        max_seq_len=2048,
        vocab_size=49152,
    )
    with start_triton(repository) as triton:
        yield triton


@pytest.fixture(scope="session")
def triton_server(smollm2_triton):
    """The proxy in front of it."""
    with running_server("--engine", "triton", "--upstream", smollm2_triton.address) as server:
        yield server


@pytest.fixture(scope="session")
def fastertransformer_server(tmp_path_factory):
    """The proxy in front of the same model, answering as the streaming FasterTransformer does."""
    repository = tmp_path_factory.mktemp("fastertransformer")
    config = stock_config("new", decoupled=True, tokenizer=smollm2_folder(), vocab_size=49152)
    StandIn(repository / "fastertransformer", config, network="checkpoint")
    with (
        start_triton(repository) as triton,
        running_server("--engine", "triton", "--upstream", triton.address) as server,
    ):
        yield server
