"""A small run of benchmarks/endings.py, on our own files."""

from pathlib import Path

import pytest

from benchmarks.oracle.holes import cut_holes
from benchmarks.oracle.replay import replay
from tests.quick import too_slow_for_quick

ROOT = Path(__file__).parents[2]
FILES = {
    "python": "copilot_proxy/prompt/*.py",
    "javascript": "copilot_proxy/api/playground/page/assets/*.js",
    "css": "copilot_proxy/api/playground/page/assets/*.css",
    "html": "copilot_proxy/api/playground/page/*.html",
    "yaml": "docker-compose.yaml",
    "markdown": "docs/*.md",
}
NUM_HOLES = 60


@pytest.mark.parametrize("language", FILES)
def test_the_true_text_comes_through_whole(language):
    too_slow_for_quick("the oracle of endings")
    files = [path.read_text("utf-8") for path in sorted(ROOT.glob(FILES[language]))]
    holes = cut_holes(files, language, NUM_HOLES, seed=0)
    missed = [hole for hole in holes if not hole.is_filled_by(replay(*hole.request()).text)]
    # The holes move whenever these files are edited, and a few places are ambiguous.
    assert len(missed) <= 3, [(hole.prefix[-80:], hole.missing) for hole in missed]
