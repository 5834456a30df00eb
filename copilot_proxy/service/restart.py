"""Starts a running server anew, with the settings that it was started with."""

import psutil

from copilot_proxy.access.keys import read_keys
from copilot_proxy.config.folders import config_folder
from copilot_proxy.errors import SetupError
from copilot_proxy.service import control, login
from copilot_proxy.service.keys_in_use import choose_keys_file, names_of
from copilot_proxy.service.launch import service_file
from copilot_proxy.service.running import ServerRecord


def restart(server: ServerRecord) -> ServerRecord:
    if not (server.is_background and server.launch):
        raise SetupError(
            f"The server (pid {server.pid}) was started by `serve`, in a terminal or by a program "
            "that looks after it. Restart it there."
        )
    # Keys that were added meanwhile outrank a --no-keys.
    launch = server.launch.with_flags({"no_keys": False}) if server.has_keys else server.launch
    # Files are read anew, and a fault in one must not cost the server that still runs.
    settings = launch.settings()
    names = names_of(settings.port, is_background=True)
    if keys_file := choose_keys_file(settings, names, config_folder()):
        read_keys(keys_file)
    with control.restart_lock():
        if not server.is_alive:
            raise SetupError("The server has just stopped, or been restarted.")
        if psutil.Process(server.pid).cmdline()[-1] == str(service_file()):
            # Only a process that the service manager starts is started again after a crash.
            return login.install(launch)[1]
        return control.restart(server, launch)
