"""Tabby's dialect: `segments` in place of a prompt, and what its plug-ins call at start-up."""

from dataclasses import replace
from importlib.metadata import version
from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from copilot_proxy.api.dialects.body import Json, Strict, Text
from copilot_proxy.api.dialects.openai import SamplingFields, whole_reply
from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.completion import Completion
from copilot_proxy.completion.request import CompletionRequest, Editor, Snippet

# Plug-ins ask no older server for its settings, and so would go on reporting their use to Tabby.
API_VERSION = "0.9.0"
MAX_SNIPPETS = 64
BY_HAND = 0.8  # the temperature is all that marks a request that the user asked for


class TabbySnippet(Strict):
    filepath: Text = ""
    body: Text


class Segments(Strict):
    prefix: Text
    suffix: Text = ""
    filepath: Text = ""
    git_url: Text = ""
    declarations: list[TabbySnippet] = Field([], max_length=MAX_SNIPPETS)
    relevant_snippets_from_changed_files: list[TabbySnippet] = Field([], max_length=MAX_SNIPPETS)
    relevant_snippets_from_recently_opened_files: list[TabbySnippet] = Field(
        [], max_length=MAX_SNIPPETS
    )


class DebugOptions(Strict):
    raw_prompt: None = None  # would replace the segments


class TabbyBody(SamplingFields):
    segments: Segments
    language: Text = ""
    mode: Literal["standard"] = "standard"
    debug_options: DebugOptions | None = None

    def to_request(self) -> CompletionRequest:
        segments = self.segments
        snippets = (
            *segments.declarations,
            *segments.relevant_snippets_from_changed_files,
            *segments.relevant_snippets_from_recently_opened_files,
        )
        editor = Editor(
            language=self.language,
            # Only the name: the rest of a remote's URL may hold a password.
            repo=segments.git_url.rstrip("/").rpartition("/")[2].removesuffix(".git"),
            path=segments.filepath,
            snippets=tuple(Snippet(snippet.filepath, snippet.body) for snippet in snippets),
        )
        request = self.to_editor_request(segments.prefix, segments.suffix, editor)
        is_by_hand = self.min_confidence is None and request.sampling.temperature >= BY_HAND
        return replace(request, min_confidence=0) if is_by_hand else request

    async def reply(self, completion: Completion) -> Json:
        """Tabby's reply is a part of OpenAI's."""
        return await whole_reply(completion)


def routes(completer: Completer) -> APIRouter:
    router = APIRouter()
    described = f"{API_VERSION} (copilot-proxy {version('copilot-proxy')})"

    @router.get("/v1/health", summary="Tabby's health check")
    async def tabby_health() -> Json:
        """Answers the health check of Tabby plug-ins, if a completion can be served."""
        await completer.check_health()
        model = await completer.engine.describe()
        return {"model": model.name, "version": {"git_describe": described}}

    @router.get("/v1beta/server_setting", summary="Tabby's settings")
    async def tabby_settings() -> Json:
        """Tells Tabby plug-ins to turn their telemetry off."""
        return {"disable_client_side_telemetry": True}

    return router
