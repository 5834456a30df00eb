"""Editors report what became of a suggestion, and each key reads its own counts."""

from contextlib import suppress
from datetime import date, timedelta

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, ValidationError

from copilot_proxy.api.dialects.body import Integer, Json, Strict, validate
from copilot_proxy.api.dialects.openapi import document_body
from copilot_proxy.config.folders import state_folder
from copilot_proxy.errors import Forbidden
from copilot_proxy.usage.keeper import Keeper
from copilot_proxy.usage.ledger import EventType, Ledger
from copilot_proxy.usage.store import Store

MAX_EVENT_BYTES = 4096  # the route answers strangers too
NOT_KEPT = "These counts are only in the server's memory; its log says why."


class Event(Strict):
    type: EventType = Field(description="It was shown, accepted or dismissed.")
    completion_id: str = Field(description="The reply's `id`.")
    choice_index: Integer = Field(0, description="Which of the reply's choices.")
    characters: Integer | None = Field(
        None, ge=0, description="For a part accepted: how much of the text, in all so far."
    )


class StatsQuery(BaseModel):
    days: int = Field(30, ge=1, le=36_500)


def stats_routes(ledger: Ledger) -> APIRouter:
    keeper = Keeper(ledger, Store(state_folder() / "usage.sqlite3"))
    router = APIRouter(lifespan=lambda _: keeper.saving())
    example: Json = {"type": "select", "completion_id": "cmpl-…", "choice_index": 0}

    @router.post("/v1/events", openapi_extra=document_body(Event, example), response_class=Response)
    async def report_event(request: Request) -> Response:
        """Tabby's body. It counts if the completion was issued to this key, else it is dropped."""
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_EVENT_BYTES:
                return Response()
        with suppress(ValidationError):
            event = Event.model_validate_json(body)
            ledger.note_event(
                event.type,
                event.completion_id,
                owner=request.state.identity.id,
                choice_index=event.choice_index,
                characters=event.characters,
                is_one_line=request.query_params.get("select_kind") == "line",
            )
        return Response()

    @router.get("/v1/stats")
    async def read_stats(request: Request) -> Json:
        """The caller's suggestions by day and language, for the last 30 days or `?days=N`."""
        if request.state.identity.is_anonymous:
            raise Forbidden("Statistics are kept only for the server's owner and for keys.")
        days, today = validate(StatsQuery, dict(request.query_params)).days, date.today()
        rows = await keeper.read(request.state.identity.id, str(today - timedelta(days - 1)))
        warning = {"warning": NOT_KEPT} if keeper.is_failing else {}
        return {"today": str(today), "days": rows, **warning}

    return router
