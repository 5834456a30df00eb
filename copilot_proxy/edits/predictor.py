"""Takes a request for the next edit through every step."""

import asyncio
from contextlib import suppress

from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.request import Caller
from copilot_proxy.edits.excerpt import as_request, with_offer
from copilot_proxy.edits.history import Edit
from copilot_proxy.edits.judge import is_close, judged
from copilot_proxy.edits.layouts.base import Layout, Rewrite
from copilot_proxy.edits.layouts.detection import layout_of_model
from copilot_proxy.edits.model import BackgroundModel
from copilot_proxy.edits.ranking import Ranked, propose, rank
from copilot_proxy.edits.request import EditRequest, Offer
from copilot_proxy.edits.rewriting import rewrite, rewrite_at_cursor
from copilot_proxy.edits.rules import may_be_offered
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.workspace import WorkspaceSearch

JUDGING_SECONDS = 0.25


class EditPredictor:
    def __init__(self, completer: Completer) -> None:
        self._completer = completer

    async def next_edit(self, request: EditRequest, caller: Caller) -> Offer | None:
        """Offer the best candidate, or else ask a model that is trained for edits."""
        projects = self._completer.projects
        search = WorkspaceSearch(request, projects.visible(caller.workspaces) if projects else [])
        scene = await asyncio.to_thread(Scene, request, search)
        if not scene.edits or self._completer.restraint.is_quiet_in(request.language, request.path):
            return None
        ranked = rank(await asyncio.to_thread(propose, scene), request.refused)
        model = await self._model(caller)
        if ranked and (best := await _best(model, scene, ranked)):
            return _offer(scene, best.candidate.edit, best.candidate.source, best.chance)
        layout = layout_of_model(model.model.name)
        if layout and (rewritten := await rewrite_at_cursor(model, layout, scene)):
            edit, probability = rewritten
            is_sure = probability is None or probability >= request.min_confidence
            if is_sure and may_be_offered(edit, scene) and edit.id not in request.refused:
                return _offer(scene, edit, "model", probability)
        return None

    async def rewrite(
        self, layout: Layout, task: Rewrite, prompt: str, caller: Caller
    ) -> str | None:
        """Rewrite the region of an editor's own prompt. Return None if no edit follows."""
        model = await self._model(caller)
        if type(layout_of_model(model.model.name)) is type(layout):
            rewritten = await rewrite(model, layout, task, prompt)
            return rewritten.region if rewritten else task.region
        offer = await self.next_edit(as_request(task), caller)
        return with_offer(task, offer) if offer else None

    async def _model(self, caller: Caller) -> BackgroundModel:
        return BackgroundModel(self._completer.queue, await self._completer.ready_model(), caller)


async def _best(model: BackgroundModel, scene: Scene, ranked: list[Ranked]) -> Ranked | None:
    """Return the likeliest candidate if it is likely enough. The model decides close cases."""
    best, needed = ranked[0], scene.request.min_confidence
    if model.can_judge and is_close(best.log_odds, needed):
        with suppress(asyncio.TimeoutError):  # a slow model leaves it to the other evidence
            best = await asyncio.wait_for(judged(model, scene, best), JUDGING_SECONDS)
    return best if best.chance >= needed else None


def _offer(scene: Scene, edit: Edit, source: str, confidence: float | None) -> Offer:
    lines = scene.file(edit.path).lines
    line, old, new = edit.line, edit.old, edit.new
    if line == len(lines):  # below a last line that has no line feed
        line, old, new = line - 1, (lines[-1],), (lines[-1], *new)
    old_text, new_text = ("".join(f"{each}\n" for each in side) for side in (old, new))
    if line + len(old) == len(lines):
        old_text, new_text = old_text[:-1], new_text[:-1]
    return Offer(
        id=edit.id,
        path=edit.path,
        line=line,
        old=old_text,
        new=new_text,
        source=source,
        confidence=confidence and round(confidence, 2),
    )
