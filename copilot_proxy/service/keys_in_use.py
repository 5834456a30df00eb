"""Which keys file a server reads. One that had keys never comes up without them by accident."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from copilot_proxy.access.keyring import Keyring
from copilot_proxy.access.keys import read_keys
from copilot_proxy.config.files import write_private
from copilot_proxy.config.folders import config_folder
from copilot_proxy.config.sources import DEFAULT_KEYS_FILE, keys_file_in
from copilot_proxy.errors import SetupError
from copilot_proxy.service.launch import Launch, last_start_file
from copilot_proxy.service.running import Registration, running_servers
from copilot_proxy.settings import Settings, load_settings

logger = logging.getLogger(__name__)

BACKGROUND = "background"
NO_KEY_HAS_A_WORKSPACE = (
    "No key may draw on a workspace. `copilot-proxy keys grant NAME --workspace DIR` allows it."
)


class _Remembered(BaseModel):
    version: Literal[1] = 1
    files: dict[str, Path] = {}  # by the server's names


class ServerKeys:
    """This process's keyring, whose file it notes for `keys` and for its own next start."""

    def __init__(self, settings: Settings, registration: Registration) -> None:
        self._settings, self._registration = settings, registration
        self._names = names_of(settings.port, is_background=registration.record.is_background)
        self._chosen = choose_keys_file(settings, self._names)
        self._file = file = self._chosen or DEFAULT_KEYS_FILE.absolute()
        self.keyring = Keyring(
            file, is_required=self._chosen is not None, on_first_key=lambda: self._note(file)
        )

    def announce(self) -> None:
        """Call it once the port is held, or a failed start would overwrite another's note."""
        self._note(self._chosen)
        if self._chosen:
            print(f"Keys from {self._chosen}", flush=True)
            if self._settings.workspace and not self.keyring.workspaces():
                logger.warning(NO_KEY_HAS_A_WORKSPACE)

    def _note(self, path: Path | None) -> None:
        self._registration.update(keys_file=self._file, has_keys=path is not None)
        try:
            remember_keys_file(self._names, path)
        except OSError as error:  # as in a container, whose keys are always named
            logger.warning("Cannot note which keys this server has: %s", error)


def names_of(port: int, *, is_background: bool = False) -> list[str]:
    """A server is the same one as before if it has the same port, or runs in the background."""
    return [f"port {port}"] * bool(port) + [BACKGROUND] * is_background


def choose_keys_file(
    settings: Settings, names: Sequence[str], folder: Path = Path()
) -> Path | None:
    """Return the file that is named, or else the folder's, or else the one that the server had."""
    if given := settings.keys_file or keys_file_in(folder.absolute()):
        if settings.no_keys:
            fix = "Delete its folder" if given.parent.name == ".keys" else "Stop naming it"
            raise SetupError(f"--no-keys was given, but so is the keys file {given}. {fix} first.")
        return given.absolute()
    earlier = None if settings.no_keys else next(filter(None, map(_read().get, names)), None)
    if earlier and not earlier.exists():
        raise SetupError(
            f"This server had the keys in {earlier}, which is gone. Put it back, name another "
            "with --keys-file, or pass --no-keys to serve without any."
        )
    return earlier


def remember_keys_file(names: Sequence[str], path: Path | None) -> None:
    before = _read()
    files = {name: file for name, file in before.items() if name not in names}
    files |= dict.fromkeys(names, path) if path else {}
    if files != before:
        content = json.dumps(_Remembered(files=files).model_dump(), default=str, indent=2)
        write_private(_path(), content.encode())


def keys_file_to_edit(settings: Settings) -> Path:
    """Return the file that is named, or else this folder's, or else that of the user's server."""
    if file := settings.keys_file or keys_file_in(Path()):
        return file
    servers = running_servers()
    if "port" in settings.model_fields_set:
        servers = [server for server in servers if server.port == settings.port]
    files = {server.keys_file for server in servers if server.keys_file}
    if len(files) > 1:
        choices = " or ".join(sorted(map(str, files)))
        raise SetupError(f"Several servers are running. Give --keys-file: {choices}.")
    names = names_of(settings.port, is_background="port" not in settings.model_fields_set)
    return next(filter(None, [*files, *map(_read().get, names)]), DEFAULT_KEYS_FILE)


def readers_of(path: Path) -> str:
    """Say which of the running servers read this keys file."""
    files = {s.url or "starting": s.keys_file for s in running_servers() if s.keys_file}
    if urls := [url for url, file in files.items() if file.resolve() == path.resolve()]:
        return f"The server at {' and '.join(urls)} follows it at once."
    others = (f" For the one at {url}, give --keys-file {file}" for url, file in files.items())
    return "No running server reads this file, unless Docker started one with it." + "".join(others)


def workspaces_of_servers() -> dict[Path, list[str]]:
    """Return each workspace that a running server or a key adds, with the keys that may use it."""
    servers, settings = running_servers(), load_settings({})
    files = {server.keys_file for server in servers if server.keys_file}
    found: dict[Path, list[str]] = {each: [] for server in servers for each in server.workspaces}
    for file in filter(Path.exists, sorted(files) or [keys_file_to_edit(settings)]):
        for key in read_keys(file):
            for folder in key.workspaces:
                found.setdefault(folder, []).append(key.name)
    return found


def _read() -> dict[str, Path]:
    try:
        return _Remembered.model_validate(json.loads(_path().read_bytes())).files
    except (FileNotFoundError, NotADirectoryError):
        # Before this file existed, only the record of the last start named the keys.
        last = Launch.read(last_start_file())
        return {BACKGROUND: last.keys_file} if last and last.keys_file else {}
    except ValueError:
        raise SetupError(
            f"{_path()} is damaged, or needs a newer copilot-proxy. Delete it, and start the "
            "server with --keys-file if it should have keys."
        ) from None


def _path() -> Path:
    return config_folder() / "keys-in-use.json"
