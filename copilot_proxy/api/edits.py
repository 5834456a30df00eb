"""The route for the next edit."""

import re
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import AfterValidator, Field

from copilot_proxy.api.dialects.body import Integer, Json, Strict, Text, read_json, validate
from copilot_proxy.api.dialects.openapi import document_body
from copilot_proxy.api.dialects.routes import caller_of
from copilot_proxy.api.reference import samples
from copilot_proxy.api.responses import whole_json
from copilot_proxy.edits.predictor import EditPredictor
from copilot_proxy.edits.request import MIN_CONFIDENCE, EditRequest, Snapshot
from copilot_proxy.errors import InvalidRequest

MAX_SNAPSHOTS, MAX_FILES, MAX_REFUSED = 16, 32, 1024
MAX_PATH_LENGTH, MAX_TEXT_LENGTH = 4096, 500_000  # characters


def _as_lines(text: str) -> str:
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"A file may be at most {MAX_TEXT_LENGTH} characters long")
    return re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))


def _as_path(path: str) -> str:
    if not 0 < len(path) <= MAX_PATH_LENGTH or "\0" in path:
        raise ValueError(f"A path has from 1 to {MAX_PATH_LENGTH} characters, and no NUL")
    return path


class FileText(Strict):
    path: Annotated[Text, AfterValidator(_as_path)] = Field(
        description="The file's path, with forward slashes: within the project, or absolute."
    )
    text: Annotated[Text, AfterValidator(_as_lines)] = Field(description="The file's whole text.")


class NextEditBody(FileText):
    line: Integer = Field(ge=0, description="The cursor's line, from 0.")
    language: Text = Field("", description="The editor's id for it. Else the extension tells it.")
    history: list[FileText] = Field(
        [],
        max_length=MAX_SNAPSHOTS,
        description="Each edited file's text before each burst of typing, oldest first.",
    )
    files: list[FileText] = Field(
        [], max_length=MAX_FILES, description="The other open files, as they are now."
    )
    refused: list[Text] = Field(
        [], max_length=MAX_REFUSED, description="The ids of the offers that the user dismissed."
    )
    other_files: bool = Field(False, description="Whether the edit may lie in another file.")
    min_confidence: float = Field(
        MIN_CONFIDENCE, ge=0, le=1, description="The chance of being right that an offer needs."
    )

    def to_request(self) -> EditRequest:
        texts = {file.path: file.text for file in (*self.files, self)}
        if self.line > self.text.count("\n"):
            raise InvalidRequest("line: it lies past the end of the text.", param="line")
        if any(snapshot.path not in texts for snapshot in self.history):
            message = "history: each path must be the request's own, or one in files."
            raise InvalidRequest(message, param="history")
        return EditRequest(
            path=self.path,
            line=self.line,
            texts=texts,
            history=[Snapshot(file.path, file.text) for file in self.history],
            language=self.language,
            refused=frozenset(self.refused),
            reaches_other_files=self.other_files,
            min_confidence=self.min_confidence,
        )


def edit_routes(predictor: EditPredictor) -> APIRouter:
    router = APIRouter()

    @router.post(
        "/v1/next-edit",
        summary="Next edit",
        openapi_extra=document_body(NextEditBody, *samples.NEXT_EDIT),
    )
    async def next_edit(http: Request) -> Response:
        """Offers the edit that follows from the user's last ones: `new` lines in place of `old`."""
        request = validate(NextEditBody, await read_json(http)).to_request()
        identity, ledger = http.state.identity, http.app.state.ledger

        async def reply() -> Json:
            offer = await predictor.next_edit(request, caller_of(http))
            if offer and not identity.is_anonymous:
                ledger.note_edit(
                    offer.id, owner=identity.id, language=request.language, path=offer.path
                )
            return {"edit": offer and asdict(offer)}

        return await whole_json(http, reply(), {})

    return router
