"""Zed's `zeta` and `sweep` formats, in which a prompt asks for a region to be written again."""

from dataclasses import replace
from typing import NamedTuple

from copilot_proxy.api.dialects.body import Json
from copilot_proxy.api.dialects.openai import CompletionBody, envelope
from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.completion import new_completion_id
from copilot_proxy.completion.request import Caller, Editor
from copilot_proxy.edits.layouts.base import Layout, Rewrite
from copilot_proxy.edits.layouts.detection import read_prompt
from copilot_proxy.edits.predictor import EditPredictor
from copilot_proxy.errors import InvalidRequest

MAX_PROMPT_LENGTH = 2**18  # characters; Zed sends about 4,096 tokens


class ZedRewrite(NamedTuple):
    body: CompletionBody
    prompt: str
    layout: Layout
    task: Rewrite

    async def reply(self, predictor: EditPredictor, completer: Completer, caller: Caller) -> Json:
        """Zed has no other source of ghost text, so where no edit follows, it gets a completion."""
        region = await predictor.rewrite(self.layout, self.task, self.prompt, caller)
        if region is None:
            region = await self._completed(completer, caller)
        # Zed would read a reply that max_tokens had cut short as a deletion, so it is never cut.
        text = self.layout.reply(self.task, region)
        choice = {"text": text, "index": 0, "logprobs": None, "finish_reason": "stop"}
        model = await completer.ready_model()
        counts = [len(model.tokenizer.encode(each)) for each in (self.prompt, text)]
        names = "prompt_tokens", "completion_tokens", "total_tokens"
        usage = dict(zip(names, [*counts, sum(counts)], strict=True))
        return envelope(new_completion_id(), model) | {"choices": [choice], "usage": usage}

    async def _completed(self, completer: Completer, caller: Caller) -> str:
        task = self.task
        before, after = task.region[: task.cursor], task.region[task.cursor :]
        editor = Editor(path=task.path)
        request = self.body.to_editor_request(task.above + before, after + task.below, editor)
        completion = await completer.start(replace(request, caller=caller, may_replace=True))
        deltas = [delta async for delta in completion.deltas()]
        return before + "".join(delta.text for delta in deltas) + after[deltas[-1].num_replaced :]


def read_rewrite(body: CompletionBody) -> ZedRewrite | None:
    """Read a request for a rewrite, or return None for any other request."""
    prompt, *others = body.prompt
    is_plain = body.raw or body.echo or body.suffix is not None or body.extra is not None
    if others or is_plain or not isinstance(prompt, str) or len(prompt) > MAX_PROMPT_LENGTH:
        return None
    if not (found := read_prompt(prompt)):
        return None
    for name in "stream", "n", "best_of", "logprobs":
        if getattr(body, name) != CompletionBody.model_fields[name].default:
            raise InvalidRequest(f"{name}: a prompt for a rewrite takes none.", param=name)
    return ZedRewrite(body, prompt, *found)
