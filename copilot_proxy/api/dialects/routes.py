"""From an HTTP request, in any dialect, to its completion and back."""

import time
from dataclasses import replace
from hashlib import blake2b

from fastapi import APIRouter, Request, Response

from copilot_proxy.api.dialects import copilot, tabby
from copilot_proxy.api.dialects.body import Json, read_json, validate
from copilot_proxy.api.dialects.infill import InfillBody
from copilot_proxy.api.dialects.ollama import OllamaBody
from copilot_proxy.api.dialects.openai import CompletionBody
from copilot_proxy.api.dialects.openapi import document_body
from copilot_proxy.api.dialects.tabby import TabbyBody
from copilot_proxy.api.responses import event_stream, whole_json
from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.request import Caller

Body = CompletionBody | InfillBody | TabbyBody

EDITOR_ID_HEADERS = ("x-editor-id", "vscode-sessionid")
TRUNCATION_HEADERS = ("X-Prompt-Truncated", "X-Suffix-Truncated")


async def answer(completer: Completer, http: Request, body: Body) -> Response:
    request, caller = body.to_request(), _caller(http)
    is_editor = request.identifies_editor or caller.names_editor
    completion = await completer.start(replace(request, caller=caller, identifies_editor=is_editor))
    http.state.completion = completion  # for the log and the metrics
    dropped = zip(TRUNCATION_HEADERS, completion.num_dropped, strict=True)
    headers = {name: str(count) for name, count in dropped if count}
    if not isinstance(body, TabbyBody) and body.stream:
        return await event_stream(http, body.events(completion), headers)
    return await whole_json(http, body.reply(completion), headers)


def dialect_routes(completer: Completer) -> APIRouter:
    router, started_at = APIRouter(), int(time.time())
    openai_body = document_body(CompletionBody, {"prompt": "def hello():", "temperature": 0})
    example: Json = {"input_prefix": "def add(a, b):\n", "input_suffix": "\n", "n_predict": 16}

    @router.post("/v1/completions", openapi_extra=openai_body)
    async def complete(request: Request) -> Response:
        """OpenAI's body. Tabby's `segments` and Ollama's `options` are understood too."""
        return await answer(completer, request, _in_its_dialect(await read_json(request)))

    @router.post("/v1/engines/{engine:path}/completions", openapi_extra=openai_body)
    async def complete_with_engine(engine: str, request: Request) -> Response:
        """Any engine name means the loaded model."""
        return await complete(request)

    @router.post("/infill", openapi_extra=document_body(InfillBody, example))
    async def infill(request: Request) -> Response:
        return await answer(completer, request, validate(InfillBody, await read_json(request)))

    @router.get("/v1/models")
    async def list_models() -> Json:
        model = await completer.engine.describe()
        entry = {"id": model.name, "object": "model", "created": started_at, "owned_by": "local"}
        return {"object": "list", "data": [entry | {"context_length": model.context_length}]}

    router.include_router(copilot.router)
    router.include_router(tabby.routes(completer))
    return router


def _in_its_dialect(fields: Json) -> Body:
    if fields.get("segments") is not None and fields.get("prompt") is None:
        return validate(TabbyBody, fields)
    if isinstance(fields.get("options"), dict):
        return validate(OllamaBody, fields)
    return validate(CompletionBody, fields)


def _caller(http: Request) -> Caller:
    def is_set(header: str) -> bool:
        return http.headers.get(header, "").lower() == "true"

    named = next(filter(None, map(http.headers.get, EDITOR_ID_HEADERS)), None)
    # Most plug-ins send no id, and one person seldom runs the same one twice at one address.
    editor = named or f"{http.client.host if http.client else ''} {http.headers.get('user-agent')}"
    return Caller(
        owner=getattr(http.state, "owner", ""),
        editor_id=blake2b(editor.encode(), digest_size=8).hexdigest(),
        names_editor=named is not None,
        is_speculative=is_set("x-copilot-speculative"),
        wants_full_context=is_set("x-full-context"),
    )
