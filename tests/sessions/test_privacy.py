"""What a caller is given when it is anonymous, or has lost a workspace."""

from dataclasses import replace

import pytest

from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.request import Caller, Editor
from copilot_proxy.project.projects import Projects
from copilot_proxy.usage.ledger import Ledger
from tests.completion.oracle import answer, request, until
from tests.project.folders import SETTINGS, write
from tests.scripted import ScriptedEngine, serving

FORWARDED = {"X-Forwarded-For": "192.0.2.1"}  # which is never the owner


def test_an_anonymous_caller_gets_no_trace_and_is_not_counted(monkeypatch):
    counted = []
    monkeypatch.setattr(Ledger, "note_sent", lambda _, answer: counted.append(answer.id))
    body = {"prompt": "x = ", "extra": {"language": "python"}}
    with serving(ScriptedEngine("total")) as server:
        stranger, owner = (
            server.http.post("/playground/completions", json=body, headers=headers).json()
            for headers in (FORWARDED, {})
        )
    assert stranger["choices"] == owner["choices"]
    assert ("trace" in stranger, "trace" in owner) == (False, True)
    assert counted == [owner["id"]]


@pytest.mark.anyio
async def test_nothing_of_a_workspace_is_shown_once_the_caller_has_lost_it(tmp_path):
    own = "import settings\n" + "".join(f"value_{number} = {number}\n" for number in range(40))
    root, engine = write(tmp_path, {"settings.py": SETTINGS, "app.py": own}), ScriptedEngine("x")
    engine.model = replace(engine.model, prefill_speed=500)  # so that it remembers its windows
    completer = Completer(engine, projects=Projects([root]))

    async def prompt_seen(*workspaces):
        caller = Caller(editor_id="vim", names_editor=True, workspaces=frozenset(workspaces))
        asked = request(own + "settings.get_env_flag_or_fallback()\n", caller=caller)
        asked = replace(asked, editor=Editor(path=str(root / "app.py")), identifies_editor=True)
        return bytes((await answer(completer, asked)).prompt_seen.ids)

    try:
        await completer.check_health()
        await until(lambda: completer.projects.workspaces[root].is_ready)
        assert b"os.environ" in await prompt_seen(root)
        assert b"os.environ" not in await prompt_seen()
    finally:
        await completer.close()
