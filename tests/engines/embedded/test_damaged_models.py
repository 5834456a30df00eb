import gguf
import numpy as np
import pytest

from copilot_proxy.engines.embedded import machine
from copilot_proxy.engines.embedded.engine import EmbeddedEngine
from copilot_proxy.errors import SetupError
from tests.engines.triton.jobs import answer, job
from tests.servers import running_server


def set_field(key, value):
    def damage(path):
        field = gguf.GGUFReader(path, "r+").fields[key]
        field.parts[field.data[0]][0] = value

    return damage


def cut_to(share):
    return lambda path: path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


def repeat_a_token(path):
    field = gguf.GGUFReader(path, "r+").fields["tokenizer.ggml.tokens"]
    field.parts[field.data[11]][:] = field.parts[field.data[10]]


def fill_with_nan(path):
    [tensor] = [t for t in gguf.GGUFReader(path, "r+").tensors if t.name == "output_norm.weight"]
    tensor.data[:] = np.nan


DAMAGE = {
    "empty": cut_to(0),
    "cut in the header": cut_to(0.001),
    "cut in the weights": cut_to(0.9),
    "a web page": lambda path: path.write_text("<html>Sign in</html>"),
    "no heads": set_field("phi2.attention.head_count", 0),
    "too many layers": set_field("phi2.block_count", 100_000),
    "no context": set_field("phi2.context_length", 0),
    "too wide a rotation": set_field("phi2.rope.dimension_count", 999),
    "a repeated token": repeat_a_token,
    "not numbers": fill_with_nan,
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_named_in_one_line(tiny_gguf, tmp_path, damage):
    path = tmp_path / "damaged.gguf"
    path.write_bytes(tiny_gguf.read_bytes())
    damage(path)
    with pytest.raises(SetupError, match=r"^[^\n]*damaged\.gguf is [^\n]*$"):
        EmbeddedEngine(path, name="damaged")


def overwrite(path):
    with path.open("r+b") as file:
        file.write(b"\xff" * path.stat().st_size)


@pytest.mark.parametrize("damage", [overwrite, cut_to(0)], ids=["overwritten", "truncated"])
def test_a_running_server_outlives_its_file(tiny_gguf, tmp_path, damage):
    path = tmp_path / "model.gguf"
    path.write_bytes(tiny_gguf.read_bytes())
    ask = {"prompt": [5, 6, 7], "echo": True, "logprobs": 0}  # which no cache can answer
    with running_server("--model", path, "--threads", 1) as server:
        [before] = server.complete(**ask)["choices"]
        damage(path)
        [after] = server.complete(**ask)["choices"]
    assert after["text"] == before["text"]
    # Drafts may batch the tokens otherwise, which changes how an fp32 model rounds.
    scores = [choice["logprobs"]["token_logprobs"][1:] for choice in (before, after)]
    assert scores[1] == pytest.approx(scores[0], abs=0.03)


@pytest.mark.anyio
async def test_a_file_too_large_to_read_in_still_runs_with_a_warning(
    tiny_gguf, monkeypatch, caplog
):
    monkeypatch.setattr(machine, "available_memory", lambda: tiny_gguf.stat().st_size - 1)
    engine = EmbeddedEngine(tiny_gguf, name="large", context_length=64, num_threads=1)
    assert len((await answer(engine, job([5], 3)))[0]) == 3
    assert f"{tiny_gguf} is larger than the free memory" in caplog.text
    await engine.close()
