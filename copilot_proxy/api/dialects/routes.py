"""The completion routes: each reads a body in its dialect, and answers in the same one."""

import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from hashlib import blake2b

from fastapi import APIRouter, Request, Response

from copilot_proxy.api.dialects import copilot, models, tabby, tokens
from copilot_proxy.api.dialects.body import Json, read_json, validate
from copilot_proxy.api.dialects.chat import ChatBody
from copilot_proxy.api.dialects.infill import InfillBody
from copilot_proxy.api.dialects.ollama import OllamaBody
from copilot_proxy.api.dialects.openai import CompletionBody
from copilot_proxy.api.dialects.openapi import document_body, document_example
from copilot_proxy.api.dialects.tabby import TabbyBody
from copilot_proxy.api.dialects.zed import read_rewrite
from copilot_proxy.api.reference import samples
from copilot_proxy.api.responses import event_stream, whole_json
from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.completion import Completion
from copilot_proxy.completion.request import Caller, Editor
from copilot_proxy.edits.predictor import EditPredictor
from copilot_proxy.usage.ledger import Ledger

Body = ChatBody | CompletionBody | InfillBody | TabbyBody

EDITOR_ID_HEADERS = ("x-editor-id", "vscode-sessionid")
TRUNCATION_HEADERS = ("X-Prompt-Truncated", "X-Suffix-Truncated")


async def answer(completer: Completer, http: Request, body: Body) -> Response:
    request, caller = body.to_request(), caller_of(http)
    is_editor = request.identifies_editor or caller.names_editor
    completion = await completer.start(replace(request, caller=caller, identifies_editor=is_editor))
    http.state.completion = completion  # for the log and the metrics
    dropped = zip(TRUNCATION_HEADERS, completion.num_dropped, strict=True)
    headers = {name: str(count) for name, count in dropped if count}
    note_sent = _count_use(http, body, completion)
    if not isinstance(body, TabbyBody) and body.stream:
        return await event_stream(http, _then(body.events(completion), note_sent), headers)
    response = await whole_json(http, body.reply(completion), headers)
    note_sent()
    return response


def dialect_routes(completer: Completer, predictor: EditPredictor) -> APIRouter:
    router = APIRouter()
    openai_body = document_body(CompletionBody, *samples.COMPLETION)

    @router.post("/v1/completions", summary="Complete code", openapi_extra=openai_body)
    async def complete(request: Request) -> Response:
        """OpenAI's body. Tabby's `segments` and Ollama's `options` are understood too."""
        body = _in_its_dialect(await read_json(request))
        if isinstance(body, CompletionBody) and (rewrite := read_rewrite(body)):
            reply = rewrite.reply(predictor, completer, caller_of(request))
            return await whole_json(request, reply, {})
        return await answer(completer, request, body)

    @router.post(
        "/v1/engines/{engine:path}/completions",
        summary="Complete code, by engine name",
        openapi_extra=openai_body,
    )
    async def complete_with_engine(engine: str, request: Request) -> Response:
        """Any engine name means the loaded model."""
        return await complete(request)

    @router.post(
        "/infill",
        summary="Fill in the middle",
        openapi_extra=document_body(InfillBody, *samples.INFILL),
    )
    async def infill(request: Request) -> Response:
        """llama.cpp's body, which llama.vim and llama.vscode send."""
        return await answer(completer, request, validate(InfillBody, await read_json(request)))

    @router.post(
        "/chat/completions",
        summary="Copilot's next-edit prompt",
        openapi_extra=document_example(samples.CHAT),
    )
    @router.post("/v1/chat/completions", include_in_schema=False)
    async def complete_next_edit(request: Request) -> Response:
        """Only for Copilot's next-edit prompt, which gets a completion at its cursor."""
        return await answer(completer, request, validate(ChatBody, await read_json(request)))

    router.include_router(models.routes(completer.engine))
    router.include_router(tokens.routes(completer.engine))
    router.include_router(copilot.router)
    router.include_router(tabby.routes(completer))
    return router


def _in_its_dialect(fields: Json) -> Body:
    if fields.get("segments") is not None and fields.get("prompt") is None:
        return validate(TabbyBody, fields)
    if isinstance(fields.get("options"), dict):
        return validate(OllamaBody, fields)
    return validate(CompletionBody, fields)


def _count_use(http: Request, body: Body, completion: Completion) -> Callable[[], None]:
    """Enter the request in the ledger, and return what to call once its text has been sent."""
    ledger: Ledger = http.app.state.ledger
    request, caller = completion.request, completion.request.caller
    prefix, editor = request.prompts[0], request.editor or Editor()
    is_wanted = http.headers.get("x-count-use", "").lower() != "false"
    if (
        not is_wanted
        or http.state.identity.is_anonymous
        or request.echo
        or not isinstance(prefix, str)
    ):
        return lambda: None
    entry = ledger.note_request(
        completion.id,
        completion.texts,
        owner=caller.owner,
        editor_id=caller.editor_id if request.editor or request.identifies_editor else None,
        prefix=prefix,
        language=editor.language,
        path=editor.path,
        is_ahead=caller.is_speculative,
        may_be_ahead=isinstance(body, InfillBody),  # llama.vim thinks ahead, and does not say when
        reported_events=re.findall(r"\w+", http.headers.get("x-reported-events", "")),
    )
    http.state.is_awaited = not entry.is_ahead  # its time is then a wait, in the statistics
    return lambda: ledger.note_sent(entry)


async def _then(
    events: AsyncGenerator[Json, None], finish: Callable[[], None]
) -> AsyncGenerator[Json, None]:
    """Pass the events on, and then call `finish`.

    It is called after a hang-up too: some editors end a block themselves, and show what they have.
    """
    try:
        async with aclosing(events):
            async for event in events:
                yield event
    finally:
        finish()


def caller_of(http: Request) -> Caller:
    def is_set(header: str) -> bool:
        return http.headers.get(header, "").lower() == "true"

    named = next(filter(None, map(http.headers.get, EDITOR_ID_HEADERS)), None)
    # Most plug-ins send no id, and one person seldom runs the same one twice at one address.
    editor = named or f"{http.client.host if http.client else ''} {http.headers.get('user-agent')}"
    return Caller(
        owner=http.state.identity.id,
        workspaces=http.state.identity.workspaces,
        editor_id=blake2b(editor.encode(), digest_size=8).hexdigest(),
        names_editor=named is not None,
        is_speculative=is_set("x-copilot-speculative"),
        wants_full_context=is_set("x-full-context"),
    )
