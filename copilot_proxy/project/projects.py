"""The workspaces of one server, and who may draw on them."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

from copilot_proxy.config.workspaces import delete_index, read_workspaces, why_unfit
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.errors import SetupError
from copilot_proxy.project.vocabulary import Vocabulary
from copilot_proxy.project.workspace import Workspace

logger = logging.getLogger(__name__)

LIST_SECONDS = 0.5  # between two looks at the user's list


class Projects:
    def __init__(self, served: Sequence[Path], is_private: Callable[[], bool]) -> None:
        """`served` are for every caller. The user's list counts only while `is_private`."""
        self.workspaces: dict[Path, Workspace] = {}  # replaced, and never changed in place
        self._served = served
        self._is_private = is_private
        self._vocabulary: Vocabulary | None = None
        self._complaint = ""
        self._stop = Event()
        self._follow_list()
        self._thread = Thread(target=self._keep, name="workspaces", daemon=True)
        self._thread.start()

    def visible(self) -> list[Workspace]:
        """Ask for each request: a first key can be added at any moment."""
        is_private = self._is_private()
        return [w for root, w in self.workspaces.items() if is_private or root in self._served]

    def tokenize_with(self, tokenizer: Tokenizer) -> None:
        self._vocabulary = Vocabulary(tokenizer)
        for workspace in self.workspaces.values():
            workspace.vocabulary = self._vocabulary

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        for workspace in self.workspaces.values():
            workspace.close()

    def _keep(self) -> None:
        while not self._stop.wait(LIST_SECONDS):
            self._follow_list()

    def _follow_list(self) -> None:
        listed = self._read_list() if self._is_private() else None
        # A folder that is gone for now, as on a drive that is not mounted, keeps its index.
        wanted = dict.fromkeys([*self._served, *(r for r in listed or () if not why_unfit(r))])
        before = self.workspaces
        self.workspaces = {root: before.get(root) or Workspace(root) for root in wanted}
        for workspace in self.workspaces.values():
            workspace.vocabulary = self._vocabulary
        for root in before.keys() - wanted:
            before[root].close()
            if listed is not None and root not in listed:
                with suppress(SetupError):  # `workspace remove` has tried too, and told the user
                    delete_index(root)

    def _read_list(self) -> list[Path] | None:
        try:
            return read_workspaces()
        except SetupError as error:
            if str(error) != self._complaint:
                logger.warning("%s", error)
            self._complaint = str(error)
            return None
