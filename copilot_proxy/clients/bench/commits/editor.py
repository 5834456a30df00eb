"""An editor with no screen: it talks to a language server's process, as Neovim would."""

from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path
from typing import Any

from lsprotocol.types import MessageType, Position
from pygls.client import JsonRPCClient
from pygls.exceptions import JsonRpcException, JsonRpcMethodNotFound
from pygls.protocol import JsonRPCProtocol
from pygls.protocol.json_rpc import JsonRPCNotification, JsonRPCResponseMessage
from pygls.uris import to_fs_path

from copilot_proxy.clients.bench.commits.person import Suggestion
from copilot_proxy.clients.evaluation.parsing import LANGUAGES
from copilot_proxy.clients.lsp.next_edit import INLINE_EDIT, REFUSED_EDIT
from copilot_proxy.clients.lsp.positions import offset_of
from copilot_proxy.errors import SetupError

Json = dict[str, Any]

ENCODING = "utf-32"  # a position then counts characters, as Python does


class _PlainJson(JsonRPCProtocol):
    """Leaves results as dictionaries: pygls would define a new class for each object."""

    def structure_message(self, data: Json) -> Any:
        if "jsonrpc" in data and "result" in data:
            return JsonRPCResponseMessage(**data)
        if "jsonrpc" in data and "id" not in data:
            return JsonRPCNotification(**data)
        return super().structure_message(data)


class LspEditor:
    def __init__(self, root: Path, pause: Callable[[], Awaitable[None]]) -> None:
        self._root, self._pause = root, pause
        self._client = JsonRPCClient(_PlainJson)
        self._texts: dict[str, str] = {}
        self._versions = count(1)
        self._command: Json | None = None  # of the latest suggestion
        self._failure = ""

        @self._client.feature("window/showMessage")
        def note_failure(told: Json) -> None:
            # A server that fails would otherwise be scored as one that has nothing to say.
            if told["type"] == MessageType.Warning and "secrets" not in told["message"]:
                self._failure = told["message"]

    async def start(self, command: list[str], **process_options: Any) -> None:
        await self._client.start_io(*command, **process_options)
        await self._request(
            "initialize",
            rootUri=self._root.as_uri(),
            capabilities={"general": {"positionEncodings": [ENCODING]}},
            # In a folder that is not trusted, the language server does not offer to index it.
            initializationOptions={"isTrusted": False, "drawsNextEdits": True},
        )
        self._notify("initialized")

    async def stop(self) -> None:
        self._notify("exit")
        await self._client.stop()  # type: ignore[no-untyped-call]

    async def pause(self) -> None:
        await self._pause()

    def open(self, path: str, text: str) -> None:
        self._texts[path] = text
        document = {"languageId": LANGUAGES[Path(path).suffix], "version": 0, "text": text}
        self._notify("textDocument/didOpen", textDocument=self._document(path) | document)

    def close_all(self) -> None:
        for path in self._texts:
            self._notify("textDocument/didClose", textDocument=self._document(path))
        self._texts.clear()

    def replace(self, path: str, start: int, end: int, text: str) -> None:
        span = {"start": self._position(path, start), "end": self._position(path, end)}
        self._notify(
            "textDocument/didChange",
            textDocument=self._document(path) | {"version": next(self._versions)},
            contentChanges=[{"range": span, "text": text}],
        )
        self._texts[path] = self._texts[path][:start] + text + self._texts[path][end:]

    async def ghost_text(self, path: str, cursor: int) -> Suggestion | None:
        found = (await self._ask("textDocument/inlineCompletion", path, cursor)).get("items")
        return self._suggestion(path, found[0], found[0]["insertText"]) if found else None

    async def next_edit(self, path: str, cursor: int) -> Suggestion | None:
        found = (await self._ask(INLINE_EDIT, path, cursor)).get("edits")
        if not found:
            return None
        file = Path(to_fs_path(found[0]["textDocument"]["uri"]) or "")
        return self._suggestion(file.relative_to(self._root).as_posix(), found[0], found[0]["text"])

    async def answer(self, *, accepts: bool) -> None:
        if self._command:
            name, arguments = self._command["command"], self._command["arguments"]
            command = name if accepts else REFUSED_EDIT
            await self._request("workspace/executeCommand", command=command, arguments=arguments)

    async def _ask(self, method: str, path: str, cursor: int) -> Json:
        document, position = self._document(path), self._position(path, cursor)
        automatic = {"triggerKind": 2}
        return await self._request(
            method, textDocument=document, position=position, context=automatic
        )

    def _suggestion(self, path: str, item: Json, new_text: str) -> Suggestion:
        text = self._texts.get(path) or (self._root / path).read_text("utf-8-sig")
        ends = (Position(**item["range"][name]) for name in ("start", "end"))
        start, end = (offset_of(text, position, ENCODING) for position in ends)
        self._command = item.get("command")
        return Suggestion(path, start, end, new_text.replace("\r\n", "\n"), item.get("source", ""))

    def _document(self, path: str) -> Json:
        return {"uri": (self._root / path).as_uri()}

    def _position(self, path: str, offset: int) -> Json:
        text = self._texts[path]
        line_start = text.rfind("\n", 0, offset) + 1
        return {"line": text.count("\n", 0, offset), "character": offset - line_start}

    async def _request(self, method: str, **params: object) -> Json:
        """Return {} if the server lacks the method, as one from before the next edit does."""
        try:
            result = await self._client.protocol.send_request_async(method, params)
        except JsonRpcMethodNotFound:
            return {}
        except (JsonRpcException, RuntimeError) as error:
            raise SetupError(f"The language server failed at {method}: {error}") from None
        if self._failure:
            raise SetupError(f"The language server says: {self._failure}")
        return result or {}

    def _notify(self, method: str, **params: object) -> None:
        self._client.protocol.notify(method, params)
