"""An engine that says what it is told to, for protocol and fault cases."""

import asyncio
import socket
import threading
from contextlib import contextmanager

import httpx

from copilot_proxy.access.keyring import Keyring
from copilot_proxy.engines.base import Abilities, Finish, Model, PromptRead, Token
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.server import access_policy, build_server
from copilot_proxy.settings import Settings
from tests.servers import Server

END = "<|endoftext|>"
HANG = object()


def byte_tokenizer(*markers, words=()):
    """Ids 0 to 255 are bytes. The end token and markers follow, then words to heal by."""
    spellings = list(dict.fromkeys([END, *markers]))
    return Tokenizer(
        encode_plain=lambda text: list(text.encode()),
        pieces=[bytes([byte]) for byte in range(256)] + [b""] * len(spellings) + list(words),
        markers={spelling: 256 + number for number, spelling in enumerate(spellings)},
        start_ids=(),
        end_ids=frozenset({256}),
    )


class ScriptedEngine:
    """Each step of the script is a token, its text or bytes, a marker, an error, or HANG."""

    def __init__(
        self, *script, markers=(), words=(), name="scripted", context_length=4096, **abilities
    ):
        self.script = script
        self.jobs = []
        self.num_steps = 0
        self.failure = None
        self.started, self.closed = threading.Event(), threading.Event()
        self.model = Model(
            name=name,
            tokenizer=byte_tokenizer(*markers, words=words),
            context_length=context_length,
            abilities=Abilities(**abilities),
        )

    async def describe(self):
        await self.check_health()
        return self.model

    async def check_health(self):
        if self.failure:
            raise self.failure

    async def generate(self, job):
        # Read now: a test may set the next job's script as soon as it sees that this one started.
        script = self.script
        self.jobs.append(job)
        self.started.set()
        try:
            yield PromptRead(0)
            if job.forced_start:
                yield Token(job.forced_start)
            for step in script[: job.max_new_tokens]:
                self.num_steps += 1
                marker_id = isinstance(step, str) and self.model.tokenizer.markers.get(step)
                if marker_id and marker_id in job.end_ids:
                    break
                yield Token(b"", marker_id) if marker_id else await _play(step)
            yield Finish("length" if len(script) >= job.max_new_tokens else "stop")
        finally:
            self.closed.set()

    async def close(self):
        pass

    def prompt_seen(self):
        """The last job's prompt, with markers spelled out between guillemets."""
        tokenizer = self.model.tokenizer
        return b"".join(
            tokenizer.pieces[id_] or f"«{tokenizer.marker_spellings[id_]}»".encode()
            for id_ in self.jobs[-1].prompt_ids
        ).decode()


async def _play(step):
    if step is HANG:
        await asyncio.Event().wait()
    if isinstance(step, Exception):
        raise step
    if isinstance(step, Token):
        return step
    return Token(step if isinstance(step, bytes) else step.encode())


@contextmanager
def serving(engine, **given):
    """The real HTTP stack in front of an engine, on a thread. Keywords are settings."""
    settings = Settings(**given)
    keyring = Keyring(settings.keys_file, is_required=True) if settings.keys_file else None
    server = build_server(engine, settings, access_policy(settings, keyring))
    server.config.timeout_graceful_shutdown = 1
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            # Plain HTTP, so loading the certificates would only take time.
            with httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False) as http:
                yield Server(url, None, None, http)
        finally:
            server.should_exit = True
            thread.join(60)
