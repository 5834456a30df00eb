"""A Triton repository that runs any Hugging Face checkpoint on the Python backend."""

from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, PositiveInt, ValidationError

from converter.architectures import read_spec
from converter.checkpoint.source import Source
from converter.checkpoint.weights import read_tensors, read_weight_file, weight_filenames
from converter.errors import ConversionError, first_problem
from converter.output import OutputFile
from converter.targets.pbtxt import format_parameters

DTYPES = ("fp32", "fp16", "bf16", "int8")

_MODEL_NAME = "transformers"
_VERSION_FOLDER = f"{_MODEL_NAME}/1"
TOKENIZER_FOLDER = f"{_MODEL_NAME}/tokenizer"

_TRANSFORMERS_INTERLEAVE = 4
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")


class ModelConfig(BaseModel):
    model_type: str
    vocab_size: PositiveInt
    context: PositiveInt = Field(
        validation_alias=AliasChoices(
            "max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "n_ctx"
        )
    )


def read_config(checkpoint: Source) -> ModelConfig:
    fields = checkpoint.read_json("config.json")
    nested = fields.get("text_config")
    try:
        config = ModelConfig.model_validate((nested if isinstance(nested, dict) else {}) | fields)
    except ValidationError as error:
        raise ConversionError(f"config.json of {checkpoint.name}: {first_problem(error)}") from None
    is_codegen = config.model_type == "codegen"
    if is_codegen and read_spec(checkpoint).interleave != _TRANSFORMERS_INTERLEAVE:
        raise ConversionError(
            f"transformers would misread the qkv weights of {checkpoint.name} without the "
            "checkpoint's own code: use --to gguf or --to ft"
        )
    return config


def plan(
    checkpoint: Source, adapter: Source | None, parameters: dict[str, object]
) -> list[OutputFile]:
    """Plan the model's files. Only data is copied from the checkpoint, never its Python files."""
    files: list[OutputFile] = []
    parameters = parameters | {"checkpoint": "checkpoint", "model_name": Path(checkpoint.name).name}
    if adapter:
        files += _adapter_files(adapter)
        parameters["adapter"] = "adapter"

    read_tensors(checkpoint)  # a damaged file, or a pickle that runs code, stops here
    names = ["config.json", *weight_filenames(checkpoint)]
    files += _copies(checkpoint, names, f"{_VERSION_FOLDER}/checkpoint")
    if "generation_config.json" in checkpoint.filenames:  # it may list further end tokens
        files += _copies(checkpoint, ["generation_config.json"], TOKENIZER_FOLDER)

    model = _model_folder()
    for path in sorted(model.glob("*.py")):
        files.append(OutputFile.of_text(f"{_VERSION_FOLDER}/{path.name}", path.read_text("utf-8")))
    pbtxt = (model / "config.pbtxt").read_text("utf-8") + "\n" + format_parameters(parameters)
    return [*files, OutputFile.of_text(f"{_MODEL_NAME}/config.pbtxt", pbtxt)]


def _adapter_files(adapter: Source) -> list[OutputFile]:
    adapter.read_json("adapter_config.json")
    name = next((name for name in _ADAPTER_WEIGHTS if name in adapter.filenames), None)
    if name is None:
        raise ConversionError(f"{adapter.name} has no {' or '.join(_ADAPTER_WEIGHTS)}")
    read_weight_file(*adapter.fetch(name))
    return _copies(adapter, ["adapter_config.json", name], f"{_VERSION_FOLDER}/adapter")


def _copies(source: Source, names: list[str], folder: str) -> list[OutputFile]:
    return [
        OutputFile.copy_of(f"{folder}/{name}", path)
        for name, path in zip(names, source.fetch(*names), strict=True)
    ]


def _model_folder() -> Path:
    """A wheel carries the model inside this package; a checkout keeps it under `models/`."""
    package = Path(__file__).resolve().parents[1]
    for folder in (package / "python_backend", package.parent / "models" / "python_backend"):
        if (folder / "model.py").is_file():
            return folder
    raise ConversionError("this installation lacks the Python-backend model: install it again")
