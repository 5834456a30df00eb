"""`--quick` leaves out a test at the moment that it asks for something slow, such as a model.

So a new test is quick or not by what it uses, and no list of tests has to be kept.
"""

import re
from pathlib import Path

import pytest

_IMPORTS_PYTORCH = re.compile(r"(?m)^(import|from) (torch|transformers)\b")
_is_quick = False


def too_slow_for_quick(what: str) -> None:
    """Call this before making or starting anything that takes seconds."""
    if _is_quick:
        pytest.skip(f"--quick leaves out {what}")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--quick", action="store_true", help="Leave out what needs a model.")


def pytest_configure(config: pytest.Config) -> None:
    global _is_quick
    _is_quick = config.getoption("quick")


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """Merely collecting a file that imports PyTorch takes seconds."""
    if _is_quick and collection_path.match("test_*.py"):
        return bool(_IMPORTS_PYTORCH.search(collection_path.read_text(encoding="utf-8"))) or None
    return None
