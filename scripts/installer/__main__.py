"""python -m scripts.installer CALLERS_FOLDER launch|setup|shutdown|test [ARGUMENT...]"""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from copilot_proxy.config.envfile import PREFIX
from copilot_proxy.config.sources import CHECKOUT, find_settings_file, own_settings_file
from copilot_proxy.deploy import RUN_DIR
from copilot_proxy.deploy.config import Config
from copilot_proxy.deploy.down import down
from copilot_proxy.deploy.engine.accelerator import CPU, Backend
from copilot_proxy.deploy.progress import StepFailed, run_step, say
from copilot_proxy.errors import SetupError
from copilot_proxy.network.ports import require_free_port
from scripts.installer.arguments import anchor_arguments, anchor_environment
from scripts.installer.install import install
from scripts.installer.suite import run_suite
from scripts.installer.virtualenv import VirtualEnv

VENV = VirtualEnv(CHECKOUT)
DETACH = ("-d", "--detach")
LAUNCH_USAGE = """\
Usage: ./launch.sh [-d] [FLAG...]

Installs what is missing into .venv, then starts the stack that .env names. With no .env, it
serves a small model on this machine at http://127.0.0.1:5000.

  -d, --detach  Return once the server answers. ./shutdown.sh stops it.

Other flags, such as --model, --host, --port and --device, are those of `copilot-proxy serve`.

Example: ./launch.sh -d --model qwen2.5-coder-1.5b --port 5001"""
SHUTDOWN_USAGE = "./shutdown.sh takes no flags. It stops what ./launch.sh started, of either kind."


def launch(arguments: list[str]) -> None:
    if _wants_help(arguments):
        print(LAUNCH_USAGE, flush=True)
        if VENV.command.exists():
            subprocess.run([VENV.command, "serve", "--help"], check=False)
        return
    flags = [argument for argument in arguments if argument not in DETACH]
    config = Config.load(Path.cwd(), flags, find_settings_file(Path.cwd()))
    if config.profile:
        install(VENV, device=None)
        _hand_over("up", arguments)

    def check_port() -> None:
        # This spares a wait for the compiler. Later the port may be our own server's.
        if not VENV.command.exists():
            require_free_port(config.host, config.port_to_offer(config.host))

    install(
        VENV,
        device=_device(config) if config.engine == "embedded" else None,
        also_check=[check_port],
        while_building=lambda backend: _fetch_model(config, backend),
    )
    _hand_over("launch" if flags != arguments else "launch-and-follow", flags)


def setup(arguments: list[str]) -> None:
    install(VENV, device=None)
    _hand_over("setup", arguments)


def shutdown(arguments: list[str]) -> None:
    if _wants_help(arguments):
        print(SHUTDOWN_USAGE)
    elif arguments:
        raise SetupError(SHUTDOWN_USAGE)
    else:
        down(Path.cwd(), has_stopped_a_server=_stop_servers())


def _stop_servers() -> bool:
    if not VENV.command.exists():
        return False
    result = subprocess.run([VENV.command, "stop", "--all"], stdout=subprocess.PIPE, text=True)
    if has_stopped := result.stdout.startswith("Stopped"):
        print(result.stdout, end="")
    # A fault is shown, and must not keep Docker's stack from being stopped.
    return has_stopped


def test(arguments: list[str]) -> NoReturn:
    install(VENV, device="cpu", extras=["dev"])
    sys.exit(run_suite(VENV, arguments))


def _fetch_model(config: Config, backend: Backend) -> None:
    # The default model depends on the device, and llama.cpp is not there yet to be asked.
    settings = {**config.flags, PREFIX + "DEVICE": "cpu" if backend is CPU else "auto"}
    try:
        run_step("Fetching the model", [VENV.command, "pull"], RUN_DIR / "pull.log", settings)
    except StepFailed as error:
        say(f"{error}\nThe build goes on, and the server will try again.")


def _hand_over(command: str, arguments: list[str]) -> NoReturn:
    sys.stdout.flush()
    os.execv(VENV.command, [str(VENV.command), command, *arguments])


def _device(config: Config) -> str:
    device = (config.get(PREFIX + "DEVICE") or "auto").lower()
    if device not in ("auto", "cpu", "gpu"):
        raise SetupError(f"The device must be auto, cpu or gpu, not {device!r}.")
    return device


def _wants_help(arguments: list[str]) -> bool:
    return "-h" in arguments or "--help" in arguments


def main(caller: Path, script: str, arguments: list[str]) -> None:
    # As exceptions, these also end the build or the server that is being waited for.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        if script == "test":
            test(arguments)
        os.chdir(caller if own_settings_file(caller) else CHECKOUT)
        if not caller.samefile(Path.cwd()):
            anchor_environment(caller)
            arguments = anchor_arguments(arguments, caller)
        {"launch": launch, "setup": setup, "shutdown": shutdown}[script](arguments)
    except (SetupError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
