from dataclasses import replace

import openai
import pytest

from copilot_proxy.api.dialects.tokens import MAX_TEXT_LENGTH
from tests.scripted import END, ScriptedEngine, serving

BEGIN_ID, END_ID, SPACE, A = 257, 256, ord(" "), ord("a")


@pytest.fixture(scope="module")
def server():
    """Its tokenizer has a begin token, and puts a space first as SentencePiece does."""
    engine = ScriptedEngine(markers=["<s>"], name="org/model")
    tokenizer = replace(
        engine.model.tokenizer,
        start_ids=(BEGIN_ID,),
        encode_plain=lambda text: list(f" {text}".encode()) if text else [],
    )
    engine.model = replace(engine.model, tokenizer=tokenizer)
    with serving(engine) as server:
        yield server


@pytest.mark.parametrize(
    ("body", "tokens"),
    [
        ({"prompt": "a"}, [BEGIN_ID, SPACE, A]),
        ({"prompt": END, "add_special_tokens": False}, [END_ID]),
        ({"content": "a" + END}, [SPACE, A, END_ID]),
        ({"content": "", "add_special": True}, [BEGIN_ID]),
        ({"content": "<s>", "parse_special": False}, list(b" <s>")),
        (
            {"content": "<s>é", "with_pieces": True},
            [
                {"id": BEGIN_ID, "piece": "<s>"},
                {"id": SPACE, "piece": " "},
                {"id": 195, "piece": [195]},
                {"id": 169, "piece": [169]},
            ],
        ),
    ],
)
def test_each_dialect_has_its_own_defaults(server, body, tokens):
    assert server.http.post("/tokenize", json=body).json()["tokens"] == tokens


def test_vllms_reply_has_counts_and_texts(server):
    reply = server.http.post("/tokenize", json={"prompt": "a", "return_token_strs": True}).json()
    assert (reply["count"], reply["max_model_len"]) == (3, 4096)
    assert reply["token_strs"] == ["<s>", " ", "a"]


def test_ids_are_spelled_as_each_server_would(server):
    reply = server.http.post("/detokenize", json={"tokens": [SPACE, A, END_ID, 195]})
    assert reply.json() == {"prompt": f"a{END}\ufffd", "content": f" a{END}\ufffd"}


def test_the_special_tokens_are_named(server):
    info = server.http.get("/tokenizer_info").json()
    assert (info["bos_token"], info["eos_token"]) == ("<s>", END)


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("/tokenize", {"messages": []}, "prompt"),
        ("/tokenize", {"content": [1]}, "content"),
        ("/tokenize", {"prompt": "a" * (MAX_TEXT_LENGTH + 1)}, "prompt"),
        ("/tokenize", {"content": "a" * (MAX_TEXT_LENGTH + 1)}, "content"),
        ("/detokenize", {"tokens": [-1]}, "tokens"),
        ("/detokenize", {"tokens": [258]}, "tokens"),
        ("/detokenize", {"tokens": "a"}, "tokens"),
    ],
)
def test_bad_input_is_named(server, path, body, param):
    reply = server.http.post(path, json=body)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


def test_the_model_is_found_by_its_id_alone(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="x") as client:
        assert [client.models.retrieve("org/model")] == client.models.list().data
        with pytest.raises(openai.NotFoundError, match="has only org/model"):
            client.models.retrieve("gpt-4")


def test_a_real_models_ids_are_those_of_its_prompts(embedded_server):
    def post(path, **body):
        return embedded_server.http.post(path, json=body).json()

    text = "def größe():\r\n\treturn '龘'"
    ids = post("/tokenize", prompt=text)["tokens"]
    assert len(ids) == embedded_server.complete(prompt=text, max_tokens=0)["usage"]["prompt_tokens"]
    assert post("/tokenize", content=END + text)["tokens"] == [0, *ids]
    assert post("/detokenize", tokens=[0, *ids])["prompt"] == END + text
