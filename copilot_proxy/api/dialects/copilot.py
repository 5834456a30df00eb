"""Copilot's additions to OpenAI's dialect: the `extra` object, and the routes of its start-up."""

import re

from fastapi import APIRouter, Request, Response
from pydantic import Field

from copilot_proxy.api.dialects.body import Integer, Json, Strict, Text
from copilot_proxy.api.dialects.openapi import document_example
from copilot_proxy.completion.request import Editor, Snippet

MAX_CONTEXT_ITEMS = 64
MAX_PATH_LENGTH = 4096

_PATH = re.compile(r"\APath: (.*)\n?")
_SNIPPET_HEADING = re.compile(r"^Compare (?:this snippet|these snippets) from (.*):\n", re.M)


class CopilotExtra(Strict):
    language: Text = ""
    next_indent: Integer | None = Field(None, ge=0)
    trim_by_indentation: bool = True
    context: list[Text] = Field(default_factory=list, max_length=MAX_CONTEXT_ITEMS)
    absolute_path: Text = Field("", max_length=MAX_PATH_LENGTH)

    def to_editor(self, repo: str) -> Editor:
        path = ""
        snippets: list[Snippet] = []
        for item in self.context:
            if named := _PATH.match(item):
                path, item = named[1], item[named.end() :]
            # Diagnostics and recent edits come under no heading of a file.
            parts = ["", *_SNIPPET_HEADING.split(item, maxsplit=MAX_CONTEXT_ITEMS)]
            snippets += map(Snippet, parts[::2], (text.strip("\n") for text in parts[1::2]))
        return Editor(
            language=self.language,
            repo=repo,
            path=path,
            absolute_path=self.absolute_path,
            snippets=tuple(snippet for snippet in snippets if snippet.text),
            next_indent=self.next_indent,
            ends_blocks=self.trim_by_indentation,
        )


router = APIRouter()


@router.get("/copilot_internal/v2/token", summary="Copilot's token")
async def token(request: Request) -> Json:
    """A placeholder token. The GitHub credential that comes with the call is never read."""
    base = str(request.base_url).rstrip("/")
    return {
        "token": "1",
        "expires_at": 2_600_000_000,
        "refresh_in": 900,
        # Without these, the client sends its completions and telemetry to GitHub.
        "endpoints": dict.fromkeys(["proxy", "api", "telemetry", "origin-tracker"], base),
    }


@router.get("/copilot_internal/user", summary="Copilot's account")
async def user() -> Json:
    """An account with no organisation, no quota and no chat."""
    return {
        "copilot_plan": "individual",
        "chat_enabled": False,
        "can_signup_for_limited": False,
        "organization_login_list": [],
        "organization_list": [],
    }


@router.get("/_ping", summary="Copilot's connection check")
async def ping() -> Json:
    """For Copilot's own check of its connection."""
    return {"status": "ok"}


@router.get("/models", summary="Copilot's list of models")
async def proxy_models() -> Json:
    """The models for next-edit suggestions, of which there are none."""
    return {"models": []}


@router.post(
    "/telemetry", summary="Copilot's telemetry", status_code=204, openapi_extra=document_example({})
)
async def drop_telemetry() -> Response:
    """Accepts telemetry and drops it."""
    return Response(status_code=204)
