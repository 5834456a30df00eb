"""Reads HumanEval and its single-line infilling set."""

import gzip
import re
import zlib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from converter.errors import first_problem
from copilot_proxy.errors import SetupError


class Problem(BaseModel, frozen=True):
    prompt: str
    canonical_solution: str
    test: str
    entry_point: str
    task_id: str | int = ""
    suffix: str | None = None  # only in an infilling set

    @property
    def name(self) -> str:
        return f"{self.task_id} {self.entry_point}".strip()

    def program(self, prompt: str, completion: str) -> str:
        code = prompt + completion + (self.suffix or "")
        return f"{code}\n\n{self.test}\n\ncheck({self.entry_point})\n"


def is_problem_file(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (".jsonl", ".json", ".gz")


def read_problems(path: Path) -> list[Problem]:
    try:
        data = path.read_bytes()
        text = (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode("utf-8-sig")
    except UnicodeError:
        raise SetupError(f"Cannot read {path}: save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SetupError(f"Cannot read {path}: {error}.") from None
    problems = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        try:
            if line.strip():
                problems.append(Problem.model_validate_json(line))
        except ValidationError as error:
            cause = first_problem(error)
            raise SetupError(f"{path}, line {number}, is no HumanEval problem: {cause}.") from None
    if not problems:
        raise SetupError(f"{path} holds no problems.")
    return problems
