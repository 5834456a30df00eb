"""The stack's commands. Each imports its own needs, so --help stays quick."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from copilot_proxy.errors import SetupError


def register(app: typer.Typer) -> None:
    app.command()(doctor)
    app.command()(cluster)
    # These two need a checkout, so setup.sh and launch.sh are how people reach them.
    app.command(hidden=True)(setup)
    passes_flags_on = {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(hidden=True, context_settings=passes_flags_on)(up)


def doctor(
    url: Annotated[str | None, typer.Option(help="Only ask this server for a completion.")] = None,
    model: Annotated[str | None, typer.Option(help="As given to serve.")] = None,
    host: Annotated[str | None, typer.Option(help="As given to serve.")] = None,
    port: Annotated[int | None, typer.Option(help="As given to serve.")] = None,
    context: Annotated[int | None, typer.Option(help="As given to serve.")] = None,
    engine: Annotated[str | None, typer.Option(help="As given to serve.")] = None,
    upstream: Annotated[list[str] | None, typer.Option(help="As given to serve.")] = None,
    upstream_ca: Annotated[str | None, typer.Option(help="As given to serve.")] = None,
    tokenizer: Annotated[str | None, typer.Option(help="As given to serve.")] = None,
    api_key: Annotated[
        str | None, typer.Option(envvar="COPILOT_PROXY_API_KEY", help="If the server has keys.")
    ] = None,
) -> None:
    """Check this machine and the running stack, and give the fix for each fault."""
    from copilot_proxy.deploy.doctor.diagnose import diagnose

    given = {"model": model, "host": host, "port": port, "context": context, "engine": engine}
    given |= {"upstream": ",".join(upstream) if upstream else None}
    given |= {"upstream-ca": upstream_ca, "tokenizer": tokenizer}
    flags = [f"--{name}={value}" for name, value in given.items() if value is not None]
    if url and flags:
        raise SetupError(f"--url cannot be combined with {flags[0].partition('=')[0]}.")
    if not diagnose(Path.cwd(), flags, url, api_key):
        raise typer.Exit(1)


def cluster(
    directory: Annotated[Path, typer.Argument(help="A model converted with --to ft.")],
    hosts: Annotated[str | None, typer.Option(help="For mpirun: node1,node2.")] = None,
    nodes: Annotated[int | None, typer.Option(min=1, help="For srun: how many nodes.")] = None,
    image: Annotated[str | None, typer.Option(help="For srun: the Triton image.")] = None,
    gpus_per_node: Annotated[int | None, typer.Option(min=1, help="Must match the shards.")] = None,
) -> None:
    """Print the mpirun or srun command that starts Triton on several GPUs or nodes."""
    from converter.verify import verify
    from copilot_proxy.deploy.compose.repository import read_repository
    from copilot_proxy.deploy.gpus.placement import mpirun_command, srun_command

    if (nodes is None) != (image is None) or (nodes and hosts):
        raise SetupError("Give --hosts for mpirun, or --nodes and --image for srun.")
    repository = read_repository(directory.resolve())
    verify(repository.path, quick=True)
    if nodes and image:
        print(srun_command(repository, nodes, gpus_per_node, image))
    else:
        print(mpirun_command(repository, (hosts or "").replace(",", " ").split(), gpus_per_node))


def setup(
    stack: Annotated[
        Literal["local", "gpu", "cpu", "vllm"] | None,
        typer.Option(help="This machine; or in Docker: Triton, the CPU or vLLM."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="A name, a hub id or a path.")] = None,
    backend: Annotated[
        Literal["ft", "transformers"] | None, typer.Option(help="What Triton runs it with.")
    ] = None,
    gpus: Annotated[int | None, typer.Option(min=1, help="GPUs in each stage.")] = None,
    pipeline_stages: Annotated[int | None, typer.Option(min=1, show_default="1")] = None,
    dtype: Annotated[str | None, typer.Option(help="As for convert.")] = None,
    models_dir: Annotated[Path | None, typer.Option(show_default="models")] = None,
    host: Annotated[str | None, typer.Option(help="Where the API is published.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535)] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing.")] = False,
) -> None:
    """Choose a stack and a model, prepare the model, and write .env."""
    from copilot_proxy.deploy.setup.questions import Questions
    from copilot_proxy.deploy.setup.wizard import Choices, set_up

    choices = Choices(
        stack=stack,
        model=model,
        backend=backend,
        gpus=gpus,
        pipeline_stages=pipeline_stages,
        dtype=dtype,
        models_dir=models_dir,
        host=host,
        port=port,
    )
    set_up(Path.cwd(), choices, Questions(take_defaults=yes))


def up(
    context: typer.Context, detach: Annotated[bool, typer.Option("--detach", "-d")] = False
) -> None:
    """Start the Docker stack that .env names."""
    from copilot_proxy.deploy.compose import up
    from copilot_proxy.deploy.config import Config, refuse_stray_arguments

    refuse_stray_arguments(context.args)
    raise typer.Exit(up.up(Config.load(Path.cwd(), context.args), detach=detach))
