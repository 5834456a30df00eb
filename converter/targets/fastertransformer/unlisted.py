"""Works out from its config which files a repository with no manifest, as FauxPilot's, needs."""

import configparser
from pathlib import Path

from converter.errors import ConversionError
from converter.targets.fastertransformer.layout import MODEL_NAME, Layout, shards
from converter.targets.pbtxt import read_parameters

CONFIG_NAME = f"{MODEL_NAME}/config.pbtxt"


def expected_sizes(repository: Path) -> dict[str, int]:
    config = repository / CONFIG_NAME
    parameters = read_parameters(config)
    ranks = _number(parameters, "tensor_para_size", config)
    # The configured path is the container's; what follows the model's name is ours too.
    path = parameters.get("model_checkpoint_path", "").rstrip("/")
    _, found, inside = path.rpartition(f"/{MODEL_NAME}/")
    folder = f"{MODEL_NAME}/{inside if found else f'1/{ranks}-gpu'}"
    is_neox = parameters.get("model_type") == "GPT-NeoX"

    if "is_half" in parameters:
        values, layers_key = parameters | {"weight_data_type": "fp32"}, "decoder_layers"
    else:
        config = repository / folder / "config.ini"
        values, layers_key = _ini_section(config, "gptneox" if is_neox else "gptj"), "num_layer"
    layout = Layout(
        is_neox=is_neox,
        parallel_residual=values.get("use_gptj_residual") != "0",
        layers=_number(values, layers_key, config),
        hidden=_number(values, "head_num", config) * _number(values, "size_per_head", config),
        inner=_number(values, "inter_size", config),
        vocabulary=_number(values, "vocab_size", config),
        ranks=ranks,
        file_dtype=values.get("weight_data_type", "fp32"),
    )
    return {f"{folder}/{shard.name}": shard.size for shard in shards(layout)}


def _ini_section(path: Path, section: str) -> dict[str, str]:
    if not path.is_file():
        raise ConversionError(f"{path} is missing")
    ini = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=";")
    try:
        ini.read_string(path.read_text(encoding="utf-8-sig", errors="replace"))
        return dict(ini[section])
    except (configparser.Error, KeyError):
        raise ConversionError(f"{path} has no [{section}] section for this backend") from None


def _number(values: dict[str, str], key: str, path: Path) -> int:
    text = values.get(key, "").strip()
    if not text.isdecimal() or int(text) == 0:
        raise ConversionError(f"{path} has no valid {key}")
    return int(text)
