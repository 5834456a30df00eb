"""Answers as vLLM and trtllm-serve do, going by their source, since both need a GPU.

Its tokens are bytes, and its model counts: after "a" comes "b".
"""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from tests.scripted import END

OPENAI_FIELDS = {
    *("model", "prompt", "max_tokens", "temperature", "top_p", "seed", "logit_bias"),
    *("presence_penalty", "frequency_penalty", "stream", "stream_options", "logprobs", "echo"),
}
SHARED_FIELDS = OPENAI_FIELDS | {"top_k", "min_p", "repetition_penalty", "stop_token_ids"}
FIELDS = {
    "vllm": SHARED_FIELDS | {"return_token_ids", "return_tokens_as_token_ids", "cache_salt"},
    "tensorrt_llm": SHARED_FIELDS | {"detokenize"},
    "other": OPENAI_FIELDS,
}


class StandIn:
    def __init__(self, kind, *, context=200, shift=0, takes_bias=True):
        """With a `shift`, each id means another byte."""
        self.kind, self.context, self.shift, self.takes_bias = kind, context, shift, takes_bias
        self.requests = []
        self.script = None  # what to send in place of a completion: a response, or raw events
        self.dropped = threading.Event()

    @contextmanager
    def serving(self):
        routes = [Route("/v1/models", self._models)]
        routes.append(Route("/v1/completions", self._complete, methods=["POST"]))
        if self.kind == "vllm":
            routes.append(Route("/detokenize", self._detokenize, methods=["POST"]))
        config = uvicorn.Config(Starlette(routes=routes), log_config=None, ws="none")
        server = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
            thread.start()
            try:
                yield self
            finally:
                server.should_exit = server.force_exit = True
                thread.join(60)

    async def _models(self, _):
        info = {"id": "counter", "owned_by": self.kind}
        if self.kind != "vllm":
            return JSONResponse({"data": [info]})
        base = info | {"root": "/gone/counter", "parent": None, "max_model_len": self.context}
        adapter = info | {"id": "tuned", "root": "/gone/lora", "parent": "counter"}
        return JSONResponse({"data": [base, base | {"id": "alias"}, adapter]})

    async def _detokenize(self, request):
        return JSONResponse({"prompt": self._text((await request.json())["tokens"])})

    async def _complete(self, request):
        body = await request.json()
        self.requests.append((request.headers, body))
        if isinstance(self.script, list):
            return StreamingResponse(self._play(), media_type="text/event-stream")
        if self.script:
            return self.script
        prompt = body["prompt"]
        ids = [b + self.shift for b in prompt.encode()] if isinstance(prompt, str) else prompt
        if (
            body.keys() - FIELDS[self.kind]
            or len(ids) + body["max_tokens"] > self.context
            or body["max_tokens"] < 1 - body.get("echo", False)
            or not 0 < body.get("top_p", 1) <= 1
            or body.get("seed", 0) >= 2**63
        ):
            return JSONResponse({"error": {"message": f"Bad input: {body}"}}, 400)
        chunks = [json.dumps(chunk, ensure_ascii=False) for chunk in self._chunks(body, ids)]
        events = [f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]]
        return StreamingResponse(iter(events), media_type="text/event-stream")

    def _chunks(self, body, ids):
        usage = {"prompt_tokens": len(ids), "prompt_tokens_details": {"cached_tokens": 1}}
        gives_ids = body.get("return_token_ids") or not body.get("detokenize", True)
        biases = body.get("logit_bias", {}) if self.takes_bias else {}
        favoured = [int(id_) for id_ in sorted(biases, key=biases.get) if biases[id_] > 50]
        if body.get("echo"):
            choice = {"text": "", "token_ids": [0], "finish_reason": "length"}
            yield {"choices": [choice | {"logprobs": _logprobs(ids, unscored=1)}]}
        last = ids[-1]
        for number in range(1, body["max_tokens"] + 1):
            last = favoured[-1] if favoured else last + 1
            is_stopped = last in body.get("stop_token_ids", [])
            reason = "stop" if is_stopped else "length" if number == body["max_tokens"] else None
            text = "" if is_stopped or not body.get("detokenize", True) else self._text([last])
            choice = {"text": text, "token_ids": [last] if gives_ids else None}
            choice["logprobs"] = _logprobs([last]) if "logprobs" in body else None
            chunk = {"choices": [choice | {"finish_reason": reason}]}
            yield chunk | ({"usage": usage} if self.kind == "tensorrt_llm" else {})
            if is_stopped:
                break
        yield {"choices": [], "usage": usage}

    async def _play(self):
        try:
            for event in self.script:
                yield event or await asyncio.Event().wait()
        finally:
            self.dropped.set()

    def _text(self, ids):
        pieces = (END.encode() if id_ == 256 else bytes([(id_ - self.shift) % 256]) for id_ in ids)
        return b"".join(pieces).decode(errors="replace")


def _logprobs(ids, unscored=0):
    """The chosen token comes first, though another is likelier."""
    tops = [{f"token_id:{id_}": -2.0, "token_id:9": -1.0} for id_ in ids[unscored:]]
    return {
        "token_logprobs": [None] * unscored + [-2.0] * len(tops),
        "top_logprobs": [None] * unscored + tops,
    }
