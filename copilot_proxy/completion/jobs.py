"""Makes a prompt's jobs, and checks their options against what the engine can do."""

from dataclasses import replace

from copilot_proxy.completion.document import Document
from copilot_proxy.completion.request import CompletionRequest
from copilot_proxy.engines.base import Abilities, Job, Model, Sampling
from copilot_proxy.engines.counts import Counts
from copilot_proxy.errors import InvalidRequest
from copilot_proxy.prompt.layout import Layout, Prompt

# Odd, and far from any small number, so that nearby seeds share no choice.
SEED_STRIDE = 0x9E3779B97F4A7C15
NUM_ALTERNATIVES = 10  # they tell how likely a token is once its first letters are typed


def make_jobs(
    prompt: Prompt,
    document: Document,
    request: CompletionRequest,
    model: Model,
    layout: Layout,
    min_confidence: float,
    counts: Counts | None = None,
) -> list[Job]:
    """Return a job for each candidate, after one that scores the prompt if that is asked for."""
    model.tokenizer.check_ids(request.sampling.logit_bias, param="logit_bias")
    room = model.context_length - len(prompt.ids)
    if room < min(request.max_tokens, 1):
        size = model.context_length
        message = f"prompt: token ids are never cut, and the context holds {size} tokens."
        raise InvalidRequest(message, param="prompt")
    is_ranked = request.num_candidates > request.num_choices
    job = Job(
        prompt_ids=prompt.ids,
        max_new_tokens=min(request.max_tokens, room),
        sampling=request.sampling,
        end_ids=layout.end_ids(prompt, is_one_file=document.cursor is not None),
        stops=document.stops,
        logprobs=(request.logprobs or 0) if is_ranked else request.logprobs,
        score_prompt=request.echo and request.logprobs is not None,
        owner=request.caller.owner,
        affinity=request.caller.editor_id,
        keeps_cache=document.cursor is not None,
        counts=counts,
        made_for=model.identity,
    )
    job = replace(job, is_background=request.is_unhurried and job.can_resume)
    job = fit_to_engine(job, model.abilities)
    if job.score_prompt:
        job = _for_scoring(job, prompt, model)
    if min_confidence:
        count = NUM_ALTERNATIVES if model.abilities.alternatives and not request.echo else 0
        job = replace(job, logprobs=max(job.logprobs or 0, count))
    if is_ranked and job.logprobs is None:
        raise InvalidRequest("best_of: this backend cannot score candidates.", param="best_of")
    candidates = [
        replace(job, sampling=_for_candidate(job.sampling, number), score_prompt=False)
        for number in range(request.num_candidates)
    ]
    return [replace(job, max_new_tokens=0), *candidates] if job.score_prompt else candidates


def _for_scoring(job: Job, prompt: Prompt, model: Model) -> Job:
    if any(prompt.num_dropped):
        raise InvalidRequest(
            "prompt: one that is scored is never cut, and with max_tokens it does not fit the "
            f"context of {model.context_length} tokens.",
            param="prompt",
        )
    # Harnesses ask for one token and drop the last score, so even an end token is listed.
    return replace(job, end_ids=frozenset()) if job.max_new_tokens == 1 else job


def _for_candidate(sampling: Sampling, number: int) -> Sampling:
    if sampling.seed is None:
        return sampling
    return replace(sampling, seed=(sampling.seed + number * SEED_STRIDE) % 2**64)


def fit_to_engine(job: Job, abilities: Abilities) -> Job:
    """Return the job that the engine will run, or refuse an option that it cannot honour."""
    _check_sampling(job.sampling, abilities)
    can_score = abilities.logprobs and (abilities.score_prompt or not job.score_prompt)
    if job.logprobs == 0 and not can_score:
        # FauxPilot's clients send 0 to mean none, and get none.
        return replace(job, logprobs=None, score_prompt=False)
    if job.logprobs and not abilities.logprobs:
        raise _refusal("logprobs", "does not report log-probabilities. Leave logprobs out")
    if job.logprobs and not abilities.alternatives:
        raise _refusal("logprobs", "does not report alternative tokens. Set logprobs to 0")
    if job.score_prompt and not abilities.score_prompt:
        raise _refusal("echo", "cannot score the prompt. Leave out echo or logprobs")
    return job


def _check_sampling(sampling: Sampling, abilities: Abilities) -> None:
    for param, is_asked, is_honoured in (
        ("presence_penalty", sampling.presence_penalty != 0, abilities.penalties),
        ("frequency_penalty", sampling.frequency_penalty != 0, abilities.penalties),
        ("logit_bias", any(sampling.logit_bias.values()), abilities.logit_bias),
    ):
        if is_asked and not is_honoured:
            raise _refusal(param, f"does not support {param}. Leave it out")
    if sampling.is_greedy:
        return
    if sampling.seed is not None and not abilities.seed:
        raise _refusal("seed", "cannot be seeded. Leave seed out, or set temperature to 0")
    if abilities.max_top_k is not None and sampling.top_k > abilities.max_top_k:
        raise _refusal("top_k", f"takes a top_k of at most {abilities.max_top_k}, or none")


def _refusal(param: str, reason: str) -> InvalidRequest:
    return InvalidRequest(f"This server's backend {reason}.", param=param)
