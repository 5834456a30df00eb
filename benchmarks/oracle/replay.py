"""Feeds a hole's true text to the trimmer, token by token, as if a model were writing it.

Run as a script in a checkout of another commit, it does so there: JSON lines in and out.
"""

import json
import re
import sys
import time
from dataclasses import replace
from typing import NamedTuple

# Step has moved between commits, but every commit's choice.py imports it.
from copilot_proxy.completion.choice import Choice, Step  # type: ignore[attr-defined]
from copilot_proxy.completion.document import read_document
from copilot_proxy.completion.request import CompletionRequest, Editor
from copilot_proxy.engines.base import Job, Token
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.prompt.families import FAMILIES
from copilot_proxy.prompt.layout import Layout, Prompt

_BYTES = Tokenizer(
    encode_plain=lambda text: list(text.encode()),
    pieces=[bytes([byte]) for byte in range(256)],
    markers={},
    start_ids=(),
    end_ids=frozenset(),
)
_LAYOUT = Layout(_BYTES, FAMILIES["plain"])
_TOKEN = re.compile(r" ?\w{1,6}| ?[^\w\s]{1,3}|\s+")
_EDITORS_IDS = {"bash": "shellscript", "c_sharp": "csharp", "make": "makefile"}


class Outcome(NamedTuple):
    text: str
    num_replaced: int
    seconds: list[float]  # for each token; the first also has the reading of the file


def replay(language: str, prefix: str, suffix: str, model_says: str, may_replace: bool) -> Outcome:
    editor = Editor(language=_EDITORS_IDS.get(language, language))
    request = CompletionRequest(prompts=(prefix,), suffix=suffix, max_tokens=1, editor=editor)
    if may_replace:  # which older commits do not know
        request = replace(request, may_replace=True)
    steps = [Step([Token(text.encode())]) for text in _TOKEN.findall(model_says)]
    prompt, job = Prompt(ids=(), before_cursor=slice(0)), Job(prompt_ids=(), max_new_tokens=1)
    seconds, start = [], time.perf_counter()
    choice = Choice(read_document(prefix, request, _LAYOUT), prompt, job)
    for step in [*steps, Step([], "stop")]:
        choice.add(step)
        seconds.append(time.perf_counter() - start)
        if choice.finish_reason:
            break
        start = time.perf_counter()
    return Outcome(choice.text, getattr(choice, "num_replaced", 0), seconds)


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(replay(*json.loads(line))))
