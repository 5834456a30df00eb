"""Asks, until it has an answer for each folder, whether the local server may index it."""

import hashlib
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from copilot_proxy.clients.lsp.status import Status
from copilot_proxy.config.files import write_private
from copilot_proxy.config.folders import config_folder
from copilot_proxy.config.workspaces import add_workspace, read_workspaces, why_unfit
from copilot_proxy.errors import SetupError

YES, NO = types.MessageActionItem("Index it"), types.MessageActionItem("No")


class Consent:
    def __init__(self, server: LanguageServer, status: Status) -> None:
        self._server = server
        self._status = status
        self._seen: set[str] = set()

    async def seek(self, folder_uri: str) -> None:
        if folder_uri in self._seen or not (path := to_fs_path(folder_uri)):
            return
        self._seen.add(folder_uri)
        try:
            if _needs_asking(folder := _real(path)):
                await self._ask(folder)
        except (SetupError, OSError) as error:
            self.refuse(str(error))

    def index(self, folder_uri: str | None) -> None:
        """Index a folder at the user's own command, whatever they answered before."""
        try:
            if not (path := folder_uri and to_fs_path(folder_uri)):
                raise SetupError("Open a folder first.")
            add_workspace(folder := _real(path))
            _remember(folder)
        except (SetupError, OSError) as error:
            self.refuse(str(error))
        else:
            self._status.tell(f"Indexing {folder}. `copilot-proxy workspace remove` undoes this.")

    def refuse(self, reason: str) -> None:
        self._status.tell(f"Not indexed: {reason}", types.MessageType.Warning)

    async def _ask(self, folder: Path) -> None:
        question = (
            f"Index {folder}, so that suggestions know this project? The index stays on this "
            "machine, and only your own requests draw on it."
        )
        request = types.ShowMessageRequestParams(types.MessageType.Info, question, [YES, NO])
        try:
            answer = await self._server.window_show_message_request_async(request)
        except JsonRpcException:  # Helix cannot ask
            self._status.tell("To index this project, run `copilot-proxy workspace add .` in it.")
        else:
            if answer is None:  # dismissed, so the next session asks again
                return
            if answer == YES:
                add_workspace(folder)
        _remember(folder)


def _real(path: str) -> Path:
    return Path(path).resolve()


def _needs_asking(folder: Path) -> bool:
    if why_unfit(folder) or _mark_of(folder).exists():
        return False
    return not any(folder.is_relative_to(listed) for listed in read_workspaces())


def _remember(folder: Path) -> None:
    """Note that the user was asked. A yes counts too, or `workspace remove` would undo it."""
    write_private(_mark_of(folder), b"")


def _mark_of(folder: Path) -> Path:
    """Return the folder's own empty file. Two editors then never write to the same one."""
    return config_folder() / "asked-v1" / hashlib.sha256(bytes(folder)).hexdigest()
