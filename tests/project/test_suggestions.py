"""A real model, with and without the project."""

import openai
import pytest

from tests.project.folders import SETTINGS, in_editor, wait_until_ready, write
from tests.servers import eventually, running_server

SAVED = """import sys

import settings

PROGRAM_NAME = sys.argv[0].rpartition("/")[2]
ARGUMENTS = sys.argv[1:]
"""
TYPED = SAVED + "DEBUG = settings.get_env"
NAME = "_flag_or_fallback"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write(tmp_path_factory.mktemp("shop"), {"settings.py": SETTINGS, "app.py": SAVED})


@pytest.fixture(scope="module")
def server(smollm2_gguf, root):
    flags = "--model", smollm2_gguf, "--context", 1024, "--workspace", root
    with running_server(*flags) as server:
        wait_until_ready(server)
        yield server


@pytest.mark.parametrize("path", ["app.py", "not/saved/yet.py", ""])
def test_a_name_from_another_file_comes_out_right(server, root, path):
    body = in_editor(TYPED, path, root=root)
    assert server.text(**body).startswith(NAME)
    assert server.streamed_text(**body).startswith(NAME)


def test_every_dialect_gains(server):
    tabby = {"segments": {"prefix": TYPED, "filepath": "app.py"}}
    assert server.text(**tabby).startswith(NAME)
    assert server.text(prompt=TYPED, suffix="\n", min_confidence=0.5).startswith(NAME)
    plain = {"prompt": TYPED, "temperature": 0}
    named = server.http.post("/v1/completions", json=plain, headers={"X-Editor-Id": "a"})
    assert named.json()["choices"][0]["text"].startswith(NAME)
    infill = {"input_prefix": TYPED, "input_suffix": "\n", "temperature": 0}
    assert server.http.post("/infill", json=infill).json()["content"].startswith(NAME)


def test_a_plain_request_gets_the_models_own_text(server):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")
    for more in {}, {"suffix": "\n"}:
        reply = client.completions.create(model="m", prompt=TYPED, temperature=0, **more)
        assert reply.choices[0].text
        assert NAME not in reply.choices[0].text


def test_no_reply_holds_a_mixed_score(server):
    scored = server.complete(**in_editor(TYPED, logprobs=2))["choices"][0]
    plain = server.complete(prompt=TYPED, logprobs=2)["choices"][0]
    assert scored["text"] == plain["text"]
    assert scored["logprobs"]["token_logprobs"] == pytest.approx(
        plain["logprobs"]["token_logprobs"], abs=0.05
    )
    by_habit = server.complete(**in_editor(TYPED, logprobs=0))["choices"][0]
    assert (by_habit["text"][: len(NAME)], by_habit["logprobs"]) == (NAME, None)


def test_a_save_changes_the_answer_to_the_same_request(server, root):
    typed = in_editor("import depot\n\nstock = depot.count_items", root=root)
    for name in "_on_shelf_nine", "_in_the_cellar":
        code = f"def count_items{name}():\n    return 0\n\n\nTOTAL = count_items{name}()\n"
        write(root, {"depot.py": code})
        eventually(lambda name=name: server.text(**typed).startswith(name))


def test_the_log_tells_of_the_index_and_holds_no_code(server, root):
    eventually(lambda: f"{root}: 2 files indexed" in server.log)
    assert NAME not in server.log
