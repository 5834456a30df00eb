"""Writes the models that the tests' Triton serves."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.engines.triton.process import ROOT

HERE = Path(__file__).parent
_IMPORTED_BY_NETWORKS = [
    "tests/converter/shard_reader.py",
    *(f"models/python_backend/{name}.py" for name in ("loading", "network", "prefixes")),
]

# The parameters of a FauxPilot directory, of the last FasterTransformer release, and of
# FauxPilot's Python model, as far as they tell the proxy anything.
PARAMETERS: dict[str, dict[str, object]] = {
    "old": {
        "model_type": "GPT-J",
        "model_name": "codegen-350M-multi",
        "is_half": 1,
        "max_seq_len": 2048,
        "vocab_size": 51200,
        "end_id": 50256,
    },
    "new": {"model_type": "GPT-J", "data_type": "fp16", "tokenizer": "codegen"},
    "fauxpilot": {"use_half": 1, "org_name": "Salesforce", "model_name": "codegen-2B-multi"},
}


def stock_config(
    kind: str,
    *,
    decoupled: bool = False,
    instances: int = 1,
    optional: bool = True,
    **parameters: object,
) -> str:
    """A config.pbtxt as that backend's users have it. A parameter of None is left out."""
    whole = "INT32" if kind == "fauxpilot" else "UINT32"
    scalars = {
        **dict.fromkeys(("start_id", "end_id", "runtime_top_k", "beam_width"), whole),
        **dict.fromkeys(("runtime_top_p", "temperature", "repetition_penalty"), "FP32"),
        **dict.fromkeys(("len_penalty", "beam_search_diversity_rate"), "FP32"),
        "random_seed": "UINT64" if kind == "new" else "INT32",
        "is_return_log_probs": "BOOL",
    }
    scalar = "dims: [1] reshape { shape: [] }"
    optionally = f"optional: {str(optional).lower()}"
    inputs = [
        ("input_ids", whole, "dims: [-1]"),
        ("input_lengths", whole, scalar),
        ("request_output_len", whole, "dims: [-1]"),
        ("stop_words_list", "INT32", f"dims: [2, -1] {optionally}"),
        ("bad_words_list", "INT32", f"dims: [2, -1] {optionally}"),
        *((name, type_, f"{scalar} {optionally}") for name, type_ in scalars.items()),
    ]
    lines = [
        'backend: "python"',
        f"max_batch_size: {4 if kind == 'fauxpilot' else 1024}",
        f"model_transaction_policy {{ decoupled: {str(decoupled).lower()} }}",
        f"instance_group {{ count: {instances} kind: KIND_CPU }}",
        *(f'input {{ name: "{n}" data_type: TYPE_{t} {rest} }}' for n, t, rest in inputs),
        f'output {{ name: "output_ids" data_type: TYPE_{whole} dims: [-1, -1] }}',
        f'output {{ name: "sequence_length" data_type: TYPE_{whole} dims: [-1] }}',
    ]
    return "\n".join(lines) + "\n" + parameter_lines(PARAMETERS[kind] | parameters)


def parameter_lines(parameters: dict[str, object]) -> str:
    return "".join(
        f'parameters {{ key: "{key}" value {{ string_value: {json.dumps(str(value))} }} }}\n'
        for key, value in parameters.items()
        if value is not None
    )


def write_python_model(folder: Path, **parameters: object) -> None:
    """The model that we ship, in a model's folder."""
    source = ROOT / "models/python_backend"
    (folder / "1").mkdir(parents=True)
    for file in source.glob("*.py"):
        shutil.copy(file, folder / "1")
    config = (source / "config.pbtxt").read_text() + parameter_lines(parameters)
    (folder / "config.pbtxt").write_text(config)


class StandIn:
    """Writes stand_in.py into a model's folder, and steers it. `network` is in networks/."""

    def __init__(self, folder: Path, config: str, network: str | None = None) -> None:
        self.name = folder.name
        self.files = folder / "1"
        self.files.mkdir(parents=True, exist_ok=True)
        shutil.copy(HERE / "stand_in.py", self.files / "model.py")
        if network:
            shutil.copy(HERE / f"networks/{network}.py", self.files / "logits.py")
            for module in _IMPORTED_BY_NETWORKS:
                shutil.copy(ROOT / module, self.files)
        (folder / "config.pbtxt").write_text(config)
        self.forget_calls()

    def calls(self) -> list[dict[str, Any]]:
        """Without the watchdog's trials, which come only when the machine is slow."""
        *lines, _unfinished = (self.files / "calls").read_text().split("\n")
        trial = {"input_ids": [[0]], "request_output_len": [[1]]}
        return [call for call in map(json.loads, lines) if not trial.items() <= call.items()]

    def forget_calls(self) -> None:
        (self.files / "calls").write_text("")

    @contextmanager
    def held(self, name: str = "hold") -> Iterator[None]:
        """Meanwhile a call takes its first step and no more."""
        (self.files / name).touch()
        try:
            yield
        finally:
            (self.files / name).unlink()
