"""What `status` says of a running server."""

from contextlib import suppress
from typing import Any

import psutil
from rich.filesize import decimal

from copilot_proxy.network.client import NoAnswer, ask
from copilot_proxy.service.logs import log_path
from copilot_proxy.service.running import ServerRecord

TIMEOUT_SECONDS = 3
_COUNTS = "shown", "accepted", "inferred", "characters_saved"
_UNKNOWN = "unknown; the server did not tell"


def read_status(server: ServerRecord, api_key: str | None) -> dict[str, Any]:
    """Gather the server's status. A value that it does not tell is None."""
    days = _ask(server, "/v1/stats?days=1", "days", api_key)
    use = {count: sum(row[count] for row in days or ()) for count in _COUNTS}
    return {
        "state": "stopping" if server.is_stopping else server.state,
        "pid": server.pid,
        "url": server.url,
        "model": server.model,
        "device": server.device,
        "kernels": server.kernels,
        "memory_bytes": psutil.Process(server.pid).memory_info().rss,
        "workspaces": _ask(server, "/workspaces", "workspaces", api_key),
        "today": None if days is None else use,
        "keys_file": server.keys_file and str(server.keys_file),
        "log": str(log_path()) if server.is_background else None,
    }


def format_status(status: dict[str, Any]) -> str:
    workspaces, today = status["workspaces"], status["today"]
    unknown = _UNKNOWN if status["url"] else None
    rows = {
        "State": status["state"],
        "PID": status["pid"],
        "Address": status["url"],
        "Model": status["model"],
        "Device": status["device"],
        "Kernels": status["kernels"],
        "Memory": decimal(status["memory_bytes"], precision=0),
        "Workspaces": unknown if workspaces is None else _format_workspaces(workspaces),
        "Today": unknown if today is None else _format_use(**today),
        "Log": status["log"],
    }
    return "\n".join(f"{label:12}{value}" for label, value in rows.items() if value)


def _format_workspaces(workspaces: list[dict[str, Any]]) -> str:
    each = (f"{w['name']} ({w['state']}, {w['files']:,} files)" for w in workspaces)
    return ", ".join(each) or "none"


def _format_use(shown: int, accepted: int, inferred: int, characters_saved: int) -> str:
    return (
        f"{shown:,} shown, {accepted:,} accepted ({inferred:,} inferred), "
        f"{characters_saved:,} characters saved"
    )


def _ask(server: ServerRecord, route: str, field: str, api_key: str | None) -> Any:
    with suppress(NoAnswer):
        reply = server.url and ask(server.endpoint(api_key), route, seconds=TIMEOUT_SECONDS)
        return reply.json()[field] if reply and reply.is_success else None
    return None
