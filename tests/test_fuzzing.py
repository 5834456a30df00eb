"""The inputs that benchmarks/fuzz.py has found, at their smallest."""

import struct

import pytest

from benchmarks.fuzz import PICKLE_SEED, targets
from copilot_proxy.config.envfile import MAX_VALUE_LENGTH

NESTED_ARRAYS = b"GGUF" + struct.pack("<IQQQI", 3, 0, 1, 0, 9) + struct.pack("<IQ", 9, 1) * 5000
LONGEST_VALUE = b"A=" + b"x" * (MAX_VALUE_LENGTH - 1)


@pytest.fixture
def parsers(tmp_path):
    return targets(tmp_path / "input")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        (".env", b"A=xx\n" + b"A=$A$A\n" * 60, "line 15: the value expands to more than 32,767"),
        (".env", LONGEST_VALUE + b"\nB=${A}xx", "line 2: the value expands"),
        ("gguf", NESTED_ARRAYS, "is damaged"),
        ("pickle", PICKLE_SEED.replace(b"r\x02\x00\x00\x00", b"r\x02\x00\x00\x04"), "is damaged"),
    ],
    ids=["doubling", "one too long", "nested arrays", "huge memo"],
)
def test_it_is_refused_by_name(parsers, name, data, message):
    with pytest.raises(parsers[name].promised, match=message):
        parsers[name].read(data)


def test_long_runs_in_a_settings_file_are_read(parsers):
    data = LONGEST_VALUE + b"\nB=${A}x" + b"\r" * 100_000 + b"C=a" + b" " * 100_000 + b"b"
    values = parsers[".env"].read(data)
    assert (len(values["B"]), len(values["C"])) == (MAX_VALUE_LENGTH, 100_002)
