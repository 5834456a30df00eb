"""The jobs that answer one prompt, checked before any of them starts."""

from dataclasses import dataclass, replace

from copilot_proxy.completion.abilities import fit_to_engine
from copilot_proxy.completion.document import Document, read_document
from copilot_proxy.completion.prompt import Frame, Prompt, prompt_from_ids, prompt_from_text
from copilot_proxy.completion.request import CompletionRequest
from copilot_proxy.engines.base import Job, Model, Sampling
from copilot_proxy.engines.resuming import can_resume
from copilot_proxy.errors import InvalidRequest
from copilot_proxy.prompt.layout import Layout

# Odd, and far from any small number, so that nearby seeds share no choice.
SEED_STRIDE = 0x9E3779B97F4A7C15


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    document: Document
    prompt: Prompt
    jobs: tuple[Job, ...]  # one for each candidate
    scoring_job: Job | None  # runs first, and leaves the prompt cached for the others


def make_plan(
    source: str | tuple[int, ...],
    request: CompletionRequest,
    model: Model,
    layout: Layout,
    frame: Frame,
) -> Plan:
    model.tokenizer.check_ids(request.sampling.logit_bias, param="logit_bias")
    if isinstance(source, str):
        document = read_document(source, request)
        prompt = prompt_from_text(document, request, layout, model.context_length, frame)
    else:
        prompt = prompt_from_ids(source, request, model.tokenizer, model.context_length)
        document = Document(prefix=prompt.text, suffix=None, stops=request.stops)
    is_ranked = request.num_candidates > request.num_choices
    job = Job(
        prompt_ids=prompt.ids,
        max_new_tokens=min(request.max_tokens, model.context_length - len(prompt.ids)),
        sampling=request.sampling,
        end_ids=prompt.end_ids,
        stops=document.stops,
        logprobs=(request.logprobs or 0) if is_ranked else request.logprobs,
        score_prompt=request.echo and request.logprobs is not None,
        owner=request.caller.owner,
        affinity=request.caller.editor_id,
        keeps_cache=document.cursor is not None,
    )
    if request.is_unhurried and can_resume(job):
        job = replace(job, is_background=True)
    job = fit_to_engine(job, model.abilities)
    if is_ranked and job.logprobs is None:
        raise InvalidRequest("best_of: this backend cannot score candidates.", param="best_of")
    jobs = tuple(
        replace(job, sampling=_for_candidate(job.sampling, number), score_prompt=False)
        for number in range(request.num_candidates)
    )
    return Plan(
        document, prompt, jobs, replace(job, max_new_tokens=0) if job.score_prompt else None
    )


def _for_candidate(sampling: Sampling, number: int) -> Sampling:
    if sampling.seed is None:
        return sampling
    return replace(sampling, seed=(sampling.seed + number * SEED_STRIDE) % 2**64)
