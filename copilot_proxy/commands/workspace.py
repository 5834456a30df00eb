"""The `workspace` commands. They import the rest when run, so that --help stays quick."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from copilot_proxy.errors import SetupError

Folder = Annotated[Path, Argument(help="The project's folder.")]

workspace = Typer(
    help="Choose the projects that suggestions may draw on.\n\n"
    "Example: copilot-proxy workspace add ~/code/shop",
    no_args_is_help=True,
)


@workspace.command()
def add(folder: Folder = Path()) -> None:
    """Let a server on this machine index a folder. One that is running begins at once.

    Example: copilot-proxy workspace add ~/code/shop
    """
    from copilot_proxy.config.workspaces import add_workspace

    print(f"Added {add_workspace(folder)}.")
    print("Only your own requests draw on it. `workspace left-out` lists what is not indexed.")


@workspace.command("list")
def list_workspaces() -> None:
    """List the folders, with what is indexed of each, and the keys that may draw on it.

    Example: copilot-proxy workspace list
    """
    from copilot_proxy.config.workspaces import index_path, read_workspaces, why_unfit
    from copilot_proxy.project.index import read_progress
    from copilot_proxy.service.keys_in_use import workspaces_of_servers

    keys_of = workspaces_of_servers()
    folders = dict.fromkeys([*read_workspaces(), *keys_of])
    if not folders:
        print("There is no workspace. `copilot-proxy workspace add` adds one.", file=sys.stderr)
    for folder in folders:
        progress = read_progress(index_path(folder))
        state = progress.describe() if any(progress) else "nothing indexed yet"
        keys = f"\talso for the keys {', '.join(names)}" if (names := keys_of.get(folder)) else ""
        print(f"{folder}\t{why_unfit(folder) or state}{keys}")


@workspace.command("left-out")
def list_left_out(folder: Folder = Path()) -> None:
    """List the files and folders that are not indexed, each with its reason.

    A line such as `!docs/api.md` in .copilot-proxy-ignore brings one back.

    Example: copilot-proxy workspace left-out ~/code/shop
    """
    from copilot_proxy.project.indexer import list_left_out

    for path, reason in list_left_out(folder):
        print(f"{path if path.isprintable() else ascii(path)}\t{reason}")


@workspace.command()
def remove(folder: Folder = Path()) -> None:
    """Take a folder off the list, and delete its index.

    Example: copilot-proxy workspace remove ~/code/shop
    """
    from copilot_proxy.config.workspaces import remove_workspace
    from copilot_proxy.service.keys_in_use import workspaces_of_servers

    if (keys := workspaces_of_servers().get(folder.resolve())) is not None:
        fix = f"`keys grant` for {', '.join(keys)}" if keys else "a start without --workspace"
        raise SetupError(f"A server would go on indexing {folder.resolve()}. It needs {fix} first.")
    print(f"Removed {remove_workspace(folder)} and its index.")


def register(app: Typer) -> None:
    app.add_typer(workspace, name="workspace")
