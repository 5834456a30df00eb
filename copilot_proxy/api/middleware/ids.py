"""Gives every reply a request id, and logs each request under it."""

import json
import logging
import re
import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime, timezone
from typing import Any

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from copilot_proxy.monitoring.metrics import Metrics
from copilot_proxy.monitoring.record import CLIENT_LEFT, RequestRecord
from copilot_proxy.usage.keeper import Keeper

request_log = logging.getLogger("copilot_proxy.requests")

_SAFE_ID = re.compile(r"[!-~]{1,128}")
# Programs ask for these every few seconds, so only their failures are logged.
_POLLED = {"/health", "/metrics", "/playground/server"}


class RequestIds:
    def __init__(self, app: ASGIApp, metrics: Metrics, keeper: Keeper) -> None:
        self._app = app
        self._metrics = metrics
        self._keeper = keeper

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started_at, state = time.perf_counter(), scope.setdefault("state", {})
        given_id = Headers(scope=scope).get("x-request-id", "")
        request_id = given_id if _SAFE_ID.fullmatch(given_id) else str(uuid.uuid4())
        record = RequestRecord(id=request_id, method=scope["method"])

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                _note_start(record, message["status"], time.perf_counter() - started_at, state)
                # Without the second, Copilot hides our error and blames a firewall.
                names = b"x-request-id", b"x-github-request-id"
                ids = [(name, request_id.encode()) for name in names]
                message["headers"] = [*message.get("headers", ()), *ids]
            elif not message.get("more_body") and record.status != CLIENT_LEFT:
                record.outcome = "ok"
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            # The route's pattern and not the path, which may hold a key.
            record.route = getattr(scope.get("route"), "path", None)
            _note_end(record, time.perf_counter() - started_at, state)
            self._metrics.observe(record)
            is_wait = record.outcome == "ok" and state.get("is_awaited")
            if is_wait or record.key_name:
                self._keeper.note_use(state["identity"].id, record.seconds if is_wait else None)
            _log(record)


def _note_start(
    record: RequestRecord, status: int, seconds: float, state: Mapping[str, Any]
) -> None:
    record.status = status
    if status == 200 and (completion := state.get("completion")):
        # A stream begins with its first token, and a whole reply after its last.
        record.first_token_seconds = max(seconds - completion.timings.generation, 0)


def _note_end(record: RequestRecord, seconds: float, state: Mapping[str, Any]) -> None:
    record.seconds, record.fault = seconds, state.get("fault")
    if identity := state.get("identity"):  # a request that the guard refused has none
        record.key_name = identity.key_name
    if record.status != CLIENT_LEFT and (record.fault or record.status >= 400):
        record.outcome = "error"
    if record.first_token_seconds is not None:
        completion = state["completion"]
        record.timings, record.usage = completion.timings, completion.usage
        record.is_typed_through = completion.is_typed_through


def _log(record: RequestRecord) -> None:
    is_logged = not (record.route in _POLLED and record.status == 200)
    if is_logged and request_log.isEnabledFor(logging.INFO):
        fields = {name: value for name, value in _fields(record).items() if value is not None}
        request_log.info("%s", json.dumps(fields, separators=(",", ":")))


def _fields(record: RequestRecord) -> dict[str, object]:
    kind, message = record.fault or (None, None)
    seconds = {"total": record.seconds, "first_token": record.first_token_seconds}
    seconds |= record.timings._asdict() if record.timings else {}
    return {
        "time": datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
        "id": record.id,
        "method": record.method,
        "route": record.route,
        "key": record.key_name,
        "status": record.status,
        "outcome": record.outcome,
        "error": kind,
        "message": message,
        **{f"{name}_ms": round(s * 1000, 1) for name, s in seconds.items() if s is not None},
        **(asdict(record.usage) if record.usage else {}),
        "typed_through": record.is_typed_through or None,
    }
