"""One session for each editor, and when a session ends."""

import time
from collections import OrderedDict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from copilot_proxy.engines.base import Engine, Event, Job, Model, PromptRead
from copilot_proxy.engines.speed import PrefillSpeed
from copilot_proxy.project.workspace import Workspace
from copilot_proxy.sessions.ghost import GhostText
from copilot_proxy.sessions.prefetch import Prefetcher
from copilot_proxy.sessions.project import ProjectLookup
from copilot_proxy.sessions.reuse import RecentGenerations
from copilot_proxy.sessions.undoing import UndoneSuggestions
from copilot_proxy.sessions.windows import WindowChooser

MAX_SESSIONS = 512
MAX_PROJECT_BYTES = 128 * 2**20  # in the project contexts of all sessions together
IDLE_SECONDS = 3600
FEWEST_TOKENS_TIMED = 128


class EditorSession:
    """Holds one editor's state, and runs its jobs so that it knows what the engine has cached."""

    def __init__(self, engine: Engine, model: Model, speed: PrefillSpeed) -> None:
        self.model = model
        self.workspaces: frozenset[Workspace] = frozenset()
        self.asked_at = time.monotonic()
        self.project = ProjectLookup()
        self.windows = WindowChooser()
        self.generations = RecentGenerations(self._generate)
        self.prefetcher = Prefetcher(self._generate)
        self.ghost: GhostText | None = None
        self.undone = UndoneSuggestions()
        self._engine, self._speed = engine, speed

    def close(self) -> None:
        self.generations.stop_lingering()
        self.prefetcher.cancel()

    async def _generate(self, job: Job) -> AsyncGenerator[Event, None]:
        started_at, is_first = time.perf_counter(), True
        async with aclosing(self._engine.generate(job)) as events:
            async for event in events:
                if is_first and job.keeps_cache:
                    self._note_prefill(job, event, time.perf_counter() - started_at)
                is_first = False
                yield event

    def _note_prefill(self, job: Job, first: Event, seconds: float) -> None:
        if self.model.abilities.can_be_timed and not job.is_background:
            told = first if isinstance(first, PromptRead) else PromptRead(0)
            expected = self.windows.num_uncached(job.prompt_ids)
            count = min(expected, len(job.prompt_ids) - told.num_cached)
            self._speed.note(count, seconds - told.queue_seconds)
        self.windows.note_cached(job.prompt_ids)


class Sessions:
    """The sessions of the editors that have lately used one model."""

    def __init__(self, engine: Engine) -> None:
        self.speed = PrefillSpeed(FEWEST_TOKENS_TIMED)  # for engines that do not state their own
        self._engine = engine
        self._sessions: OrderedDict[tuple[str, str], EditorSession] = OrderedDict()

    def of(
        self, owner: str, editor_id: str, model: Model, workspaces: Sequence[Workspace]
    ) -> EditorSession:
        """Return an editor's session, given the workspaces that its owner may read now."""
        session = self._sessions.pop((owner, editor_id), None)
        if session and not session.workspaces.issubset(workspaces):
            # Its windows and generations may hold text of the workspace that was taken away.
            session.close()
            session = None
        session = session or EditorSession(self._engine, model, self.speed)
        if session.model.cache_epoch != model.cache_epoch:
            session.windows = WindowChooser()
        session.model, session.workspaces = model, frozenset(workspaces)
        session.asked_at = time.monotonic()
        self._make_room(session.project.num_bytes, session.asked_at)
        self._sessions[owner, editor_id] = session
        return session

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()

    def _make_room(self, num_bytes: int, now: float) -> None:
        """End the idle sessions, and the least recently used until one more of this size fits."""
        num_bytes += sum(session.project.num_bytes for session in self._sessions.values())
        while oldest := next(iter(self._sessions.values()), None):
            is_full = len(self._sessions) >= MAX_SESSIONS or num_bytes > MAX_PROJECT_BYTES
            if not is_full and now - oldest.asked_at <= IDLE_SECONDS:
                return
            # The whole session goes, since its generations hold the context's counts too.
            self._sessions.popitem(last=False)[1].close()
            num_bytes -= oldest.project.num_bytes
