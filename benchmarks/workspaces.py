"""Copies of the projects for a server to index, which give away nothing that is to be typed."""

import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.servers import Server
from copilot_proxy.clients.bench.passages import TypingPassage
from copilot_proxy.config.workspaces import delete_index

_TESTS_AND_TRANSLATIONS = re.compile(r"(\b|_)(tests?|specs?|locales?|i18n)(\b|_)|[a-z]Tests?\b")


@contextmanager
def workspace_flags(
    folders: Sequence[Path], passages: Sequence[TypingPassage]
) -> Iterator[list[object]]:
    """Each passage's lines are taken out of its file."""
    with tempfile.TemporaryDirectory() as scratch:
        copies = {folder: Path(scratch, folder.name).resolve() for folder in folders}
        for folder, copy in copies.items():
            shutil.copytree(folder, copy, ignore=_duplicating)
        for passage in passages:
            [folder] = filter(passage.path.is_relative_to, folders)
            file = copies[folder] / passage.path.relative_to(folder)
            if file.exists():
                file.write_text(_without_its_lines(passage), "utf-8")
        try:
            yield [word for copy in copies.values() for word in ("--workspace", copy)]
        finally:
            for copy in copies.values():
                delete_index(copy)


def wait_until_indexed(server: Server) -> list[dict[str, Any]]:
    while True:
        workspaces: list[dict[str, Any]] = server.http.get("/workspaces").json()["workspaces"]
        if all(workspace["state"] == "ready" for workspace in workspaces):
            return workspaces
        time.sleep(0.1)


def _duplicating(_: str, names: list[str]) -> list[str]:
    return [name for name in names if _TESTS_AND_TRANSLATIONS.search(name)]


def _without_its_lines(passage: TypingPassage) -> str:
    return passage.text[: passage.lines[0][0]] + passage.text[passage.lines[-1][1] :]
