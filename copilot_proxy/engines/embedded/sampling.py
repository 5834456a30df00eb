"""From logits to tokens, and to their scores."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from copilot_proxy.engines.base import Sampling, Score
from copilot_proxy.engines.tokenizers.base import TokenIds, Tokenizer
from copilot_proxy.errors import EngineFailure

Logits = NDArray[np.float32]
Path = tuple[int, ...]  # token ids that spell the start of a text


class Sampler:
    """Picks the tokens of one sequence."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._random = None if sampling.is_greedy else np.random.default_rng(sampling.seed)
        self._counts: Counter[int] = Counter()

    def pick(self, logits: Logits) -> int:
        _check_finite(logits)
        return self.draw(self.adjust(logits))

    def penalise(self, token_id: int) -> None:
        if self._sampling.presence_penalty or self._sampling.frequency_penalty:
            self._counts[token_id] += 1

    def adjust(self, logits: Logits) -> Logits:
        sampling = self._sampling
        if not sampling.logit_bias and not self._counts:
            return logits
        logits = logits.copy()
        logits[list(sampling.logit_bias)] += list(sampling.logit_bias.values())
        counts = np.array(list(self._counts.values()))
        logits[list(self._counts)] -= (
            sampling.presence_penalty + sampling.frequency_penalty * counts
        )
        return logits

    def draw(self, logits: Logits) -> int:
        if self._random is None:
            return int(logits.argmax())
        weights = np.exp((logits - logits.max()) / self._sampling.temperature)
        weights[weights < _least_kept(weights, self._sampling)] = 0
        # A race of exponential clocks, one for each id. Unlike a search of the cumulative
        # distribution, a seed's winner rarely changes with the rounding that batching brings.
        clocks = self._random.standard_exponential(len(weights), np.float32)
        return int((weights / (clocks + 1e-20)).argmax())


def _least_kept(weights: Logits, sampling: Sampling) -> float:
    """The smallest weight that survives top-k and then top-p."""
    if not sampling.top_k and sampling.top_p == 1:
        return 0.0
    if 0 < sampling.top_k < len(weights):
        weights = np.partition(weights, -sampling.top_k)[-sampling.top_k :]
    total = weights.sum(dtype=np.float64)
    # Sorting a whole vocabulary is slow, and weights below this cannot add up to what top-p drops.
    floor = min((1 - sampling.top_p) * total / len(weights), weights.max())
    best = np.sort(weights[weights >= floor])[::-1]
    return float(best[best.cumsum(dtype=np.float64)[:-1].searchsorted(sampling.top_p * total)])


class _Endings(NamedTuple):
    """The tokens that can follow a path and reach the text's end."""

    ids: TokenIds
    logprobs: Logits  # of the whole spelling


_NO_ENDINGS = _Endings(np.empty(0, np.int32), np.empty(0, np.float32))


class SpellingSearch:
    """Finds the likeliest tokens that begin with a given text, by trying the likeliest start first.

    Greedy choice would take " hel" for " hello", for the sake of " helper", and then be stuck.
    """

    def __init__(self, text: bytes, tokenizer: Tokenizer, max_tokens: int) -> None:
        self.text = text
        self._tokenizer, self._max_tokens = tokenizer, max_tokens
        self._path: Path = ()
        self._logprob = 0.0
        self._untried: dict[Path, float] = {}
        self._found: dict[Path, _Endings] = {}

    def extend(self, logprobs: Logits) -> Path | None:
        """Records the scores after the last path. Returns the next to try, if one could win."""
        path, rest = self._path, self.text[len(self._tokenizer.decode(self._path)) :]
        if (ids := self._tokenizer.ids_starting_with(rest)).size:
            self._found[path] = _Endings(ids, logprobs[ids] + np.float32(self._logprob))
        for id_ in self._tokenizer.ids_short_of(rest) if len(path) + 1 < self._max_tokens else ():
            self._untried[(*path, id_)] = self._logprob + float(logprobs[id_])
        best = max((endings.logprobs.max() for endings in self._found.values()), default=-np.inf)
        by_chance = sorted(self._untried, key=self._untried.__getitem__, reverse=True)
        hopeful = (path for path in by_chance if self._untried[path] > best)
        chosen = next(filter(self._is_natural, hopeful), None)
        if chosen is None and not self._found:
            if not by_chance:
                raise EngineFailure("The model's tokens cannot spell the text before the cursor.")
            chosen = max(by_chance, key=lambda path: len(self._tokenizer.decode(path)))
        if chosen is not None:
            self._path, self._logprob = chosen, self._untried.pop(chosen)
        return chosen

    def choose(self, sampler: Sampler, num_alternatives: int) -> tuple[Path, int, Score]:
        """Samples a spelling. Returns its path, its last token and the score of the whole."""
        masses = {path: _log_sum(endings.logprobs) for path, endings in self._found.items()}
        total, path = _log_sum(np.array(list(masses.values()), np.float32)), Path()
        while True:
            beyond: dict[int, float] = defaultdict(lambda: -np.inf)
            for longer, mass in masses.items():
                if len(longer) > len(path) and longer[: len(path)] == path:
                    next_id = longer[len(path)]
                    beyond[next_id] = np.logaddexp(beyond[next_id], mass)
            ids, logprobs = self._found.get(path, _NO_ENDINGS)
            drawn = sampler.draw(np.concatenate([[*beyond.values()], logprobs], dtype=np.float32))
            if drawn >= len(beyond):
                break
            path += (list(beyond)[drawn],)
        index = drawn - len(beyond)
        by_index = score(logprobs - total, index, num_alternatives)
        alternatives = {int(ids[other]): value for other, value in by_index.alternatives.items()}
        return path, int(ids[index]), Score(by_index.logprob, alternatives)

    def _is_natural(self, path: Path) -> bool:
        """Whether the tokenizer can produce this path. The model was trained on no other kind."""
        head = self._tokenizer.decode(path)
        try:
            before, after = head.decode(), self.text[len(head) :].decode()
        except UnicodeDecodeError:
            # It ends inside a character, where only the text's own tokens are known to be right.
            own = self._tokenizer.encode(self.text.decode(errors="ignore"), continues=True)
            return own[: len(path)] == list(path)
        return list(path) in self._tokenizer.spellings_before(before, after)


def log_softmax(logits: Logits) -> Logits:
    _check_finite(logits)
    # JSON cannot carry the minus infinity of a token that the model rules out.
    logprobs: Logits = np.maximum(logits - _log_sum(logits), -9999)
    return logprobs


def _log_sum(logits: Logits) -> float:
    top = logits.max()
    return float(top + np.log(np.exp(logits - top).sum()))


def score(logprobs: Logits, token_id: int, num_alternatives: int) -> Score:
    count = min(num_alternatives, len(logprobs))
    best = np.argpartition(logprobs, -count)[-count:].tolist() if count else []
    best.sort(key=lambda id_: -logprobs[id_])
    return Score(float(logprobs[token_id]), {id_: float(logprobs[id_]) for id_ in best})


def _check_finite(logits: Logits) -> None:
    if not np.isfinite(logits.max()):
        raise EngineFailure("The model's output is not a number; its file may be damaged.")
