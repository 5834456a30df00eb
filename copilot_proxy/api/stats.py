"""Editors report what became of a suggestion, each key reads its counts, and the owner all."""

import asyncio
from contextlib import suppress
from datetime import date, timedelta

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, ValidationError

from copilot_proxy.access.keyring import Keyring
from copilot_proxy.api.dialects.body import Integer, Json, Strict, validate
from copilot_proxy.api.dialects.openapi import document_body
from copilot_proxy.errors import Forbidden
from copilot_proxy.usage.keeper import Keeper
from copilot_proxy.usage.ledger import EventType, Ledger
from copilot_proxy.usage.team import team_stats

MAX_EVENT_BYTES = 4096  # the route answers strangers too
NOT_KEPT = "These counts are only in the server's memory; its log says why."


class Event(Strict):
    type: EventType = Field(
        description="It was shown, accepted or dismissed, or (`keep`) changed after acceptance."
    )
    completion_id: str = Field(description="The `id` of the reply, or of the next edit.")
    choice_index: Integer = Field(0, description="Which of the reply's choices.")
    characters: Integer | None = Field(
        None, ge=0, description="How much of the text was accepted so far, or is still kept."
    )


class StatsQuery(BaseModel):
    days: int = Field(30, ge=1, le=36_500)


def stats_routes(ledger: Ledger, keeper: Keeper, keyring: Keyring | None) -> APIRouter:
    router = APIRouter(lifespan=lambda _: keeper.saving())
    example: Json = {"type": "select", "completion_id": "cmpl-…", "choice_index": 0}

    @router.post(
        "/v1/events",
        summary="What became of a suggestion",
        openapi_extra=document_body(Event, example),
        response_class=Response,
    )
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

    @router.get("/v1/stats", summary="Your statistics")
    async def read_stats(request: Request) -> Json:
        """The caller's suggestions by day and language, for the last 30 days or `?days=N`."""
        if request.state.identity.is_anonymous:
            raise Forbidden("Statistics are kept only for the server's owner and for keys.")
        rows = await keeper.read(request.state.identity.id, str(_first_day(request)))
        warning = {"warning": NOT_KEPT} if keeper.is_failing else {}
        return {"today": str(date.today()), "days": rows, **warning}

    @router.get("/v1/stats/team", summary="The team's statistics")
    async def read_team_stats(request: Request) -> Json:
        """Each key's figures, for the last 30 days or `?days=N`. Only the owner may read them."""
        if not request.state.identity.is_owner:
            raise Forbidden("Only the server's owner may see the team's statistics.")
        first_day, names = _first_day(request), keyring.names() if keyring else {}
        counts, activity = await keeper.read_all(str(first_day))
        stats = await asyncio.to_thread(team_stats, counts, activity, names, first_day)
        stats.warning = NOT_KEPT if keeper.is_failing else None
        return stats.model_dump(mode="json")

    return router


def _first_day(request: Request) -> date:
    return date.today() - timedelta(validate(StatsQuery, dict(request.query_params)).days - 1)
