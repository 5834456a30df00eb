"""The conversions. Each checks all it can before fetching weights, then writes atomically.

`source` is a hub id or a local checkpoint folder, and so is `tokenizer`, which defaults to it.
"""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from converter.architectures import read_spec, read_weights
from converter.checkpoint.source import Source, open_source
from converter.checkpoint.tokenizer import read_tokenizer
from converter.errors import ConversionError
from converter.manifest import BackendVersion, Manifest
from converter.output import OutputFile, reserved, write_directory
from converter.targets import gguf_model, python_backend
from converter.targets.encoding import GGML_TYPES
from converter.targets.fastertransformer import deployment as ft_deployment
from converter.targets.fastertransformer import repository as ft_repository

# Raise this when the same inputs should give other files, so that old output is made again.
_RECIPE_VERSION = 1


def convert_to_gguf(
    source: str,
    out: Path,
    dtype: str = "q8_0",
    *,
    interleave: int | None = None,
    tokenizer: str | None = None,
) -> Path:
    """Write `out/model.gguf` and its manifest, and return the GGUF's path."""
    _check_dtype(dtype, GGML_TYPES, "GGUF")
    with _converting(source, tokenizer, out) as (checkpoint, vocabulary):
        spec = read_spec(checkpoint, interleave)
        tokens = read_tokenizer(vocabulary, spec.vocabulary)
        metadata = gguf_model.describe(Path(checkpoint.name).name, spec, tokens, dtype)
        file = gguf_model.plan(metadata, spec, read_weights(checkpoint, spec), dtype)
        manifest = Manifest(
            target="gguf",
            source=checkpoint.name,
            architecture=spec.architecture,
            dtype=dtype,
            context_length=spec.context,
            interleave=spec.interleave,
        )
        _write(out, manifest, [file], [checkpoint, vocabulary])
    return out / file.name


def convert_to_ft(
    source: str,
    out: Path,
    dtype: str | None = None,
    *,
    gpus: int = 1,
    pipeline_stages: int = 1,
    backend_version: BackendVersion = "new",
    interleave: int | None = None,
    tokenizer: str | None = None,
) -> Path:
    """Write a Triton repository whose weights are split for `gpus` GPUs in each stage."""
    _check_dtype(dtype, ft_deployment.DTYPES, "FasterTransformer")
    with _converting(source, tokenizer, out) as (checkpoint, vocabulary):
        spec = read_spec(checkpoint, interleave)
        tokens = read_tokenizer(vocabulary, spec.vocabulary)
        deployment = ft_deployment.FtDeployment(
            spec=spec,
            backend_version=backend_version,
            dtype=dtype or ft_deployment.default_dtype(spec, tokens),
            gpus=gpus,
            pipeline_stages=pipeline_stages,
            end_id=tokens.end_id,
            tokenizer=_tokenizer_for_proxy(vocabulary, out / ft_repository.TOKENIZER_FOLDER),
        )
        files = ft_repository.plan(deployment, read_weights(checkpoint, spec), tokens)
        manifest = Manifest(
            target="ft",
            source=checkpoint.name,
            architecture=spec.architecture,
            dtype=deployment.dtype,
            context_length=spec.context,
            tensor_parallel=gpus,
            pipeline_parallel=pipeline_stages,
            backend_version=backend_version,
            interleave=spec.interleave,
            tokenizer=f"{ft_repository.TOKENIZER_FOLDER}/tokenizer.json",
        )
        _write(out, manifest, files, [checkpoint, vocabulary])
    return out


def convert_to_transformers(
    source: str,
    out: Path,
    dtype: str | None = None,
    *,
    adapter: str | None = None,
    tokenizer: str | None = None,
) -> Path:
    """Write a Triton repository that runs the checkpoint, and a PEFT adapter, in transformers."""
    _check_dtype(dtype, python_backend.DTYPES, "transformers")
    with _converting(source, tokenizer, out) as (checkpoint, vocabulary):
        config = python_backend.read_config(checkpoint)
        tokens = read_tokenizer(vocabulary, config.vocab_size)
        peft = open_source(adapter) if adapter else None
        manifest = Manifest(
            target="transformers",
            source=checkpoint.name,
            architecture=config.model_type,
            dtype=dtype or "auto",
            context_length=config.context,
            tokenizer=f"{python_backend.TOKENIZER_FOLDER}/tokenizer.json",
        )
        parameters = {
            "dtype": manifest.dtype,
            "max_seq_len": config.context,
            "vocab_size": config.vocab_size,
            "tokenizer": _tokenizer_for_proxy(vocabulary, out / python_backend.TOKENIZER_FOLDER),
        }
        files = tokens.copies_in(python_backend.TOKENIZER_FOLDER)
        files += python_backend.plan(checkpoint, peft, parameters)
        _write(out, manifest, files, [checkpoint, vocabulary, *([peft] if peft else [])])
    return out


def _tokenizer_for_proxy(source: Source, copy: Path) -> str:
    """Name the tokenizer by its hub id, which works on any machine, or else by its copy."""
    return source.name if source.on_hub else str(copy.resolve())


def _check_dtype(dtype: str | None, choices: Collection[str], target: str) -> None:
    if dtype is not None and dtype not in choices:
        raise ConversionError(f"{target} takes --dtype {', '.join(choices)}; not {dtype}")


@contextmanager
def _converting(source: str, tokenizer: str | None, out: Path) -> Iterator[tuple[Source, Source]]:
    """Reserve `out`, and open the sources of the checkpoint and of its tokenizer."""
    try:
        with reserved(out.resolve()):
            checkpoint = open_source(source)
            yield checkpoint, open_source(tokenizer) if tokenizer else checkpoint
    except OSError as error:
        raise ConversionError(f"{error.filename or out}: {error.strerror or error}") from None


def _write(out: Path, manifest: Manifest, files: list[OutputFile], inputs: list[Source]) -> None:
    recipe = (
        _RECIPE_VERSION,
        manifest.model_dump_json(),
        [source.fingerprint() for source in inputs],
        [(file.name, file.size, file.content) for file in files],
    )
    digest = hashlib.sha256(ascii(recipe).encode()).hexdigest()
    write_directory(out.resolve(), manifest.model_copy(update={"recipe": digest}), files)
