import asyncio
import json
import subprocess

import pytest

from copilot_proxy.clients.bench.run import run_traces
from copilot_proxy.clients.bench.traces import (
    TRACES,
    WINDOW,
    TraceKey,
    Wait,
    choose_traces,
    replay,
    summarise,
)
from copilot_proxy.clients.evaluation.client import CompletionClient
from copilot_proxy.errors import SetupError
from tests.quick import too_slow_for_quick
from tests.scripted import HANG, ScriptedEngine, serving
from tests.servers import COMMAND


def keys_of(name):
    return choose_traces([name], None, seed=0)[name]


def test_each_key_shows_the_end_of_a_real_file_up_to_a_cursor():
    keys = keys_of("typing")
    for key in keys:
        prompt = key.body["prompt"]
        assert f"\n{prompt}{key.rest}" in "\n" + key.path.read_text()
        assert WINDOW - 200 < len(prompt) <= WINDOW
    assert len({key.body["prompt"][:200] for key in keys}) > 2 * len({key.path for key in keys})


def test_a_typo_is_taken_back_and_is_not_judged():
    keys = keys_of("two-files")
    typos = [index for index, key in enumerate(keys) if key.rest is None]
    assert typos
    assert all(keys[index - 1] == keys[index + 1] != keys[index] for index in typos)


def test_the_same_seed_gives_the_same_traces():
    traces = choose_traces(TRACES, None, seed=3)
    assert list(traces) == list(TRACES)
    assert traces == choose_traces(TRACES, None, seed=3) != choose_traces(TRACES, None, seed=4)


def test_a_wrong_name_or_too_little_code_is_refused(tmp_path):
    with pytest.raises(SetupError, match="one of typist, typing, hurried"):
        run_traces(None, ["fast"], None, seed=0, num_files=None)
    with pytest.raises(SetupError, match="needs 4 source files"):
        choose_traces(["typing"], tmp_path, seed=0)


def test_the_figures():
    def wait(path, seconds, rest, text):
        return Wait(TraceKey(body={}, rest=rest, path=path), seconds, text)

    waits = [wait("a", 4, "x", "x \ny"), wait("a", 1, None, ""), wait("b", 2, "x", None)]
    expected = {"mean_ms": 7000 / 3, "median_ms": 2000, "p90_ms": 4000, "new_file_ms": 3000}
    assert summarise(waits) == {"keys": 3, "right": 0.5, **expected}


def test_a_hurried_key_waits_for_the_answer_to_a_later_one():
    keys = [
        TraceKey(body={"prompt": "a", "max_tokens": 2}, rest="x", path="", waits=False),
        TraceKey(body={"prompt": "b", "max_tokens": 1}, rest="x", path=""),
    ]
    with serving(ScriptedEngine("x", HANG)) as server:
        dropped, answered = asyncio.run(replay(CompletionClient(server.url), keys))
    assert (dropped.text, answered.text) == (None, "x")
    assert dropped.seconds > answered.seconds


def test_the_command_replays_a_folder_of_ones_own(tmp_path):
    too_slow_for_quick("a typist at a real pace")
    (tmp_path / "a.py").write_text("# padding\n" * 400 + "x = f(1)\n" * 3)
    with serving(ScriptedEngine(")", "\n")) as server:
        command = [*COMMAND, "bench", tmp_path, "--files", "1", "--url", server.url, "--json"]
        rows = json.loads(subprocess.check_output(command))["results"]
        assert list(rows) == ["typist"]
        rows |= json.loads(subprocess.check_output([*command, "--trace", "typing"]))["results"]
    assert rows["typing"]["keys"] == 24
    assert 0 < rows["typing"]["right"] < 1
    assert (rows["typist"]["lines"], rows["typist"]["keys"], rows["typist"]["saved"]) == (3, 24, 0)
