"""What the model sees for one of a request's prompts."""

from collections.abc import Callable
from dataclasses import dataclass

from copilot_proxy.completion.document import Document
from copilot_proxy.completion.request import CompletionRequest
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.errors import InvalidRequest
from copilot_proxy.prompt.fitting import Fitted, Parts, fit
from copilot_proxy.prompt.healing import Healing, num_to_back_up
from copilot_proxy.prompt.layout import LaidOut, Layout

ANSWER_SHARE = 1 / 4  # of the context, kept free unless max_tokens is less

# From an editor's text and a budget: the window to answer from, and a fuller one to read later.
Frame = Callable[[Parts, int], tuple[Fitted, Fitted]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    text: str
    ids: tuple[int, ...]
    end_ids: frozenset[int]
    shown: Parts | None = None  # None for token ids
    fuller_ids: tuple[int, ...] = ()  # of a window that would have taken too long to read now
    healing: Healing | None = None
    num_added: int = 0  # leading ids that stand for none of the user's text
    num_dropped: int = 0  # characters of the prompt that did not fit
    num_dropped_from_suffix: int = 0


def prompt_from_text(
    document: Document,
    request: CompletionRequest,
    layout: Layout,
    context_length: int,
    frame: Frame,
) -> Prompt:
    tokenizer = layout.tokenizer
    suffix = _suffix_to_show(document, request, layout)
    budget = context_length - min(request.max_tokens, int(context_length * ANSWER_SHARE))
    is_typed = document.cursor is not None
    parts = Parts(document.prefix, suffix, document.surroundings)
    fitted, fuller = frame(parts, budget) if is_typed else (fit(parts, layout, budget),) * 2
    # With nothing to continue, the model is shown the end of a previous document.
    ids = tuple(fitted.ids or sorted(tokenizer.end_ids)[:1])
    if not ids:
        raise InvalidRequest("prompt: this model cannot continue an empty one.", param="prompt")
    end_ids = tokenizer.end_ids if suffix is None else layout.infill_end_ids
    is_healed = request.max_tokens and not request.is_untouched
    return Prompt(
        text=document.prefix,
        ids=ids,
        # A model that begins another file, or a notebook's next cell, has left this one.
        end_ids=end_ids | layout.textless_ids if is_typed else end_ids,
        healing=_healing(fitted.parts.prefix, fitted.laid_out, tokenizer) if is_healed else None,
        shown=fitted.parts,
        fuller_ids=() if fuller is fitted else tuple(fuller.ids),
        num_added=len(ids) - len(ids[fitted.laid_out.before_cursor]),
        num_dropped=len(document.prefix) - len(fitted.parts.prefix),
        num_dropped_from_suffix=len(suffix or "") - len(fitted.parts.suffix or ""),
    )


def prompt_from_ids(
    ids: tuple[int, ...], request: CompletionRequest, tokenizer: Tokenizer, context_length: int
) -> Prompt:
    tokenizer.check_ids(ids, param="prompt")
    if request.suffix:
        raise InvalidRequest("suffix: it needs a text prompt, not token ids.", param="suffix")
    if len(ids) + min(request.max_tokens, 1) > context_length:
        message = f"prompt: token ids are never cut, and the context holds {context_length} tokens."
        raise InvalidRequest(message, param="prompt")
    text = tokenizer.decode(ids).decode(errors="replace")
    return Prompt(text=text, ids=ids, end_ids=tokenizer.end_ids)


def _suffix_to_show(document: Document, request: CompletionRequest, layout: Layout) -> str | None:
    if not layout.family.infill or (request.echo and not document.suffix):
        return None
    if request.echo and request.logprobs is not None:
        message = "suffix: a prompt cannot be scored (echo with logprobs) in the infill layout."
        raise InvalidRequest(message, param="suffix")
    return document.suffix


def _healing(prefix: str, laid_out: LaidOut, tokenizer: Tokenizer) -> Healing | None:
    ids, end = laid_out.ids, laid_out.before_cursor.stop
    # One token must stay for the model to continue from.
    count = min(num_to_back_up(prefix, ids[laid_out.before_cursor], tokenizer), len(ids) - 1)
    if count <= 0:
        return None
    return Healing((*ids[: end - count], *ids[end:]), tokenizer.decode(ids[end - count : end]))
