import gzip
import json
import subprocess

import pytest

from copilot_proxy.errors import EngineUnavailable
from tests.converter.stub_hub import serving_hub
from tests.scripted import ScriptedEngine, serving
from tests.servers import COMMAND, clean_environment


def evaluate(*arguments, **env):
    command = [*COMMAND, "eval", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment(**env))


def problem(answer, **fields):
    test = f"def check(f):\n    assert f() == {answer}"
    solution = f"    return {answer}\n"
    row = {"prompt": "def f():\n", "canonical_solution": solution, "test": test, "entry_point": "f"}
    return json.dumps(row | fields) + "\n"


def test_a_folder_is_scored_by_a_real_model_and_no_proxy_sees_it(embedded_server, tmp_path):
    (tmp_path / "a.py").write_text("".join(f"print(total, {n})\n" for n in range(30)))
    with serving_hub() as proxy:
        proxy.status = 503
        env = {"HTTP_PROXY": proxy.url, "http_proxy": proxy.url, "NO_PROXY": "", "no_proxy": ""}
        run = evaluate(tmp_path, "--url", embedded_server.url, "--samples", 6, "--json", **env)
    row = json.loads(run.stdout)["results"]["all"]
    assert (row["cases"], row["parses"], proxy.requests) == (6, 1, [])
    assert row["exact_match"] >= 0.5
    assert "6 of 6" in run.stderr


def test_code_runs_only_when_allowed(tmp_path):
    path = tmp_path / "problems.jsonl.gz"
    path.write_bytes(gzip.compress((problem(1) + problem(2)).encode()))
    engine = ScriptedEngine("\n    return 1", "\nprint()")
    with serving(engine) as server:
        refused = evaluate(path, "--url", server.url)
        assert (refused.returncode, "--run-code" in refused.stderr, engine.jobs) == (1, True, [])
        assert "50.0%" in evaluate(path, "--url", f"{server.url}/v1/", "--run-code").stdout


@pytest.mark.parametrize(("flags", "passing"), [([], None), (["--run-code"], 0.5)])
def test_infilling_needs_no_code_to_run(tmp_path, flags, passing):
    path = tmp_path / "infill.jsonl"
    path.write_text(problem(1, suffix="") + problem(2, suffix=""))
    with serving(ScriptedEngine("    return 1\n")) as server:
        run = evaluate(path, "--url", server.url, "--json", *flags)
    row = json.loads(run.stdout)["results"]["all"]
    assert (row["exact_match"], row["passes_tests"]) == (0.5, passing)


def test_the_wrong_cases_are_listed_and_none_counts_as_use(new_user, tmp_path):
    file = tmp_path / "a.py"
    file.write_text("\ntotal = 1 + 2\nprint(total)\n")
    with serving(ScriptedEngine("[/b]\x1b")) as server:
        run = evaluate(tmp_path, "--url", server.url, "--wrong", "--json")
        table = evaluate(tmp_path, "--url", server.url, "--wrong").stdout
        assert server.http.get("/v1/stats").json()["days"] == []
    wrong = json.loads(run.stdout)["wrong"]
    lines = {case["place"]: case["before"] + case["expected"] + case["after"] for case in wrong}
    assert lines == {f"{file}:2": "total = 1 + 2", f"{file}:3": "print(total)"}
    assert f"{file}:2: differs, breaks the syntax\n" in table
    assert "  suggested  '[/b]\\x1b'\n" in table


def test_a_problem_that_failed_is_listed_by_its_name(tmp_path):
    path = tmp_path / "problems.jsonl"
    path.write_text(problem(1, task_id="Set/0") + problem(2, task_id="Set/1"))
    with serving(ScriptedEngine("\n    return 1")) as server:
        run = evaluate(path, "--url", server.url, "--run-code", "--wrong", "--json")
    [case] = json.loads(run.stdout)["wrong"]
    assert (case["place"], case["failed"]) == ("Set/1 f", ["passes_tests"])


def test_a_bad_line_is_named(tmp_path):
    (tmp_path / "a.jsonl").write_text(problem(1) + '{"prompt": "x"}\n')
    with serving(ScriptedEngine("x")) as server:
        run = evaluate(tmp_path / "a.jsonl", "--url", server.url)
    assert "line 2, is no HumanEval problem: canonical_solution" in run.stderr


def test_a_failing_server_gives_no_score(tmp_path):
    (tmp_path / "a.py").write_text("import os\nprint(os.name)\n")
    with serving(ScriptedEngine(EngineUnavailable("Loading."))) as server:
        run = evaluate(tmp_path, "--url", server.url)
    assert (run.returncode, run.stdout, "503" in run.stderr) == (1, "", True)
