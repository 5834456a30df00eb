"""The workspaces of one server: its owner's, and those that were given to keys."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

from copilot_proxy.config.workspaces import delete_index, read_workspaces, why_unfit
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.errors import SetupError
from copilot_proxy.project.vocabulary import Vocabulary
from copilot_proxy.project.workspace import Workspace

logger = logging.getLogger(__name__)

LIST_SECONDS = 0.5  # between two looks at the user's list and the keys


class Projects:
    def __init__(
        self, served: Sequence[Path], given_to_keys: Callable[[], Collection[Path] | None] = tuple
    ) -> None:
        """`given_to_keys` is asked again and again. It returns None if it cannot tell."""
        self.workspaces: dict[Path, Workspace] = {}  # replaced, and never changed in place
        self._served = served
        self._given_to_keys = given_to_keys
        self._vocabulary: Vocabulary | None = None
        self._complaint = ""
        self._stop = Event()
        self._follow_lists()
        self._thread = Thread(target=self._keep, name="workspaces", daemon=True)
        self._thread.start()

    def visible(self, allowed: Collection[Path] | None = None) -> list[Workspace]:
        """Return the workspaces that a caller may draw on. With None, it is the owner."""
        return [w for root, w in self.workspaces.items() if allowed is None or root in allowed]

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
            self._follow_lists()

    def _follow_lists(self) -> None:
        lists = self._read_own_list(), self._given_to_keys()
        listed = [root for each in lists for root in each or ()]
        wanted = dict.fromkeys([*self._served, *(root for root in listed if not why_unfit(root))])
        before = self.workspaces
        self.workspaces = {root: before.get(root) or Workspace(root) for root in wanted}
        for workspace in self.workspaces.values():
            workspace.vocabulary = self._vocabulary
        for root in before.keys() - wanted:
            before[root].close()
        removed = before.keys() - wanted if None not in lists else set()
        for root in removed.union(root for root in listed if root not in wanted):
            with suppress(SetupError):  # `workspace remove` has tried too, and told the user
                delete_index(root)

    def _read_own_list(self) -> list[Path] | None:
        try:
            return read_workspaces()
        except SetupError as error:
            if str(error) != self._complaint:
                logger.warning("%s", error)
            self._complaint = str(error)
            return None
