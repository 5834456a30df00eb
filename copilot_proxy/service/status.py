"""What `status` says of a running server."""

from typing import Any

import httpx
import psutil
from rich.filesize import decimal

from copilot_proxy.service.logs import log_path
from copilot_proxy.service.running import ServerRecord

TIMEOUT_SECONDS = 3
_COUNTS = "shown", "accepted", "inferred", "characters_saved"
_UNKNOWN = "unknown; a server with keys tells only --api-key"


def read_status(server: ServerRecord, api_key: str | None) -> dict[str, Any]:
    """What the server does not tell is None."""
    days = _ask(server, "/v1/stats?days=1", "days", api_key)
    use = {count: sum(row[count] for row in days or ()) for count in _COUNTS}
    return {
        "state": server.state,
        "pid": server.pid,
        "url": server.url,
        "model": server.model,
        "device": server.device,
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
    if not server.url:
        return None
    headers = {b"Authorization": f"Bearer {api_key.strip()}".encode()} if api_key else {}
    try:
        reply = httpx.get(
            server.url + route, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
        )
        return reply.raise_for_status().json()[field]
    except httpx.HTTPError:
        return None
