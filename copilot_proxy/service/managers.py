"""How each system is told to run a command at login."""

import getpass
import os
import plistlib
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

from copilot_proxy.config.folders import NAME, config_folder, state_folder
from copilot_proxy.errors import SetupError
from copilot_proxy.service.launch import HUGE_PAGES
from copilot_proxy.service.logs import log_path

DESCRIPTION = "copilot-proxy, a code-completion server"
RESTART_SECONDS, STOP_SECONDS = 10, 30
MAX_STARTS, STARTS_SECONDS = 5, 300
_UNDER_LAUNCHD = "STARTED_BY_LAUNCHD"


class Manager(NamedTuple):
    path: Path
    content: bytes
    enable: list[list[str]]  # commands, which also start the server
    disable: list[list[str]]


def manager_for(command: Sequence[str], platform: str = sys.platform) -> Manager:
    if platform not in _MANAGERS:
        raise SetupError(f"On {platform}, add `copilot-proxy start` to what runs at login.")
    return _MANAGERS[platform](command)


def limit_restarts() -> None:
    """Refuse one start too many, as systemd does. launchd would go on for ever."""
    if not os.environ.get(_UNDER_LAUNCHD):
        return
    path, now = _starts_file(), int(time.time())
    starts = map(int, re.findall(rb"\d+", path.read_bytes()) if path.exists() else ())
    recent = [start for start in starts if 0 <= now - start < STARTS_SECONDS]
    if len(recent) >= MAX_STARTS:
        raise SetupError(
            f"The server has been started {MAX_STARTS} times in {STARTS_SECONDS // 60} minutes, so "
            "it stays down until the next login. `copilot-proxy start` tries again now."
        )
    path.write_text(" ".join(map(str, [*recent, now])))


def forget_restarts() -> None:
    _starts_file().unlink(missing_ok=True)


def _starts_file() -> Path:
    return state_folder() / "starts-v1"


def _systemd(command: Sequence[str]) -> Manager:
    unit, systemctl = f"{NAME}.service", ["systemctl", "--user"]
    program, *arguments = map(_quoted_for_systemd, command)
    # It expands variables in the arguments, but not in the program's path.
    words = [program, *(argument.replace("$", "$$") for argument in arguments)]
    text = f"""\
[Unit]
Description={DESCRIPTION}
StartLimitIntervalSec={STARTS_SECONDS}
StartLimitBurst={MAX_STARTS}

[Service]
ExecStart={" ".join(words)}
WorkingDirectory={str(config_folder()).replace("%", "%%")}
Environment={" ".join(map("=".join, HUGE_PAGES.items()))}
Restart=on-failure
RestartSec={RESTART_SECONDS}
TimeoutStopSec={STOP_SECONDS}

[Install]
WantedBy=default.target
"""
    path = config_folder().parent / "systemd/user" / unit
    return Manager(
        path,
        text.encode(),
        # By its path, which systemd links to if its own XDG_CONFIG_HOME is not this shell's.
        enable=[[*systemctl, "enable", str(path)], [*systemctl, "restart", unit]],
        disable=[[*systemctl, "disable", "--now", unit], [*systemctl, "reset-failed", unit]],
    )


def _quoted_for_systemd(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _launchd(command: Sequence[str]) -> Manager:
    label, domain = f"local.{NAME}", f"gui/{os.getuid()}"
    agent = {
        "Label": label,
        "ProgramArguments": list(command),
        "WorkingDirectory": str(config_folder()),
        "RunAtLoad": True,
        # Not after an error, which may come before limit_restarts can count it.
        "KeepAlive": {"Crashed": True},
        "EnvironmentVariables": {_UNDER_LAUNCHD: "1"},
        "StandardErrorPath": str(log_path()),  # for a failure before the server opens its log
        "ThrottleInterval": RESTART_SECONDS,
        "ExitTimeOut": STOP_SECONDS,
        "ProcessType": "Interactive",  # any other kind has its CPU throttled
    }
    path = Path.home() / "Library/LaunchAgents" / f"{label}.plist"
    return Manager(
        path,
        plistlib.dumps(agent),
        enable=[["launchctl", "bootstrap", domain, str(path)]],
        disable=[["launchctl", "bootout", f"{domain}/{label}"]],
    )


def _task_scheduler(command: Sequence[str]) -> Manager:
    user = "\\".join(filter(None, [os.environ.get("USERDOMAIN"), getpass.getuser()]))
    program = command[0].replace("python.exe", "pythonw.exe")  # which opens no console
    # By default a task ends after three days or on battery, and runs at a low priority.
    text = f"""\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>{DESCRIPTION}</Description></RegistrationInfo>
  <Triggers><LogonTrigger><UserId>{escape(user)}</UserId></LogonTrigger></Triggers>
  <Principals>
    <Principal id="Author">
      <UserId>{escape(user)}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>4</Priority>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>{escape(program)}</Command>
      <Arguments>{escape(subprocess.list2cmdline(command[1:]))}</Arguments>
      <WorkingDirectory>{escape(str(config_folder()))}</WorkingDirectory>
    </Exec>
  </Actions>
</Task>
"""
    path = config_folder() / "task.xml"
    return Manager(
        path,
        text.encode("utf-16"),
        enable=[
            ["schtasks", "/Create", "/F", "/TN", NAME, "/XML", str(path)],
            ["schtasks", "/Run", "/TN", NAME],
        ],
        disable=[["schtasks", "/Delete", "/F", "/TN", NAME]],
    )


_MANAGERS = {"linux": _systemd, "darwin": _launchd, "win32": _task_scheduler}
