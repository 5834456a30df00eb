"""A request for each route and its reply, as smollm2-135m gave it."""

from copilot_proxy.api.dialects.body import Json

Exchange = tuple[Json, Json]

COMPLETION: Exchange = (
    {"prompt": "import numpy as", "suffix": "\n", "stop": "\n"},
    {
        "id": "cmpl-5f0c2a9d41b7e3860d2f7a1c9b4e6",
        "object": "text_completion",
        "created": 1798376400,
        "model": "smollm2-135m",
        "choices": [{"text": " np", "index": 0, "logprobs": None, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": 3,
            "completion_tokens": 1,
            "total_tokens": 4,
            "prompt_tokens_details": {"cached_tokens": 0},
        },
    },
)
INFILL: Exchange = (
    {
        "input_prefix": "import numpy as",
        "input_suffix": "\n",
        "stop": "\n",
        "response_fields": ["content", "tokens_predicted"],
    },
    {"content": " np", "tokens_predicted": 1},
)
NEXT_EDIT: Exchange = (
    {
        "path": "cart.py",
        "text": "def total(rows):\n    return sum(items)\n",
        "line": 0,
        "history": [{"path": "cart.py", "text": "def total(items):\n    return sum(items)\n"}],
    },
    {
        "edit": {
            "id": "9f2c41d07be3a6c8",
            "path": "cart.py",
            "line": 1,
            "old": "    return sum(items)\n",
            "new": "    return sum(rows)\n",
            "source": "rename",
            "confidence": 0.9,
        }
    },
)
CHAT: Json = {
    "messages": [
        {
            "role": "user",
            "content": "<|area_around_code_to_edit|>\n<|code_to_edit|>\nimport numpy as<|cursor|>\n"
            "<|/code_to_edit|>\n<|/area_around_code_to_edit|>",
        }
    ],
    "prediction": {"content": "import numpy as"},
}
TOKENIZE: Exchange = (
    {"prompt": "import numpy"},
    {"tokens": [2017, 6772], "count": 2, "max_model_len": 1024, "token_strs": None},
)
DETOKENIZE: Exchange = (
    {"tokens": [2017, 6772]},
    {"prompt": "import numpy", "content": "import numpy"},
)
TOKENIZER_INFO: Json = {
    "tokenizer_class": "Tokenizer",
    "bos_token": None,
    "eos_token": "<|endoftext|>",
    "model_max_length": 1024,
}
MODEL: Json = {
    "id": "smollm2-135m",
    "object": "model",
    "created": 1798376400,
    "owned_by": "local",
    "context_length": 1024,
}
MODELS: Json = {"object": "list", "data": [MODEL]}
ERROR: Json = {
    "error": {
        "message": "n: Input should be greater than or equal to 1.",
        "type": "invalid_request_error",
        "param": "n",
        "code": None,
    }
}
