"""Sessions end, the least recently used first, when they are idle, too many or too large."""

import pytest

from copilot_proxy.sessions.session import IDLE_SECONDS, MAX_PROJECT_BYTES, MAX_SESSIONS, Sessions
from tests.scripted import ScriptedEngine


@pytest.fixture
def session_of():
    engine = ScriptedEngine()
    sessions = Sessions(engine)
    return lambda editor_id: sessions.of("", editor_id, engine.model, [])


def test_one_session_too_many_ends_the_least_recently_used(session_of):
    first, second, *_ = (session_of(str(number)) for number in range(MAX_SESSIONS))
    assert session_of("0") is first
    session_of("one more")
    assert (session_of("0") is first, session_of("1") is second) == (True, False)


def test_project_contexts_share_one_limit(session_of):
    earlier = {name: session_of(name) for name in "abc"}
    for session in earlier.values():
        session.project.num_bytes = MAX_PROJECT_BYTES // 2
    assert [session_of(name) is earlier[name] for name in "cba"] == [True, True, False]


def test_an_idle_session_ends_at_another_editors_request(session_of):
    idle = session_of("idle")
    idle.asked_at -= IDLE_SECONDS + 1
    session_of("other")
    assert session_of("idle") is not idle
