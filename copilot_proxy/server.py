"""Wires the settings, an engine and the API together, and runs them."""

import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import nullcontext

import uvicorn

from copilot_proxy.access.keyring import Keyring
from copilot_proxy.access.policy import Policy
from copilot_proxy.api.app import create_app
from copilot_proxy.api.middleware.ids import request_log
from copilot_proxy.api.middleware.limits import BoundedProtocol
from copilot_proxy.backends import open_engine
from copilot_proxy.catalogue import DEFAULT_MODEL
from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.confidence import COMMIT_MESSAGES, SuggestionPolicy
from copilot_proxy.config.workspaces import why_unfit
from copilot_proxy.deploy.hardware import announce_default
from copilot_proxy.editor_setups.banner import banner
from copilot_proxy.engines.base import Engine
from copilot_proxy.engines.embedded.allocator import share_one_arena
from copilot_proxy.engines.queue.fair_queue import FairQueue
from copilot_proxy.errors import SetupError
from copilot_proxy.monitoring.metrics import Metrics
from copilot_proxy.network.addresses import is_beyond_loopback, local_url, refuse_open_access
from copilot_proxy.network.ports import bind, cannot_listen
from copilot_proxy.project.projects import Projects
from copilot_proxy.service import logs
from copilot_proxy.service.keys_in_use import ServerKeys
from copilot_proxy.service.running import Registration, ServerRecord, port_to_listen_on, registered
from copilot_proxy.settings import Settings
from copilot_proxy.trim.parsing import PARSER

logger = logging.getLogger(__name__)

KEEP_ALIVE_SECONDS = 120  # longer than a typist's pause, so the next key needs no new connection
DRAIN_SECONDS = 20  # Kubernetes and shutdown.sh kill after 30
JOBS_PER_UPSTREAM = 64  # for servers that do not say how many they run


class _Server(uvicorn.Server):
    before_closing: Callable[[], None] | None = None

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.before_closing:
            self.before_closing()
        await super().shutdown(sockets)


def serve(settings: Settings, registration: Registration | None = None) -> None:
    """A server in the background comes with its registration, and its output in the log file."""
    if settings.unload_after:
        share_one_arena()
    write = logs.write_and_rotate if registration else logs.write_to_stderr
    with (
        nullcontext(registration)
        if registration
        else registered(ServerRecord(port=settings.port)) as own_record,
        logs.never_blocking(write),
    ):
        _serve(settings, own_record)


def _serve(settings: Settings, registration: Registration) -> None:
    keys = ServerKeys(settings, registration)
    policy = access_policy(settings, keys.keyring)
    if reason := next(filter(None, map(why_unfit, settings.workspace)), None):
        raise SetupError(f"--workspace: {reason}.")
    logging.getLogger("copilot_proxy.project").setLevel(logging.INFO)
    if (port := port_to_listen_on(settings)) != settings.port:
        logger.warning("Port %d is in use, as a rule by AirPlay. Using %d.", settings.port, port)
    # Bound first, so that a taken port is reported before a long download and not after it.
    with bind(settings.host, port) as listener:
        keys.announce()
        # transformers imports torch wherever it can find it, and has no switch against that.
        sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
        is_left_to_us = settings.engine == "embedded" and settings.model is None
        default = announce_default(settings) if is_left_to_us else DEFAULT_MODEL
        engine, summary = open_engine(settings, default=default, report=registration.update)
        PARSER.start()  # or the first suggestion would wait for it
        server = build_server(engine, settings, policy)
        try:
            listener.listen()
        except OSError as error:
            raise cannot_listen(settings.host, port, error) from None
        # Once it has drained, uvicorn raises the signal again, which would read as a crash.
        signal.signal(signal.SIGTERM, server.handle_exit)
        request_log.setLevel(logging.INFO)
        _shorten_pauses()
        host, port = listener.getsockname()[:2]
        shown_host = str(settings.published_on or host)
        print(banner(summary, shown_host, port, has_keys=keys.keyring.is_required), flush=True)
        url = local_url(shown_host, port)
        registration.update(
            state="ready", url=url, owner_token=policy.owner_token, workspaces=settings.workspace
        )
        server.before_closing = lambda: registration.update(is_stopping=True)
        server.run([listener])


def _shorten_pauses() -> None:
    """Prevent two kinds of work that would hold the event loop for tens of milliseconds."""
    gc.freeze()  # a full collection need not visit all that start-up made
    if hasattr(sys, "set_int_max_str_digits"):  # from Python 3.10.7
        sys.set_int_max_str_digits(640)  # the least allowed; parsing a number takes quadratic time


def access_policy(settings: Settings, keyring: Keyring | None) -> Policy:
    # A container listens on every address, so what counts is where its port is published.
    host = str(settings.published_on or settings.host)
    is_on_network = is_beyond_loopback(host)
    if is_on_network and not (settings.allow_anonymous or (keyring and keyring.is_required)):
        refuse_open_access(host)
    return Policy(
        keyring=keyring,
        allowed_origins=settings.allow_origin,
        host=host,
        is_on_network=is_on_network,
        rate_limit=settings.rate_limit,
        max_requests=settings.max_requests,
        deadline=settings.deadline,
    )


def build_server(engine: Engine, settings: Settings, policy: Policy) -> _Server:
    queue = FairQueue(
        engine,
        max_waiting=settings.max_queue,
        max_running=None if settings.engine == "embedded" else settings.max_jobs,
        if_unknown=JOBS_PER_UPSTREAM * max(len(settings.upstreams), 1),
    )
    completer = Completer(
        queue,
        family=settings.family,
        optimizations=settings.optimizations,
        latency_budget=settings.latency_budget / 1000,
        restraint=SuggestionPolicy(
            min_confidence=settings.min_confidence,
            quiet_in=settings.disable_language.union(
                () if settings.commit_messages else COMMIT_MESSAGES
            ),
        ),
        projects=Projects(
            settings.workspace, policy.keyring.workspaces if policy.keyring else tuple
        ),
        wake=getattr(engine, "wake", None),  # only one that unloads has it
    )
    config = uvicorn.Config(
        create_app(completer, policy, Metrics(queue, dropped_log_lines=logs.num_dropped)),
        http=BoundedProtocol,
        log_config=None,
        access_log=False,  # a URL may hold a key
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    return _Server(config)
