"""The routes that tokenize and detokenize, with vLLM's fields or llama.cpp's."""

import asyncio

from fastapi import APIRouter, Request, Response
from pydantic import Field

from copilot_proxy.api.dialects.body import Integer, Json, Strict, Text, read_json, validate
from copilot_proxy.api.dialects.openapi import document_body, document_reply
from copilot_proxy.api.reference import samples
from copilot_proxy.api.responses import whole_json
from copilot_proxy.engines.base import Engine, Model
from copilot_proxy.engines.tokenizers.base import Tokenizer

MAX_TEXT_LENGTH = 500_000  # characters; more than any context holds


class VllmText(Strict):
    prompt: Text = Field(max_length=MAX_TEXT_LENGTH, description="The text.")
    add_special_tokens: bool = Field(True, description="Puts the model's begin token first.")
    return_token_strs: bool = Field(False, description="Gives each token's text too.")

    def tokenize(self, model: Model) -> Json:
        tokenizer = model.tokenizer
        start = tokenizer.start_ids if self.add_special_tokens else ()
        ids = [*start, *tokenizer.encode_with_controls(self.prompt)]
        texts = (tokenizer.spell([id_]).decode(errors="replace") for id_ in ids)
        return {
            "tokens": ids,
            "count": len(ids),
            "max_model_len": model.context_length,
            "token_strs": list(texts) if self.return_token_strs else None,
        }


class LlamaText(Strict):
    content: Text = Field(max_length=MAX_TEXT_LENGTH)
    add_special: bool = False
    parse_special: bool = True
    with_pieces: bool = False

    def tokenize(self, model: Model) -> Json:
        tokenizer = model.tokenizer
        encode = tokenizer.encode_with_controls if self.parse_special else tokenizer.encode
        ids = [*(tokenizer.start_ids if self.add_special else ()), *encode(self.content)]
        if not self.with_pieces:
            return {"tokens": ids}
        return {"tokens": [{"id": id_, "piece": _piece(id_, tokenizer)} for id_ in ids]}


class Ids(Strict):
    tokens: list[Integer] = Field(description="The token ids.")

    def detokenize(self, model: Model) -> Json:
        model.tokenizer.check_ids(self.tokens, param="tokens")
        text = model.tokenizer.spell(self.tokens).decode(errors="replace")
        # llama.cpp keeps the space that SentencePiece puts before a text, and vLLM does not.
        unspaced = text.removeprefix(" ") if model.tokenizer.adds_space else text
        return {"prompt": unspaced, "content": text}


def _piece(id_: int, tokenizer: Tokenizer) -> str | list[int]:
    data = tokenizer.spell([id_])
    try:
        return data.decode()
    except UnicodeDecodeError:
        return list(data)


def routes(engine: Engine) -> APIRouter:
    router = APIRouter()

    @router.post(
        "/tokenize",
        summary="Text to tokens",
        openapi_extra=document_body(VllmText, *samples.TOKENIZE),
    )
    async def tokenize(request: Request) -> Response:
        """The ids of a text, in which a control token's spelling is that token.

        With `content` in place of `prompt`, the body and the reply are llama.cpp's.
        """
        fields = await read_json(request)
        body = validate(LlamaText, fields) if "content" in fields else validate(VllmText, fields)
        reply = asyncio.to_thread(body.tokenize, await engine.describe())
        return await whole_json(request, reply, {})

    @router.post(
        "/detokenize",
        summary="Tokens to text",
        openapi_extra=document_body(Ids, *samples.DETOKENIZE),
    )
    async def detokenize(request: Request) -> Response:
        """The text of some ids: vLLM's in `prompt`, and llama.cpp's in `content`."""
        body = await asyncio.to_thread(validate, Ids, await read_json(request))
        reply = asyncio.to_thread(body.detokenize, await engine.describe())
        return await whole_json(request, reply, {})

    @router.get(
        "/tokenizer_info",
        summary="The tokenizer's special tokens",
        openapi_extra=document_reply(samples.TOKENIZER_INFO),
    )
    async def describe_tokenizer() -> Json:
        """The spellings of the model's begin and end tokens, or null where it has none."""
        model = await engine.describe()
        tokenizer = model.tokenizer
        # Of several end tokens, the others were added later, for chat and infill.
        end_ids = sorted(tokenizer.end_ids)[:1]
        return {
            "tokenizer_class": type(tokenizer).__name__,
            "bos_token": tokenizer.spell(tokenizer.start_ids[:1]).decode() or None,
            "eos_token": tokenizer.spell(end_ids).decode() or None,
            "model_max_length": model.context_length,
        }

    return router
