"""Remembers which open files may be read, since asking git takes too long for each keystroke."""

import asyncio
import time
from pathlib import Path

from copilot_proxy.access.readable import why_left_out, why_private
from copilot_proxy.clients.lsp.open_files import Name

VERDICT_SECONDS = 30  # for which git's word on a file is kept


class Verdicts:
    def __init__(self) -> None:
        self._is_readable: dict[Name, bool] = {}
        self._judged_at = time.monotonic()

    def allows(self, name: Name) -> bool:
        """Check whether nothing is known against a file. This does not ask git."""
        if time.monotonic() - self._judged_at > VERDICT_SECONDS:
            self._is_readable, self._judged_at = {}, time.monotonic()
        return self._is_readable.get(name, True)

    async def may_be_read(self, name: Name) -> bool:
        """Check whether a file may be used to help with another."""
        if not (self.allows(name) and name.absolute_path):
            return self.allows(name)
        file = Path(name.absolute_path)
        if name in self._is_readable:
            reason = why_private(file)  # a new line in our own ignore file holds at once
        else:
            reason = await asyncio.to_thread(why_left_out, file, Path(name.root or file.anchor))
        self._is_readable[name] = not reason
        return not reason
