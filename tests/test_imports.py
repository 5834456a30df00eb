"""What a running server has loaded, with torch installed beside it."""

import re

from tests.engines.upstream.stand_in import StandIn
from tests.servers import running_server

LIST_IMPORTS = {"PYTHONVERBOSE": 1}


def packages_of(server):
    return set(re.findall(r"^import '(\w+)", server.log, re.MULTILINE))


def test_the_embedded_engine_needs_neither_transformers_nor_torch(tiny_gguf):
    with running_server("--model", tiny_gguf, env=LIST_IMPORTS) as server:
        server.complete(prompt="def", max_tokens=1)
        packages = packages_of(server)
    assert "llama_cpp" in packages
    assert not packages & {"transformers", "torch", "aiohttp", "grpc"}


def test_a_checkpoints_tokenizer_needs_transformers_but_not_torch():
    with StandIn("vllm").serving() as upstream:
        flags = "--engine", "openai", "--upstream", upstream.url, "--tokenizer", "codegen"
        with running_server(*flags, env=LIST_IMPORTS) as server:
            packages, log = packages_of(server), server.log
    assert "transformers" in packages
    assert not packages & {"torch", "llama_cpp"}
    assert "PyTorch was not found" not in log
