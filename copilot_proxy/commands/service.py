"""The commands for a server in the background."""

import inspect
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from copilot_proxy.commands.editors import ApiKey
from copilot_proxy.errors import SetupError

if TYPE_CHECKING:
    from copilot_proxy.service.running import ServerRecord

NOT_RUNNING = 3  # the status that systemctl and init scripts give
NONE_RUNNING = "No server is running. `copilot-proxy start` starts one."


def register(app: typer.Typer, serve: Callable[..., None]) -> None:
    service = typer.Typer(help="Start the server at each login.", no_args_is_help=True)
    app.command()(_with_flags_of(serve, start))
    for command in restart, stop, status, logs:
        app.command()(command)
    # launch.sh runs one of the first two.
    app.command(hidden=True)(_with_flags_of(serve, launch))
    app.command(hidden=True)(_with_flags_of(serve, launch_and_follow))
    app.command(hidden=True)(daemon)
    service.command()(_with_flags_of(serve, install))
    service.command()(uninstall)
    app.add_typer(service, name="service")


def _with_flags_of(serve: Callable[..., None], command: Any) -> Any:
    command.__signature__ = inspect.signature(serve)
    command.__annotations__ = serve.__annotations__
    return command


def start(context_: typer.Context, **flags: object) -> None:
    """Serve in the background, and return once the server answers. It takes serve's flags.

    Example: copilot-proxy start --workspace .
    """
    _announce(_start(context_.params, on_any_port=True)[0])


def launch(context_: typer.Context, **flags: object) -> None:
    """As `start`, but beside any server that has another port."""
    _announce(_start(context_.params, on_any_port=False)[0])


def launch_and_follow(context_: typer.Context, **flags: object) -> None:
    """As `launch`, and then show the log. Ending this command stops the server."""
    from copilot_proxy.service import control

    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: sys.exit(0))
    server, is_new = _start(context_.params, on_any_port=False)
    with control.followed(server) if is_new else nullcontext():
        _announce(server)


def _start(flags: Mapping[str, object], *, on_any_port: bool) -> tuple["ServerRecord", bool]:
    """Return the server, and whether this call started it."""
    from copilot_proxy.service import control
    from copilot_proxy.service.launch import Launch, service_file

    launch = given = Launch.from_here(flags)
    if given.is_plain:
        launch = Launch.read(service_file()) or given
    running = control.already_serving(launch, on_any_port=on_any_port)
    if running and not given.is_plain and running.launch != launch:
        advice = "For the settings given here, run `copilot-proxy stop` first."
        message = f"A server is running already, and keeps its own. {advice}"
        if not on_any_port:
            raise SetupError(message)
        print(message, file=sys.stderr)
    if launch.env_file and not running:
        print(f"Settings from {launch.env_file}", flush=True)
    if running and running.url:
        return running, False
    return control.start((running and running.launch) or launch), not running


def _announce(server: "ServerRecord") -> None:
    print(f"Running at {server.url} (pid {server.pid}).", end=" ")
    print("`copilot-proxy stop` stops it.", flush=True)


def restart() -> None:
    """Restart the server that `status` shows, with the flags that it was started with.

    Example: copilot-proxy restart
    """
    from copilot_proxy.service import restart
    from copilot_proxy.service.running import find_server

    if (server := find_server()) is None:
        print(NONE_RUNNING, file=sys.stderr)
        raise typer.Exit(NOT_RUNNING)
    server = restart.restart(server)
    print(f"Restarted. Running at {server.url} (pid {server.pid}).")


def stop(
    every: Annotated[bool, typer.Option("--all", help="Stop all in the background.")] = False,
) -> None:
    """Stop the server that `status` shows, once it has finished its requests.

    Example: copilot-proxy stop
    """
    from copilot_proxy.service import control
    from copilot_proxy.service.running import background_servers, running_servers

    if servers := background_servers() if every else running_servers()[:1]:
        control.stop(servers)
    stopped = (f"Stopped the server (pid {server.pid})." for server in servers)
    print("\n".join(stopped) or "No server is running.")


def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    api_key: ApiKey = None,
) -> None:
    """Show the running server. The exit status is 3 if there is none.

    Example: copilot-proxy status --json
    """
    import json

    from copilot_proxy.service.running import find_server
    from copilot_proxy.service.status import format_status, read_status

    if (server := find_server()) is None:
        print(json.dumps({"state": "stopped"}) if as_json else NONE_RUNNING)
        raise typer.Exit(NOT_RUNNING)
    found = read_status(server, api_key)
    print(json.dumps(found, indent=2) if as_json else format_status(found))


def logs(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C.")] = False,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many.")] = 100,
) -> None:
    """Print the last lines that the background server logged.

    Example: copilot-proxy logs -f
    """
    from copilot_proxy.service.logs import log_path, show_log

    if not log_path().exists():
        raise SetupError(f"There is no log at {log_path()} yet. `copilot-proxy start` begins it.")
    show_log(lines, goes_on=lambda: follow)


def install(context_: typer.Context, **flags: object) -> None:
    """Start the server now and at each login. It takes serve's flags, and keeps them.

    Example: copilot-proxy service install --model qwen2.5-coder-1.5b
    """
    from copilot_proxy.service import login
    from copilot_proxy.service.launch import Launch

    path, server = login.install(Launch.from_here(context_.params))
    print(f"Installed {path}. The server runs at {server.url}, now and at each login.")


def uninstall() -> None:
    """Stop the server, and no longer start it at login. Models, keys and logs stay.

    Example: copilot-proxy service uninstall
    """
    from copilot_proxy.service import login

    path = login.uninstall()
    print(f"Removed {path}." if path else "The service is not installed.")


def daemon(launch_file: str) -> None:
    """The background server itself. With -, its launch is read from stdin."""
    from copilot_proxy.service.daemon import in_background
    from copilot_proxy.service.launch import Launch

    content = sys.stdin.buffer.read() if launch_file == "-" else Path(launch_file).read_bytes()
    launch = Launch.parse(content, launch_file)
    with in_background(launch) as registration:
        if registration:
            from copilot_proxy import server

            server.serve(launch.settings(), registration)
