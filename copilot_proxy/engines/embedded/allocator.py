"""Gets freed memory back to the system. By itself, glibc keeps tens of megabytes of it."""

import ctypes
import gc
import sys

_M_ARENA_MAX = -8


def share_one_arena() -> None:
    """Makes all threads share the one arena that glibc can trim. Call it before any starts."""
    _ask_glibc("mallopt", _M_ARENA_MAX, 1)


def return_memory() -> None:
    was_frozen = gc.get_freeze_count()
    gc.unfreeze()  # the server freezes what start-up made, the first engine included
    gc.collect()
    if was_frozen:
        gc.freeze()
    _ask_glibc("malloc_trim", 0)


def _ask_glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux" and (call := getattr(ctypes.CDLL(None), function, None)):
        call(*arguments)
