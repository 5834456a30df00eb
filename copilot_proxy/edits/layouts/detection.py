"""Finds the layout that a model's name or a prompt belongs to."""

import re

from copilot_proxy.edits.layouts.base import Layout, Rewrite
from copilot_proxy.edits.layouts.sweep import Sweep, SweepWithCursor
from copilot_proxy.edits.layouts.zeta import Zeta1, Zeta2, Zeta21

# By a pattern for the model's name. The first that matches counts.
LAYOUTS: dict[str, Layout] = {
    r"sweep-next-edit-1\.5b": Sweep(),
    r"sweep-next-edit": SweepWithCursor(),
    r"(?<![a-z])zeta-?2[._]1": Zeta21(),
    r"(?<![a-z])zeta-?2": Zeta2(),
    r"(?<![a-z])zeta(?![a-z])": Zeta1(),
}


def layout_of_model(name: str) -> Layout | None:
    """Return the layout that a model is trained for, if any."""
    return next((each for key, each in LAYOUTS.items() if re.search(key, name, re.I)), None)


def read_prompt(prompt: str) -> tuple[Layout, Rewrite] | None:
    tasks = ((layout, layout.read_prompt(prompt)) for layout in LAYOUTS.values())
    return next(((layout, task) for layout, task in tasks if task), None)
