"""Lines of code as tokens, in any language, and the differences between two lines."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

NAME = re.compile(r"(?<!\w)[^\W\d]\w*")
_TOKEN = re.compile(r"\w+|\s+|.")


def tokenize(line: str) -> list[str]:
    return _TOKEN.findall(line)


def names_in(lines: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(NAME.findall("\n".join(lines))))


def whole_word(name: str) -> re.Pattern[str]:
    # With the look-behind after the name, the search can skip ahead to the literal.
    return re.compile(rf"{re.escape(name)}(?<!\w{re.escape(name)})(?!\w)")


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def bracket_depth(line: str) -> int:
    return sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))


def similarity(left: str, right: str) -> float:
    """Rate how alike two lines are, from 0 to 1, ignoring their indents."""
    return fuzz.ratio(left.strip(), right.strip()) / 100


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[slice, slice]]:
    """Yield each run of `old` that is replaced, with the run of `new` that replaces it."""
    for is_equal, group in groupby(Indel.opcodes(old, new), lambda step: step.tag == "equal"):
        if not is_equal:
            steps = list(group)
            first, last = steps[0], steps[-1]
            yield slice(first.src_start, last.src_end), slice(first.dest_start, last.dest_end)


def swapped_names(old: str, new: str) -> dict[str, str]:
    """Map each name in `old` to the different name that `new` has in its place."""
    before, after = tokenize(old.strip()), tokenize(new.strip())
    pairs = (("".join(before[a]), "".join(after[b])) for a, b in differences(before, after))
    return {name: other for name, other in pairs if name.isidentifier() and other.isidentifier()}


def with_names(line: str, swaps: Mapping[str, str]) -> str:
    return NAME.sub(lambda name: swaps.get(name[0], name[0]), line)
