"""The `convert` and `verify` commands. They import the rest when run, so that --help is quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from converter.errors import ConversionError, VerificationError


def convert(
    source: Annotated[str, Argument(help="A hub id or a local checkpoint folder.")],
    to: Annotated[
        Literal["ft", "gguf", "transformers"],
        Option(help="FasterTransformer shards, a GGUF, or a Python-backend model for Triton."),
    ],
    out: Annotated[Path, Option(help="The directory to create or replace.")],
    dtype: Annotated[
        str | None,
        Option(
            help="ft: fp16 or fp32. gguf: q8_0, q4_0, fp16 or fp32. "
            "transformers: fp32, fp16, bf16 or int8.",
            show_default="ft: fp16, but fp32 for CodeGen2; gguf: q8_0; transformers: by device",
        ),
    ] = None,
    gpus: Annotated[int, Option(min=1, help="ft: GPUs that share each layer.")] = 1,
    pipeline_stages: Annotated[
        int, Option(min=1, help="ft: groups of GPUs that split the layers.")
    ] = 1,
    backend_version: Annotated[
        Literal["new", "old"] | None,
        Option(help="ft: the backend's last release, or FauxPilot's.", show_default="new"),
    ] = None,
    interleave: Annotated[
        int | None, Option(min=1, help="CodeGen's qkv interleave factor.", show_default="detected")
    ] = None,
    tokenizer: Annotated[
        str | None, Option(help="A hub id or folder with the tokenizer.", show_default="SOURCE")
    ] = None,
    adapter: Annotated[
        str | None,
        Option(help="transformers: a PEFT adapter's hub id or folder.", show_default="none"),
    ] = None,
) -> None:
    """Convert a checkpoint into a model that is ready to serve, and print its path.

    Example: copilot-proxy convert ./my-model --to gguf --out models/mine
    """
    from converter import convert as conversions

    own_options = [
        ("--gpus", gpus != 1, ["ft"]),
        ("--pipeline-stages", pipeline_stages != 1, ["ft"]),
        ("--backend-version", backend_version is not None, ["ft"]),
        ("--interleave", interleave is not None, ["ft", "gguf"]),
        ("--adapter", adapter is not None, ["transformers"]),
    ]
    out = out.expanduser()
    with _errors_as_one_line():
        for flag, is_given, targets in own_options:
            if is_given and to not in targets:
                raise ConversionError(f"{flag} is for --to {' or '.join(targets)}")
        if to == "gguf":
            path = conversions.convert_to_gguf(
                source, out, dtype or "q8_0", interleave=interleave, tokenizer=tokenizer
            )
        elif to == "transformers":
            path = conversions.convert_to_transformers(
                source, out, dtype, adapter=adapter, tokenizer=tokenizer
            )
        else:
            path = conversions.convert_to_ft(
                source,
                out,
                dtype,
                gpus=gpus,
                pipeline_stages=pipeline_stages,
                backend_version=backend_version or "new",
                interleave=interleave,
                tokenizer=tokenizer,
            )
    typer.echo(path)


def verify(
    directory: Annotated[Path, Argument(help="A directory made by `convert` or by FauxPilot.")],
    quick: Annotated[bool, Option("--quick", help="Compare sizes, not checksums.")] = False,
) -> None:
    """Name every missing or damaged file in a model directory.

    Example: copilot-proxy verify models/mine
    """
    from converter.verify import verify as verify_directory

    with _errors_as_one_line():
        try:
            verified = verify_directory(directory.expanduser(), quick=quick)
        except VerificationError as error:
            typer.echo("\n".join(error.problems))
            raise
    typer.echo(f"{directory} is in order: {verified.files} checked, by {verified.checked}")


@contextmanager
def _errors_as_one_line() -> Iterator[None]:
    try:
        yield
    except ConversionError as error:
        # A message may quote a checkpoint, which must not be able to steer the terminal.
        line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(error))
        typer.echo(f"error: {line}", err=True)
        raise typer.Exit(1) from None
