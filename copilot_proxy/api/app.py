"""The application: every dialect on one port."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from copilot_proxy.access.policy import Policy
from copilot_proxy.api.dialects.body import Json
from copilot_proxy.api.dialects.routes import dialect_routes
from copilot_proxy.api.edits import edit_routes
from copilot_proxy.api.middleware.errors import Failures, error_response
from copilot_proxy.api.middleware.guard import EDITOR_ORIGINS, Guard
from copilot_proxy.api.middleware.ids import RequestIds
from copilot_proxy.api.playground.routes import playground_routes
from copilot_proxy.api.reference.document import DocumentedApi
from copilot_proxy.api.stats import stats_routes
from copilot_proxy.api.workspaces import workspace_routes
from copilot_proxy.completion.completer import Completer
from copilot_proxy.edits.predictor import EditPredictor
from copilot_proxy.errors import Forbidden
from copilot_proxy.monitoring.metrics import Metrics
from copilot_proxy.usage.keeper import Keeper
from copilot_proxy.usage.ledger import Ledger
from copilot_proxy.usage.store import Store, store_file


def create_app(
    completer: Completer, policy: Policy | None = None, metrics: Metrics | None = None
) -> FastAPI:
    policy, metrics = policy or Policy(), metrics or Metrics()
    ledger = Ledger()
    keeper = Keeper(ledger, Store(store_file()))
    metrics.follow_usage(keeper.total)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # What a backend lacks is said now, if it answers, and not at the first keystroke.
        first_look = asyncio.create_task(completer.check_health())
        yield
        first_look.cancel()
        await asyncio.gather(first_look, return_exceptions=True)
        await completer.close()

    app = DocumentedApi(
        title="copilot-proxy",
        version=version("copilot-proxy"),
        lifespan=lifespan,
        middleware=_outermost_first(policy, metrics, keeper),
        docs_url=None,  # FastAPI's own pages load their scripts from the internet
        redoc_url=None,
        root_path_in_servers=False,  # the root path holds a key
        # Nothing about a request leaves this machine, whatever the environment asks of FastAPI.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.add_exception_handler(HTTPException, error_response)
    app.state.ledger = ledger
    predictor = EditPredictor(completer)
    app.include_router(dialect_routes(completer, predictor))
    app.include_router(edit_routes(predictor))
    app.include_router(stats_routes(ledger, keeper, policy.keyring))
    app.include_router(workspace_routes(completer.projects))
    app.include_router(playground_routes(completer))

    @app.get("/health", summary="Health check")
    async def health() -> Json:
        """200 only when a completion can be served."""
        if policy.keyring:
            policy.keyring.check_health()
        await completer.check_health()
        return {"status": "ok"}

    @app.get("/metrics", summary="Prometheus metrics", response_class=Response)
    async def read_metrics(request: Request) -> Response:
        """This process's metrics, for Prometheus."""
        # Unless the server was opened to all, its metrics tell when one person types.
        if request.state.identity.is_anonymous and not policy.is_on_network:
            raise Forbidden("The metrics are only for the server's owner and for keys.")
        return Response(metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app


def _outermost_first(policy: Policy, metrics: Metrics, keeper: Keeper) -> list[Middleware]:
    return [
        Middleware(RequestIds, metrics=metrics, keeper=keeper),
        Middleware(
            CORSMiddleware,
            allow_origins=policy.allowed_origins,
            allow_origin_regex=EDITOR_ORIGINS,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=["*"],
        ),
        Middleware(Failures, deadline=policy.deadline),
        Middleware(Guard, policy=policy),
    ]
