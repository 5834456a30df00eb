"""A completion request, whichever dialect it arrived in, and the parts of its answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from copilot_proxy.engines.base import FinishReason, Sampling
from copilot_proxy.prompt.layout import Snippet as Snippet


@dataclass(frozen=True, slots=True, kw_only=True)
class Editor:
    """What an editor has said about the file, all of it optional."""

    language: str = ""
    repo: str = ""
    path: str = ""
    absolute_path: str = ""  # only for finding its workspace: never in a prompt or a log
    snippets: tuple[Snippet, ...] = ()  # from other files
    next_indent: int | None = None  # of the suffix's first line, from a client that strips it
    ends_blocks: bool = True  # False for a client that ends them itself


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    owner: str = ""  # tells one key from another; no cache is shared between owners
    editor_id: str = ""
    names_editor: bool = False  # if not, the id comes from an address that people may share
    is_speculative: bool = False  # nobody is waiting for the answer yet
    wants_full_context: bool = False  # however long that takes to prefill
    workspaces: frozenset[Path] | None = None  # the roots it may read; None: all of the owner's


@dataclass(frozen=True, slots=True, kw_only=True)
class CompletionRequest:
    prompts: tuple[str | tuple[int, ...], ...]
    max_tokens: int
    suffix: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    stops: tuple[str, ...] = ()
    num_choices: int = 1  # for each prompt
    num_candidates: int = 1  # the likeliest num_choices of these are returned
    echo: bool = False
    logprobs: int | None = None
    raw: bool = False
    editor: Editor | None = None
    caller: Caller = field(default_factory=Caller)
    min_confidence: float | None = None  # None: the server's for an editor, and otherwise 0
    identifies_editor: bool = False  # by its dialect or an id; any program may send a suffix
    may_replace: bool = False  # the editor can put a suggestion in place of text after the cursor

    @property
    def size(self) -> int:
        """The number of characters or token ids that its prompts are made from."""
        snippets = self.editor.snippets if self.editor else ()
        shared = len(self.suffix or "") + sum(len(snippet.text) for snippet in snippets)
        return sum(len(prompt) + shared for prompt in self.prompts)

    @property
    def is_unhurried(self) -> bool:
        """Whether nobody waits for it: the request is speculative, or only warms the cache."""
        return self.caller.is_speculative or (self.editor is not None and not self.max_tokens)

    @property
    def is_untouched(self) -> bool:
        """Whether the caller wants the model's own text: no healing, no trimming."""
        # Editors send a `logprobs` of 0 by habit.
        is_scored = self.logprobs is not None and (self.logprobs > 0 or not self.identifies_editor)
        return self.raw or self.echo or is_scored


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoredToken:
    label: str
    offset: int  # in characters, from the start of the prompt
    logprob: float | None  # None for a prompt's first token, which nothing predicts
    alternatives: Mapping[str, float] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Delta:
    """The next part of one choice. The last part has a finish reason."""

    index: int
    text: str
    tokens: tuple[ScoredToken, ...] = ()
    finish_reason: FinishReason | None = None
    num_replaced: int = 0  # in the last part: characters of the suffix that the text replaces


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
