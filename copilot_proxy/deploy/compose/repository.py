"""Reads what a Triton model directory holds, from its manifest or FauxPilot's config.pbtxt."""

from dataclasses import dataclass
from pathlib import Path

from converter.errors import ConversionError
from converter.files import read_json_object
from converter.manifest import Manifest, read_manifest
from converter.targets.pbtxt import read_parameters
from copilot_proxy.catalogue import find_entry
from copilot_proxy.deploy.compose import images
from copilot_proxy.deploy.compose.images import Image
from copilot_proxy.deploy.gpus.memory import weight_bytes
from copilot_proxy.errors import SetupError


@dataclass(frozen=True, slots=True, kw_only=True)
class Repository:
    path: Path
    image: Image
    tensor_parallel: int = 1
    pipeline_parallel: int = 1
    # Relative to `path`. FauxPilot's directories have none, and use CodeGen's.
    tokenizer: str | None = None
    # What the weights take on the GPUs, all together, if that can be told.
    gpu_bytes: int | None = None
    # Of those, what every GPU holds whole: FasterTransformer's embedding and head.
    replicated_bytes: int = 0

    @property
    def num_ranks(self) -> int:
        return self.tensor_parallel * self.pipeline_parallel

    @property
    def split(self) -> str:
        return (
            f"{self.num_ranks} GPU{'s' if self.num_ranks > 1 else ''} "
            f"({self.tensor_parallel} tensor x {self.pipeline_parallel} pipeline)"
        )


def is_repository(path: Path) -> bool:
    return any(path.glob("*/config.pbtxt"))


def read_repository(path: Path) -> Repository:
    if not path.is_dir():
        raise SetupError(
            f"There is no model directory at {path}. Fix MODEL_DIR, or run ./setup.sh."
        )
    manifest = read_manifest(path)
    if manifest and manifest.target == "gguf":
        raise SetupError(f"{path} holds a GGUF, which Triton cannot run. Give it to --model.")
    configs = sorted(path.glob("*/config.pbtxt"))
    if len(configs) != 1:
        raise SetupError(
            f"{path} must hold one Triton model (a folder with a config.pbtxt), "
            f"but holds {len(configs)}. Point MODEL_DIR at one model, or run ./setup.sh."
        )
    parameters = read_parameters(configs[0])
    if "tensor_para_size" in parameters:
        return _sharded(path, manifest, parameters)
    if "use_int8" in parameters:
        entry = find_entry(parameters.get("model_name", ""))
        width = 1 if parameters["use_int8"].lower() in ("1", "true") else 2
        gpu_bytes = weight_bytes(entry, width) if entry else None
        return Repository(path=path, image=images.FAUXPILOT_PYTHON, gpu_bytes=gpu_bytes)
    tokenizer = manifest.tokenizer if manifest else None
    gpu_bytes = _checkpoint_bytes(configs[0].parent / "1" / "checkpoint", parameters.get("dtype"))
    return Repository(
        path=path, image=images.TRANSFORMERS, tokenizer=tokenizer, gpu_bytes=gpu_bytes
    )


def _sharded(path: Path, manifest: Manifest | None, parameters: dict[str, str]) -> Repository:
    sizes = [parameters["tensor_para_size"], parameters.get("pipeline_para_size", "1")]
    if not all(size.isdecimal() and int(size) for size in sizes):
        raise SetupError(f"The tensor and pipeline sizes in {path}'s config.pbtxt are not numbers.")
    is_old = "is_half" in parameters
    half = parameters["is_half"] == "1" if is_old else parameters.get("data_type") != "fp32"
    stored = 2 if not is_old and manifest and manifest.dtype != "fp32" else 4

    def on_gpus(name: str) -> int:
        files = path.glob(f"*/*/{sizes[0]}-gpu/model.{name}.bin")
        return sum(file.stat().st_size for file in files) // stored * (2 if half else 4)

    return Repository(
        path=path,
        image=images.FAUXPILOT if is_old else images.FASTERTRANSFORMER,
        tensor_parallel=int(sizes[0]),
        pipeline_parallel=int(sizes[1]),
        tokenizer=manifest.tokenizer if manifest else None,
        gpu_bytes=on_gpus("*"),
        replicated_bytes=on_gpus("wte") + on_gpus("lm_head.*"),
    )


def _checkpoint_bytes(checkpoint: Path, dtype: str | None) -> int | None:
    try:
        config = read_json_object(checkpoint / "config.json")
    except (OSError, ConversionError):
        return None
    stored = {"float32": 4, "float16": 2, "bfloat16": 2}.get(
        str(config.get("dtype") or config.get("torch_dtype"))
    )
    files = [*checkpoint.glob("*.safetensors"), *checkpoint.glob("*.bin")]
    on_gpu = {"fp32": 4, "int8": 1}.get(dtype or "", 2)
    return stored and sum(file.stat().st_size for file in files) // stored * on_gpu
