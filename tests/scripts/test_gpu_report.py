"""The order, resumption and report of scripts/gpu_report.py, with steps that only leave a mark."""

import json
import subprocess
import sys

import pytest

from copilot_proxy.config.sources import CHECKOUT
from scripts.gpu_report import PYTHON_VERSION, STILL_WORKING

WITH_SMALL_STEPS = """
from scripts import gpu_report

def step(script):
    return lambda kit: kit.call("sh", "-c", script)

gpu_report.STEPS = {
    "slow": (step("echo slow >> ran; until test -e go; do sleep 0.05; done"), None),
    "faulty": (step("echo faulty >> ran; echo its reason; test -e mended"), "slow"),
    "dependent": (step("echo dependent >> ran"), "faulty"),
    "other": (step("echo other >> ran"), "slow"),
}
gpu_report.main()
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "kit.json").write_text(json.dumps({"python": PYTHON_VERSION, "commit": "abc"}))
    command = [sys.executable, "-c", WITH_SMALL_STEPS, "run", tmp_path, "--device=cpu"]
    yield lambda *flags: subprocess.run([*command, *flags], cwd=CHECKOUT, capture_output=True)
    (tmp_path / "source/go").touch()


def test_work_outlives_a_call_and_no_step_is_repeated_unasked(run, tmp_path):
    source = tmp_path / "source"
    assert [run("--minutes=0").returncode for _ in range(2)] == [STILL_WORKING] * 2
    (source / "go").touch()
    assert [run().returncode for _ in range(2)] == [1, 1]
    report = (tmp_path / "report.md").read_text()
    assert all(text in report for text in ("faulty: FAILED", "its reason", "dependent: not run"))

    (source / "mended").touch()
    assert run("--retry").returncode == 0
    assert (source / "ran").read_text().split() == [
        "slow",
        "faulty",
        "other",
        "faulty",
        "dependent",
    ]


def test_a_kit_for_another_python_is_refused(run, tmp_path):
    (tmp_path / "kit.json").write_text('{"python": "3.9"}')
    assert b"is for Python 3.9" in run().stderr
