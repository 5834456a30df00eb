"""What is never offered, however likely it seems."""

from rapidfuzz.distance import Indel

from copilot_proxy.edits.history import Edit
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.tokens import tokenize


def may_be_offered(offer: Edit, scene: Scene) -> bool:
    editable = scene.request.editable or range(len(scene.file(offer.path).lines))
    is_inside = editable.start <= offer.line <= offer.line + len(offer.old) <= editable.stop
    own_edits = (edit for edit in scene.edits if edit.path == offer.path)
    is_undoing = any(_takes_back(offer, edit) for edit in own_edits)
    return offer.old != offer.new and is_inside and not is_undoing


def _takes_back(offer: Edit, edit: Edit) -> bool:
    """Check whether an offer drops lines that the user wrote, or brings back what they removed."""
    stop = offer.line + len(offer.old)
    if edit.line < stop and offer.line < edit.stop and offer.old:
        if len(offer.new) < len(offer.old):
            return True
    elif not (edit.line <= stop and offer.line <= edit.stop and len(offer.new) > len(offer.old)):
        return False
    before, now, offered = (
        tokenize("\n".join(lines)) for lines in (edit.old, offer.old, offer.new)
    )
    return bool(edit.old) and Indel.distance(offered, before) < Indel.distance(now, before)
