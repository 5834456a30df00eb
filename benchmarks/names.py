"""How often the next word comes out right, where it is a name that another file defines.

Nothing is timed: the model is given the whole prompt, and its text is not cut by confidence.
With --open-files, requests also carry the passages that the language server would send.
"""

import argparse
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from tree_sitter import Node, Parser

from benchmarks import projects
from benchmarks.servers import Server, our_server
from benchmarks.workspaces import wait_until_indexed, workspace_flags
from copilot_proxy.clients.bench.passages import TypingPassage
from copilot_proxy.clients.bench.typist import request_at
from copilot_proxy.clients.evaluation.report import with_progress
from copilot_proxy.clients.evaluation.sources import code_lines, read_source, source_files
from copilot_proxy.clients.lsp.neighbours import Neighbours
from copilot_proxy.clients.lsp.positions import Sides
from copilot_proxy.languages.grammars import grammar_for

CHARACTERS_ABOVE = 2400  # about what the window holds, on average, at a real pace
STRETCH = 1500  # characters of a file in which its names are asked for
NAMES_A_FILE = 5
LETTERS_TYPED = 0, 3
SHORTEST_NAME = 6

_DEFINES = re.compile(r"(function|method|class|interface|enum|struct|type_alias)_(decl|defi|spec)")
_IMPORTS = re.compile(r"import|include|using|package")
_WORD = re.compile(r"\w*")


class Case(NamedTuple):
    passage: TypingPassage  # from the line of its file's first case to that of the last
    start: int
    name: str
    snippets: tuple[str, ...] = ()  # of other open files

    @property
    def top(self) -> int:
        return (
            self.passage.text.rfind("\n", 0, max(0, self.passage.lines[0][0] - CHARACTERS_ABOVE))
            + 1
        )

    @property
    def is_in_prompt(self) -> bool:
        return bool(re.search(rf"\b{self.name}\b", self.passage.text[self.top : self.start]))


def _nodes(node: Node) -> Iterator[Node]:
    if not _IMPORTS.match(node.type):
        yield node
        for child in node.named_children:
            yield from _nodes(child)


def _read(file: Path) -> tuple[str, set[str], list[tuple[int, str]]]:
    """Return a file's text, the names that it defines, and the place of each name that it uses."""
    text = read_source(file).replace("\r\n", "\n")
    data = text.encode("ascii", "replace")  # a byte for each character
    defined, used = set(), []
    for node in _nodes(Parser(grammar_for(file)).parse(data).root_node):
        if node.type.endswith("identifier") and not node.child_count:
            used.append((node.start_byte, text[node.start_byte : node.end_byte]))
        elif _DEFINES.match(node.type):
            name = node.child_by_field_name("name") or node.child_by_field_name("declarator")
            defined.add(
                re.split(r"[(<]", text[name.start_byte : name.end_byte])[0].rpartition(":")[2]
                if name
                else ""
            )
    return text, defined, used


def cases_by_file(folder: Path, chance: random.Random) -> Iterator[list[Case]]:
    files = {file: _read(file) for file in sorted(source_files(folder))}
    known = {n for _, names, _ in files.values() for n in names if len(n) >= SHORTEST_NAME}
    for file in chance.sample([*files], len(files)):
        text, own, used = files[file]
        if not (foreign := [(at, name) for at, name in used if name in known and name not in own]):
            continue
        first = chance.choice(foreign)[0]
        near = {name: at for at, name in reversed(foreign) if first <= at < first + STRETCH}
        chosen = sorted((at, name) for name, at in near.items())[:NAMES_A_FILE]
        spans = (line.span(1) for line in code_lines(text))
        lines = tuple(s for s in spans if s[1] > first and s[0] <= chosen[-1][0])
        passage = TypingPassage(file, text, lines)
        if cases := [
            Case(passage, at, n) for at, n in chosen if any(a <= at < b for a, b in lines)
        ]:
            yield cases


def with_open_files(cases: list[Case], folder: Path, count: int) -> Iterator[Case]:
    """Give one file's cases the passages of the `count` files nearest to it in the tree."""
    files, neighbours = sorted(source_files(folder)), Neighbours()
    text, here = cases[0].passage.text, files.index(cases[0].passage.path)
    nearest = sorted(range(len(files)), key=lambda number: abs(number - here))[1 : count + 1]
    opened = {files[n].relative_to(folder).as_posix(): read_source(files[n]) for n in nearest}
    for case in cases:
        sides = Sides(text[: case.start], text[case.passage.lines[-1][1] :])
        chosen = neighbours.choose(sides, opened)
        yield case._replace(
            snippets=tuple(f"Compare this snippet from {p}:\n{t}" for p, t in chosen)
        )


def is_completed(server: Server, case: Case, num_typed: int) -> bool:
    cursor = case.start + num_typed
    body = request_at(case.passage, cursor, 0) | {
        "prompt": case.passage.text[case.top : cursor],
        "max_tokens": 10,
        "min_confidence": 0,
        "temperature": 0,
    }
    cast(Any, body["extra"])["context"] += case.snippets
    reply = server.http.post("/v1/completions", json=body, headers={"X-Count-Use": "false"})
    word = _WORD.findall(reply.raise_for_status().json()["choices"][0]["text"])[0]
    return bool(word == case.name[num_typed:])


def shares(server: Server, cases: Sequence[Case]) -> dict[str, float]:
    verdicts: dict[str, list[bool]] = {}
    for case in with_progress(cases, "names"):
        for num_typed in LETTERS_TYPED:
            is_right = is_completed(server, case, num_typed)
            for kind in ("all",) if case.is_in_prompt else ("all", "unseen"):
                verdicts.setdefault(f"{kind}, {num_typed} typed", []).append(is_right)
    return {kind: 100 * sum(each) / len(each) for kind, each in sorted(verdicts.items())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--projects", choices=projects.SETS, default="reported")
    parser.add_argument("--files", type=int, default=8, help="of each project")
    parser.add_argument("--open-files", type=int, default=0, help="beside the one that is typed in")
    options, flags = parser.parse_known_args()

    folders, chance = projects.fetch(options.projects), random.Random(0)
    files = [
        [*with_open_files(cases, folder, options.open_files)]
        for folder in folders
        for cases in [*cases_by_file(folder, chance)][: options.files]
    ]
    cases = [case for cases in files for case in cases]
    print(
        f"{len(cases)} names, {sum(not c.is_in_prompt for c in cases)} of them unseen in the prompt"
    )
    with workspace_flags(folders, [cases[0].passage for cases in files]) as workspaces:
        for side, more in ("no workspace", []), ("workspace", workspaces):
            with our_server(options.model, "--latency-budget", 0, *flags, *more) as server:
                wait_until_indexed(server)
                for kind, share in shares(server, cases).items():
                    print(f"{side}\t{kind}\t{share:.1f}%", flush=True)


if __name__ == "__main__":
    main()
