"""Resumes a job that was stopped part of the way."""

from collections.abc import Sequence
from dataclasses import replace

from copilot_proxy.engines.base import Job, Token
from copilot_proxy.engines.tokenizers.base import Tokenizer


def resume(
    job: Job, tokens: Sequence[Token], tokenizer: Tokenizer, context_length: int
) -> Job | None:
    """Return the job that generates what follows `tokens`, or None if no more may follow."""
    if not job.max_new_tokens:
        return job
    forced, num_left = job.forced_start, job.max_new_tokens
    for token in tokens:
        num_left -= not forced or len(token.data) > len(forced)
        forced = forced[len(token.data) :]
    ids = [token.id for token in tokens if token.id is not None]
    if len(ids) < len(tokens):
        text = b"".join(token.data for token in tokens).decode(errors="replace")
        ids = tokenizer.encode(text, continues=True)
    num_left = min(num_left, context_length - len(job.prompt_ids) - len(ids))
    if num_left <= 0:
        return None
    # With the same seed, each part would begin with the same draw.
    seed = None if job.sampling.seed is None else (job.sampling.seed + len(ids)) % 2**64
    return replace(
        job,
        prompt_ids=(*job.prompt_ids, *ids),
        max_new_tokens=num_left,
        forced_start=forced,
        sampling=replace(job.sampling, seed=seed),
    )
