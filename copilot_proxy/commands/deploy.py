"""The stack's commands. Each imports its own needs, so --help stays quick."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from copilot_proxy.errors import SetupError


def register(app: typer.Typer) -> None:
    app.command()(doctor)
    app.command()(build_engine)
    app.command()(cluster)
    # These two need a checkout, so setup.sh and launch.sh are how people reach them.
    app.command(hidden=True)(setup)
    passes_flags_on = {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(hidden=True, context_settings=passes_flags_on)(up)


def _as_for_serve(default: str) -> typer.models.OptionInfo:
    return _option("As given to serve.", default)


def _option(help: str, default: str, **more: Any) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=help, show_default=default, **more)
    return option


def doctor(
    url: Annotated[
        str | None, _option("Only ask this server for a completion.", "check everything")
    ] = None,
    model: Annotated[str | None, _as_for_serve("the one that is served")] = None,
    host: Annotated[str | None, _as_for_serve("127.0.0.1")] = None,
    port: Annotated[int | None, _as_for_serve("5000")] = None,
    context: Annotated[int | None, _as_for_serve("fits the machine")] = None,
    engine: Annotated[str | None, _as_for_serve("embedded")] = None,
    upstream: Annotated[list[str] | None, _as_for_serve("none")] = None,
    upstream_ca: Annotated[str | None, _as_for_serve("the system's")] = None,
    tokenizer: Annotated[str | None, _as_for_serve("found")] = None,
    api_key: Annotated[
        str | None, _option("If the server has keys.", "none", envvar="COPILOT_PROXY_API_KEY")
    ] = None,
) -> None:
    """Check this machine and the running stack, and give the fix for each fault.

    Example: copilot-proxy doctor --port 5001
    """
    from copilot_proxy.deploy.doctor.diagnose import diagnose

    given = {"model": model, "host": host, "port": port, "context": context, "engine": engine}
    given |= {"upstream": ",".join(upstream) if upstream else None}
    given |= {"upstream_ca": upstream_ca, "tokenizer": tokenizer}
    flags = {name: value for name, value in given.items() if value is not None}
    if url and flags:
        raise SetupError(f"--url cannot be combined with --{next(iter(flags)).replace('_', '-')}.")
    if not diagnose(flags, url, api_key):
        raise typer.Exit(1)


def build_engine(
    device: Annotated[
        Literal["auto", "cpu", "gpu"], typer.Option(help="What to build for; auto prefers a GPU.")
    ] = "auto",
    afresh: Annotated[bool, typer.Option("--afresh", help="Ignore an earlier build.")] = False,
) -> None:
    """Compile llama.cpp for this machine's GPU or CPU, after an install with pip, pipx or uv.

    Example: copilot-proxy build-engine --device gpu
    """
    from copilot_proxy.deploy.engine import command

    command.build_engine(device, afresh=afresh)


def cluster(
    directory: Annotated[Path, typer.Argument(help="A model converted with --to ft.")],
    hosts: Annotated[str | None, _option("For mpirun: node1,node2.", "this machine")] = None,
    nodes: Annotated[int | None, _option("For srun: how many nodes.", "use mpirun", min=1)] = None,
    image: Annotated[str | None, _option("For srun: the Triton image.", "none")] = None,
    gpus_per_node: Annotated[
        int | None, _option("Must match the shards.", "an equal share", min=1)
    ] = None,
) -> None:
    """Print the mpirun or srun command that starts Triton on several GPUs or nodes.

    Example: copilot-proxy cluster /shared/16B --hosts node1,node2
    """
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
        _option("This machine; or in Docker: Triton, the CPU or vLLM.", "gpu if NVIDIA, or local"),
    ] = None,
    model: Annotated[str | None, _option("A name, a hub id or a path.", "one that fits")] = None,
    backend: Annotated[
        Literal["ft", "transformers"] | None,
        _option("What Triton runs it with.", "ft, unless the GPU is too new"),
    ] = None,
    gpus: Annotated[int | None, _option("GPUs in each stage.", "1", min=1)] = None,
    pipeline_stages: Annotated[
        int | None, _option("Stages to split the layers over.", "1", min=1)
    ] = None,
    dtype: Annotated[str | None, _option("The precision.", "as for convert")] = None,
    models_dir: Annotated[Path | None, _option("Where a converted model goes.", "models")] = None,
    host: Annotated[
        str | None, _option("Where the API is published.", "as now, or 127.0.0.1")
    ] = None,
    port: Annotated[int | None, _option("Its port.", "as now, or 5000", min=1, max=65535)] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Take every default.")] = False,
) -> None:
    """Choose a stack and a model, prepare the model, and write .env.

    It asks for whatever no flag gives.

    Example: ./setup.sh --yes --model codegen-6B-multi --gpus 2
    """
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
