import json
import subprocess
import sys

import openai
import pytest

from tests.quick import too_slow_for_quick
from tests.servers import clean_environment
from tests.tools import one_worker_at_a_time

COUNTING = "n = [1, 2, 3, 4,"
NO_PROXY = {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}


def test_the_openai_client_gets_a_whole_reply(client):
    reply = client.completions.create(model="any", prompt=COUNTING, max_tokens=6, temperature=0)
    [choice] = reply.choices
    assert (choice.text, choice.finish_reason, choice.logprobs) == (" 5, 6,", "length", None)
    assert (reply.usage.completion_tokens, reply.usage.prompt_tokens) == (6, 14)
    assert reply.usage.total_tokens == 20
    assert 0 <= reply.usage.prompt_tokens_details.cached_tokens <= 14
    assert (reply.object, reply.model) == ("text_completion", client.models.list().data[0].id)


def test_the_openai_client_gets_a_stream_with_usage(client):
    *chunks, last = client.completions.create(
        model="any",
        prompt=COUNTING,
        max_tokens=6,
        temperature=0,
        stream=True,
        stream_options={"include_usage": True},
    )
    assert [chunk.choices[0].text for chunk in chunks][:3] == [" ", "5", ","]
    reasons = [chunk.choices[0].finish_reason for chunk in chunks]
    assert reasons == [None] * (len(chunks) - 1) + ["length"]
    assert {chunk.id for chunk in chunks} == {last.id}
    assert (last.choices, last.usage.completion_tokens) == ([], 6)


def test_the_openai_client_is_told_which_field_is_wrong(client):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.completions.create(model="any", prompt="x", max_tokens=-1)
    assert refusal.value.param == "max_tokens"


@pytest.fixture(scope="session")
def old_openai(request):
    """openai 0.28 cannot share an environment with the current client."""
    too_slow_for_quick("models")
    folder = request.config.cache.mkdir("openai-0.28.1")
    with one_worker_at_a_time("openai"):
        if not (folder / "installed").exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade"]
            subprocess.run([*pip, "--target", folder, "openai==0.28.1"], check=True)
            (folder / "installed").touch()
    return folder


OLD_CLIENT = f"""
import json, sys, openai
openai.api_key, openai.api_base = "dummy", sys.argv[1] + "/v1"
ask = dict(engine="codegen", prompt={COUNTING!r}, temperature=0, stop="7")
whole = openai.Completion.create(**ask).choices[0].text
streamed = "".join(e.choices[0].text for e in openai.Completion.create(stream=True, **ask))
try:
    openai.Completion.create(model="codegen", prompt="x", n=0)
except openai.error.InvalidRequestError as error:
    print(json.dumps([openai.version.VERSION, whole, streamed, error.param]))
"""


def test_the_engine_style_of_openai_0_28(server, old_openai):
    output = subprocess.check_output(
        [sys.executable, "-c", OLD_CLIENT, server.url],
        env=clean_environment(PYTHONPATH=old_openai, **NO_PROXY),
    )
    assert json.loads(output) == ["0.28.1", " 5, 6, ", " 5, 6, ", "n"]


@pytest.mark.parametrize("path", ["/v1/completions", "/v1/engines/copilot-codex/completions?a=1"])
def test_curl_needs_no_header(server, path):
    body = json.dumps({"prompt": COUNTING, "max_tokens": 2, "temperature": 0})
    command = ["curl", "-sSf", "--noproxy", "*", "-d", body, server.url + path]
    assert json.loads(subprocess.check_output(command))["choices"][0]["text"] == " 5"


def test_fauxpilots_own_request_stays_valid(server):
    options = {"suffix": "", "stop": "", "stream": None, "logprobs": 0, "logit_bias": {}}
    text = server.text(model="py-model", prompt=COUNTING, echo=True, max_tokens=2, **options)
    assert text == COUNTING + " 5"


def test_health(server):
    assert server.http.get("/health").json() == {"status": "ok"}
