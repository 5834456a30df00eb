"""OpenAI's list of models, which holds the one that is loaded."""

import time

from fastapi import APIRouter

from copilot_proxy.api.dialects.body import Json
from copilot_proxy.api.dialects.openapi import document_reply
from copilot_proxy.api.reference import samples
from copilot_proxy.engines.base import Engine
from copilot_proxy.errors import NotFound


def routes(engine: Engine) -> APIRouter:
    router, started_at = APIRouter(), int(time.time())

    async def loaded_model() -> Json:
        model = await engine.describe()
        return {
            "id": model.name,
            "object": "model",
            "created": started_at,
            "owned_by": "local",
            "context_length": model.context_length,
        }

    @router.get(
        "/v1/models", summary="The list of models", openapi_extra=document_reply(samples.MODELS)
    )
    async def list_models() -> Json:
        """The loaded model. It answers every request, whichever `model` that names."""
        return {"object": "list", "data": [await loaded_model()]}

    @router.get(
        "/v1/models/{name:path}", summary="One model", openapi_extra=document_reply(samples.MODEL)
    )
    async def read_model(name: str) -> Json:
        """The loaded model by its `id`. Any other gets a 404."""
        model = await loaded_model()
        if name != model["id"]:
            raise NotFound(f"model: this server has only {model['id']}.", param="model")
        return model

    return router
