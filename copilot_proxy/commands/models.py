"""The commands that list, fetch and delete models."""

from typing import Annotated

import typer

MODEL_HELP = "A name from `copilot-proxy models`, OWNER/REPO[:FILE] or a GGUF file or folder."


def register(app: typer.Typer) -> None:
    group = typer.Typer(help=models.__doc__)
    group.callback(invoke_without_command=True)(models)
    group.command()(rm)
    app.add_typer(group, name="models")
    app.command()(pull)


def models(context: typer.Context) -> None:
    """List the models that can be asked for by name, and all that are on disk.

    Example: copilot-proxy models
    """
    if context.invoked_subcommand:
        return
    from rich.console import Console
    from rich.table import Column, Table

    from copilot_proxy.catalogue import CATALOGUE
    from copilot_proxy.deploy.hardware import default_model
    from copilot_proxy.deploy.model_files import stored_models
    from copilot_proxy.model_store import ModelStore
    from copilot_proxy.settings import load_settings

    settings = load_settings({})
    store, default = ModelStore(settings.cache_dir), default_model(settings).name
    on_disk = {stored.name: f"{stored.num_bytes / 1e6:,.0f} MB" for stored in stored_models(store)}
    size, disk = (Column(title, justify="right") for title in ("Size", "On disk"))
    table = Table("Name", size, "Infill", "Licence", disk, box=None)
    for entry in CATALOGUE:
        name = entry.name + (" (default)" if entry.name == default else "")
        taken = on_disk.pop(entry.name, "")
        if taken and not store.find(entry.name):
            taken = f"part, {taken}"
        infill = "yes" if entry.has_infill else "no"
        table.add_row(name, f"{entry.gigabytes:.2f} GB", infill, entry.licence, taken)
    Console(highlight=False).print(table)
    if on_disk:
        print("\nAlso on disk:")
    for name, taken in on_disk.items():
        print(f" {taken:>9}  {name}")


def rm(name: Annotated[str, typer.Argument(help="As `copilot-proxy models` lists it.")]) -> None:
    """Delete what was downloaded or converted for a model. Your own files stay.

    Example: copilot-proxy models rm smollm2-360m
    """
    from copilot_proxy.deploy.model_files import remove_model
    from copilot_proxy.model_store import ModelStore
    from copilot_proxy.settings import load_settings

    num_bytes = remove_model(name, ModelStore(load_settings({}).cache_dir))
    print(f"Deleted {name}, which took {num_bytes / 1e6:,.0f} MB.")


def pull(
    name: Annotated[
        str | None, typer.Argument(help=MODEL_HELP, show_default="the one that serve would use")
    ] = None,
) -> None:
    """Fetch and prepare a model, and print its path.

    Example: copilot-proxy pull qwen2.5-coder-1.5b
    """
    from copilot_proxy.deploy.hardware import pull_model
    from copilot_proxy.settings import load_settings

    print(pull_model(load_settings({"model": name})))
