"""A real model, with and without the project."""

import re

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


GARDEN = """def water_thirsty_seedlings(bed):
    for plant in bed:
        plant.water()


def prune_overgrown_hedges(bed):
    for hedge in bed.hedges:
        hedge.trim()
"""


@pytest.mark.parametrize("is_indexed", [False, True])
def test_a_name_that_is_defined_once_is_completed_and_its_body_is_not(server, root, is_indexed):
    def suggest(typed, **options):
        body = in_editor(f"import garden\n\ngarden.{typed}", "main.py", root=root, **options)
        if not is_indexed:
            open_files = ["Path: main.py", f"Compare this snippet from garden.py:\n{GARDEN}"]
            body["extra"] = {"language": "python", "context": open_files}
        return server.text(**body | {"max_tokens": 40})

    if is_indexed:
        write(root, {"garden.py": GARDEN})
    eventually(lambda: suggest("prune_").startswith("overgrown_hedges"))
    assert re.fullmatch(r"irsty_seedlings\(.*\)", suggest("water_th", min_confidence=0))


def in_language(language, buffer, **options):
    prompt, suffix = buffer.split("▮")
    return {"prompt": prompt, "suffix": suffix, "extra": {"language": language}, **options}


def test_a_body_is_indented_with_the_files_tabs(server):
    buffer = (
        "import os\n\ndef read(path):▮\n\ndef high(x):\n\tif x > 9:\n\t\treturn 9\n\treturn x\n"
    )
    text = server.text(**in_language("python", buffer, min_confidence=0, max_tokens=16))
    assert (text[:2], "\n " in text) == ("\n\t", False)


@pytest.mark.parametrize(("start", "end"), ["$$", (r"\(", r"\)")])
def test_a_formula_goes_on_between_either_kind_of_marks(server, start, end):
    cases = "".join(f"Case {number}: {start}\\alpha + \\beta{end}\n" for number in (1, 2, 3))
    buffer = f"{cases}Case 4: {start}\\alpha▮{end}\n"
    assert server.text(**in_language("latex", buffer)) == r" + \beta"


def test_the_log_tells_of_the_index_and_holds_no_code(server, root):
    eventually(lambda: f"{root}: 2 files indexed" in server.log)
    assert NAME not in server.log
