"""What the sources of candidates may look at."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache

from copilot_proxy.edits.files import SourceFile
from copilot_proxy.edits.history import MAX_LINE_LENGTH, Edit, recent_edits
from copilot_proxy.edits.request import EditRequest
from copilot_proxy.edits.tokens import whole_word

# From a word to the texts of some of the project's files that hold it, by path.
ProjectSearch = Callable[[str], Mapping[str, str]]

NUM_EDITS_FOLLOWED = 4
MAX_PLACES = 6  # in each file, for each edit


class Scene:
    def __init__(self, request: EditRequest, search: ProjectSearch) -> None:
        self.request = request
        self.edits = recent_edits(request.history, request.texts)
        self._search = cache(search)
        self._files = {
            path: SourceFile(path, text, request.language if path == request.path else "")
            for path, text in request.texts.items()
        }

    @property
    def latest_edits(self) -> list[Edit]:
        """Return the edits that candidates follow from. Older ones only count as evidence."""
        return self.edits[:NUM_EDITS_FOLLOWED]

    def file(self, path: str) -> SourceFile:
        return self._files[path]

    def files_with(self, word: str) -> list[SourceFile]:
        """Find the open and saved files that hold a word. An open text outranks a saved one."""
        saved = self._search(word) if word else {}
        for path in saved.keys() - self._files.keys():
            self._files[path] = SourceFile(path, saved[path])
        pattern, paths = whole_word(word), dict.fromkeys([*self.request.texts, *saved])
        return [file for file in map(self.file, paths) if pattern.search(file.text)]

    def files_to_edit(self, edit: Edit, word: str) -> list[SourceFile]:
        """Return the cursor's file and, if allowed, the edit's and others that hold a word."""
        here = self.file(self.request.path)
        if not self.request.reaches_other_files:
            return [here]
        own = self.file(edit.path)
        others = (file for file in self.files_with(word) if file.grammar == own.grammar)
        return list(dict.fromkeys([here, own, *(others if word else ())]))

    def nearest(self, file: SourceFile, lines: Iterable[int]) -> list[int]:
        """Keep the few lines nearest to the cursor, or in another file to its top."""
        cursor = self.request.line if file.path == self.request.path else 0
        short = {line for line in lines if len(file.line(line)) <= MAX_LINE_LENGTH}
        return sorted(short, key=lambda line: (abs(line - cursor), -line))[:MAX_PLACES]

    def is_edited(self, path: str, line: int) -> bool:
        return any(edit.path == path and edit.line <= line < edit.stop for edit in self.edits)
