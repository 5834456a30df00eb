"""The playground: the page at /, and the three calls that it makes."""

from dataclasses import asdict

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, HttpUrl

from copilot_proxy.api.dialects.body import Json, read_json, validate
from copilot_proxy.api.dialects.openai import CompletionBody
from copilot_proxy.api.dialects.routes import answer
from copilot_proxy.api.playground import pages
from copilot_proxy.api.playground.trace import TracedBody
from copilot_proxy.completion.completer import Completer
from copilot_proxy.editor_setups.setups import KEY_PLACEHOLDER, setups


class SetupsQuery(BaseModel):
    url: HttpUrl  # only the browser knows the scheme and the path prefix that lead here


def playground_routes(completer: Completer) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    router.include_router(pages.router)

    @router.get("/playground/server")
    async def describe_server() -> Json:
        await completer.check_health()
        model = await completer.engine.describe()
        min_confidence = completer.restraint.min_confidence if model.abilities.logprobs else None
        return {
            "model": model.name,
            "engine": model.engine_name,
            "context": model.context_length,
            "min_confidence": min_confidence,
        }

    @router.get("/playground/setups")
    async def list_setups(request: Request) -> Json:
        url = validate(SetupsQuery, dict(request.query_params)).url
        model = await completer.engine.describe()
        key = KEY_PLACEHOLDER if request.state.identity.key_name else None
        found = setups(str(url).rstrip("/"), model=model.name, key=key)
        return {name: asdict(setup) for name, setup in found.items()}

    @router.post("/playground/completions")
    async def complete(request: Request) -> Response:
        """Complete as /v1/completions does, and add a `trace` unless the caller is anonymous."""
        body = CompletionBody if request.state.identity.is_anonymous else TracedBody
        return await answer(completer, request, validate(body, await read_json(request)))

    return router
