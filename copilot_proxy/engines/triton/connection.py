"""Speaks gRPC to Triton, which no other module does, and translates its failures."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Mapping
from typing import Any

import grpc
from numpy.typing import NDArray
from tritonclient.grpc import InferInput
from tritonclient.grpc.aio import InferenceServerClient
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from copilot_proxy.engines.remote import CONTROL_SECONDS, LOST, EngineBusy, RemoteConnection
from copilot_proxy.errors import EngineFailure, EngineUnavailable, SetupError

Tensors = Mapping[str, NDArray[Any]]

DEFAULT_PORT = 8001
_QUEUE_IS_FULL = "Exceeds maximum queue size"  # its code is that of a lost connection
_ADDRESS = re.compile(r"(?:grpc://|http://)?([\w.-]+|\[[0-9a-fA-F:.]+\])(?::([0-9]{1,5}))?/?")
_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # By default gRPC waits up to two minutes between attempts, and 30 s between name look-ups.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
]


class TritonConnection(RemoteConnection):
    title = "Triton"

    def __init__(self, address: str, stall_seconds: float = 60.0) -> None:
        parts = _ADDRESS.fullmatch(address.strip())
        if not parts or not 0 < (port := int(parts[2] or DEFAULT_PORT)) < 2**16:
            raise SetupError(f"Triton's address must be HOST:PORT, not {address!r}")
        super().__init__(f"{parts[1]}:{port}", stall_seconds)
        self._open_client: Any = None

    async def find_ready_model(self, name: str | None) -> str:
        """Find the named model, or the only one. Raise EngineUnavailable if it is not ready."""
        index = await self._ask(
            self._client.get_model_repository_index(client_timeout=CONTROL_SECONDS)
        )
        # A model that Triton was never asked to load has no state.
        names = {entry.name for entry in index.models}
        candidates = {entry.name for entry in index.models if entry.state} or names
        listing = ", ".join(sorted(names)) or "none"
        if name is None and len(candidates) != 1:
            raise self.unavailable(f"needs one model, or --model to pick one. It has: {listing}")
        name = name or min(candidates)
        if name not in names:
            raise self.unavailable(f"has no model named {name}. It has: {listing}")

        reasons = {entry.state: entry.reason for entry in index.models if entry.name == name}
        if "READY" in reasons:
            return name
        if "LOADING" in reasons:
            raise self.unavailable(f"is still loading the model {name}")
        reason = next(filter(None, reasons.values()), "it was never loaded").splitlines()[0]
        raise self.unavailable(f"has not loaded the model {name}: {reason}")

    async def model_config(self, name: str) -> Any:
        reply = await self._ask(self._client.get_model_config(name, client_timeout=CONTROL_SECONDS))
        return reply.config

    async def infer(self, model_name: str, inputs: Tensors) -> Tensors:
        """Make one call to a model that is not decoupled."""
        try:
            result = await self._client.infer(
                model_name, _to_triton(inputs), client_timeout=self.stall_seconds
            )
        except InferenceServerException as error:
            raise await self._explain(error, model_name) from None
        self.on_reply()
        return _from_triton(result)

    async def stream(self, model_name: str, inputs: Tensors) -> AsyncGenerator[Tensors, None]:
        """Yield each response of one call. Closing the generator cancels the call."""

        async def requests() -> AsyncIterator[dict[str, Any]]:
            yield {"model_name": model_name, "inputs": _to_triton(inputs)}

        responses = self._client.stream_infer(requests())
        try:
            while pair := await self._unless_stalled(anext(responses, None)):
                result, error = pair
                if error:
                    raise await self._explain(error, model_name)
                self.on_reply()
                if outputs := _from_triton(result):
                    yield outputs
                if result.get_response().parameters["triton_final_response"].bool_param:
                    return
        except grpc.RpcError:
            raise self.unavailable(LOST) from None
        finally:
            responses.cancel()

    async def close(self) -> None:
        if self._open_client is not None:
            await self._open_client.close()
            self._open_client = None

    @property
    def _client(self) -> Any:
        # A channel belongs to the event loop that makes it, so it cannot be made at start-up.
        if self._open_client is None:
            self._open_client = InferenceServerClient(
                f"dns:///{self.address}", channel_args=_CHANNEL_OPTIONS
            )
        return self._open_client

    async def _ask(self, question: Awaitable[Any]) -> Any:
        try:
            return await question
        except InferenceServerException as error:
            if error.status() == str(grpc.StatusCode.DEADLINE_EXCEEDED):
                raise self.unavailable("is not answering") from None
            if error.status() == str(grpc.StatusCode.UNAVAILABLE):
                raise self.unavailable(
                    "is down, or still starting: it opens its gRPC port once the model has loaded"
                ) from None
            raise self.unavailable(f"cannot describe its model: {error.message()}") from None

    async def _unless_stalled(self, response: Awaitable[Any]) -> Any:
        # Before Python 3.12, wait_for() swallows a cancellation that comes with the response.
        reading = asyncio.ensure_future(response)
        try:
            await asyncio.wait([reading], timeout=self.stall_seconds)
            if not reading.done():
                raise self.stalled()
            return reading.result()
        finally:
            reading.cancel()

    async def _explain(self, error: Any, model_name: str) -> EngineFailure:
        if error.status() == str(grpc.StatusCode.DEADLINE_EXCEEDED):
            return self.stalled()
        if _QUEUE_IS_FULL in error.message():
            return EngineBusy(self.message("has no room in its queue"))
        if error.status() == str(grpc.StatusCode.UNAVAILABLE):
            return self.unavailable(LOST)
        try:
            # Errors on a stream have no code, so ask whether the model has gone.
            await self.find_ready_model(model_name)
        except EngineUnavailable as absence:
            return absence
        return EngineFailure(f"Triton's model {model_name} failed: {error.message()}")


def _to_triton(inputs: Tensors) -> list[Any]:
    return [
        InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in inputs.items()
    ]


def _from_triton(result: Any) -> Tensors:
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}
