"""The `parameters` of a Triton `config.pbtxt`."""

from collections.abc import Mapping
from pathlib import Path

from google.protobuf.text_encoding import CEscape

from converter.errors import TRITONCLIENT, ConversionError


def format_parameters(parameters: Mapping[str, object]) -> str:
    """One to a line, for people to edit. text_format would give each six."""
    return "".join(
        f'parameters {{ key: "{key}" value {{ string_value: "{_escape(str(value))}" }} }}\n'
        for key, value in parameters.items()
    )


def read_parameters(path: Path) -> dict[str, str]:
    # These bring gRPC, and every start of the server imports this module.
    from google.protobuf import text_format

    try:
        from tritonclient.grpc.model_config_pb2 import ModelConfig
    except ModuleNotFoundError:
        raise ConversionError(f"reading {path} needs {TRITONCLIENT}") from None
    config = ModelConfig()
    text = path.read_text("utf-8-sig", errors="replace")
    try:
        # Another Triton than the client's may know other fields.
        text_format.Merge(text, config, allow_unknown_field=True)
    except text_format.ParseError as error:
        raise ConversionError(f"{path} is not a Triton config: {error}") from None
    return {key: value.string_value for key, value in config.parameters.items()}


def _escape(text: str) -> str:
    return CEscape(text.encode(errors="surrogateescape"), as_utf8=False)
