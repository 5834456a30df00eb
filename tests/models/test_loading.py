"""Precisions and adapters, loaded by the real Triton: only its environment has their packages."""

import shutil
import subprocess

import pytest
import torch

from converter.convert import convert_to_transformers
from copilot_proxy.engines.triton.connection import TritonConnection
from copilot_proxy.engines.triton.engine import TritonEngine
from models.python_backend.loading import load_model
from tests.converter.checkpoints import build_checkpoint
from tests.engines.triton.fixtures import start_triton
from tests.engines.triton.jobs import events_of, job
from tests.engines.triton.process import ROOT

PROMPT_IDS = list(range(40, 80))
MAKE_ADAPTER = """
import peft, torch, transformers
torch.manual_seed(0)
model = transformers.AutoModelForCausalLM.from_pretrained("checkpoint")
lora = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
model = peft.get_peft_model(model, lora)
model.save_pretrained("adapter")
model.merge_and_unload().save_pretrained("merged")
"""


def logprobs(model):
    with torch.inference_mode():
        rows = model(torch.tensor([PROMPT_IDS[:-1]])).logits[0].float().log_softmax(-1)
    return rows[range(len(rows)), PROMPT_IDS[1:]].numpy()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loading")
    build_checkpoint(folder / "checkpoint", "llama")
    return folder


@pytest.mark.parametrize(
    ("dtype", "expected"), [("auto", "float32"), ("BF16", "bfloat16"), ("fp16", "float16")]
)
def test_the_dtype_is_honoured(folder, dtype, expected):
    model = load_model({"checkpoint": "checkpoint", "dtype": dtype, "device": "cpu"}, folder)
    assert str(model.dtype) == f"torch.{expected}"


def test_the_weights_outlive_their_file(folder, tmp_path):
    weights = shutil.copytree(folder / "checkpoint", tmp_path / "copy") / "model.safetensors"
    model = load_model({"checkpoint": "copy", "device": "cpu"}, tmp_path)
    expected = logprobs(model)
    with weights.open("r+b") as file:
        file.write(bytes(weights.stat().st_size))
    assert logprobs(model) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"checkpoint": ""}, "no 'checkpoint'"),
        ({"dtype": "half"}, "one of auto, fp32, fp16, bf16, int8"),
        ({"device": "tpu"}, "one of auto, cpu, cuda"),
    ],
)
def test_a_bad_parameter_is_named(folder, parameters, cause):
    with pytest.raises(ValueError, match=cause):
        load_model({"checkpoint": "checkpoint"} | parameters, folder)


@pytest.fixture
def triton(folder):
    """Not yet started. It has the converter's output for the adapted model in two precisions."""
    triton = start_triton(folder / "models")
    subprocess.run([ROOT / ".venv-triton/bin/python", "-c", MAKE_ADAPTER], cwd=folder, check=True)
    for dtype in "fp32", "int8":
        source, adapter = str(folder / "checkpoint"), str(folder / "adapter")
        convert_to_transformers(source, folder / dtype, dtype, adapter=adapter)
        shutil.copytree(folder / dtype / "transformers", triton.repository / dtype)
    return triton


@pytest.mark.anyio
async def test_an_adapter_applies_in_full_precision_and_in_8_bits(folder, triton):
    plain, adapted = (
        logprobs(load_model({"checkpoint": name, "device": "cpu"}, folder))
        for name in ("checkpoint", "merged")
    )
    errors = {}
    with triton:
        for dtype in "fp32", "int8":
            engine = TritonEngine(TritonConnection(triton.address), model_name=dtype)
            try:
                read, *_ = await events_of(engine, job(PROMPT_IDS, logprobs=0, score_prompt=True))
            finally:
                await engine.close()
            errors[dtype] = abs([score.logprob for score in read.scores] - adapted).mean()
    assert errors["fp32"] < 1e-4 < errors["int8"] < abs(plain - adapted).mean() / 4
