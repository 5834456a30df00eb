"""A small run of benchmarks/endings.py, on samples that were written for it."""

import math
from pathlib import Path

import pytest

from benchmarks.oracle.holes import cut_holes
from benchmarks.oracle.replay import replay
from copilot_proxy.trim import parsing
from tests.quick import too_slow_for_quick

SAMPLES = sorted(Path(__file__).with_name("samples").glob("*.txt"))
NUM_HOLES = 60


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_the_true_text_comes_through_whole(sample, monkeypatch):
    too_slow_for_quick("the oracle of endings")
    monkeypatch.setattr(parsing, "LONGEST_PARSE_SECONDS", math.inf)  # whatever the machine's speed
    holes = cut_holes([sample.read_text("utf-8")], sample.stem, NUM_HOLES, seed=0)
    missed = [hole for hole in holes if not hole.is_filled_by(replay(*hole.request()).text)]
    assert [(hole.prefix[-30:], hole.missing) for hole in missed] == []
