"""An index as one editor sees it: its own buffers stand in place of the saved files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from copilot_proxy.access.secret_files import blank_secrets
from copilot_proxy.engines.tokenizers.base import TokenIds, Tokenizer, shared_length
from copilot_proxy.project.index import File, Hit, Index, Unusable
from copilot_proxy.project.vocabulary import Vocabulary

MOST_ENCODED = 40_000  # bytes of unsaved text in a file; each thousand takes about a millisecond


@dataclass(frozen=True, slots=True)
class View:
    index: Index
    vocabulary: Vocabulary
    buffers: Mapping[File, str]

    @property
    def tokenizer(self) -> Tokenizer:
        return self.vocabulary.tokenizer

    def token_ids(self, files: Sequence[File]) -> TokenIds:
        saved = self._stored([file for file in files if file not in self.buffers])
        opened = filter(self.buffers.__contains__, files)
        edited = (self.encode(file.path, file, [self.buffers[file]])[0] for file in opened)
        return np.concatenate([saved, *edited])

    def passage(self, hit: Hit) -> str:
        """Return the hit's text, or nothing if the editor has changed it."""
        text = self.index.passage(hit)
        return text if text in self.buffers.get(hit.file, text) else ""

    def encode(self, path: str, file: File | None, texts: Sequence[str]) -> list[TokenIds]:
        """Tokenize parts of one file, without their secret values.

        Where a part begins or ends as the saved file does, the stored ids are used.
        """
        stored = self._stored([file] if file else [])
        saved = self.index.text(file).encode() if file and stored.size else b""
        sizes = self.vocabulary.piece_sizes[stored]
        from_start, from_end = sizes.cumsum(), sizes[::-1].cumsum()
        parts = []
        for data in (text.encode() for text in texts):
            head, tail = _shared_lines(data, saved)
            # The saved text has no secrets, so any lies in the part that differs from it. The
            # line above that part may be the one that names it.
            start = data.rfind(b"\n", 0, max(head - 1, 0)) + 1
            unsaved = data[start : len(data) - tail].decode()
            unsaved = blank_secrets(file.path if file else path, unsaved)
            unsaved = unsaved.partition("\n")[2] if head else unsaved
            first = stored[: from_start.searchsorted(head, "right")]
            middle = self.tokenizer.encode(unsaved[-MOST_ENCODED:], continues=True)
            last = stored[len(stored) - from_end.searchsorted(tail, "right") :]
            parts.append(np.concatenate([first, np.array(middle, np.int32), last]))
        return parts

    def _stored(self, files: Sequence[File]) -> TokenIds:
        ids = self.index.token_ids(files, self.vocabulary.name)
        if ids.view(np.uint32).max(initial=0) >= len(self.tokenizer.pieces):
            raise Unusable("it holds ids that are not the model's")
        return ids


def _shared_lines(left: bytes, right: bytes) -> tuple[int, int]:
    """Measure the whole lines that both texts begin with, and those that both end with."""
    ours, theirs = memoryview(left), memoryview(right)
    head = left.rfind(b"\n", 0, shared_length(ours, theirs)) + 1
    shared_end = shared_length(ours[head:][::-1], theirs[head:][::-1])
    first_line_end = left.find(b"\n", len(left) - shared_end)
    return head, len(left) - first_line_end if first_line_end >= 0 else 0
