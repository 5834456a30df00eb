import json
import shutil
import socket
import time
from pathlib import Path

import psutil
import pytest

from scripts.installer.install import requirements_of
from tests.deploy.programs import RTX_3090
from tests.scripts.tiny_backend import write_wheel

pytestmark = pytest.mark.skipif(psutil.MACOS, reason="A Mac builds for Metal, whatever is on PATH.")


def test_first_launch_builds_for_the_cpu_when_there_is_nvcc_but_no_gpu(first_launch, installed):
    output = first_launch[2]
    assert "Using the CPU. No CUDA" in output
    assert installed.builds == ["cpu"]
    assert (installed.site_packages / "server_library").is_dir()
    assert not (installed.site_packages / "dev_library").exists()


def test_the_model_is_fetched_while_the_compiler_works(installed):
    """The first launch's build does not end until it has been."""
    assert (installed.home / "pulled").read_text() == "some-model on cpu"


def test_a_model_that_cannot_be_fetched_does_not_cost_the_build(installed):
    installed.declare(engine="2.0")
    assert "there is no such model" in installed.run("launch.sh", "--model", "no-such-model")
    assert (installed.site_packages / "llama_cpp_python-2.0.dist-info").is_dir()


def test_second_launch_needs_no_pip_or_compiler(installed):
    (installed.site_packages / "pip" / "__main__.py").write_text("raise SystemExit(1)")
    assert json.loads(installed.run("launch.sh", CXX="false"))["arguments"] == []


def test_every_problem_is_reported_at_once_before_anything_is_installed(fresh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        output = fresh.run("launch.sh", f"--port={port}", status=1, CXX="false")
    assert "No working C++ compiler" in output
    assert f"Port {port} is in use" in output
    assert not (fresh.path / ".venv").exists()


def python_that_claims(checkout, minor):
    """A working Python that reports another version."""
    (checkout.home / "sitecustomize.py").write_text(
        f"import sys; sys.version_info = (3, {minor}, 0, 'final', 0)"
    )
    checkout.programs.add("claimant", 'PYTHONPATH="$HOME" exec "$REAL_PYTHON" -B "$@"')
    return "claimant"


def test_an_old_python_gets_the_fix(fresh):
    output = fresh.run("launch.sh", "--help", status=1, PYTHON=python_that_claims(fresh, 9))
    assert "Python 3.10 or later" in output
    assert "apt-get install python3" in output


def test_the_oldest_python_that_is_promised_is_taken(fresh):
    assert "Usage:" in fresh.run("launch.sh", "--help", PYTHON=python_that_claims(fresh, 10))


def test_a_python_that_does_not_run_gets_the_fix(fresh):
    assert "Python 3.10 or later" in fresh.run("launch.sh", status=1, PYTHON="false")


def test_asking_for_a_gpu_that_is_not_there_is_an_error(fresh):
    assert "GPU was found" in fresh.run("launch.sh", "--device", "gpu", status=1)


def test_a_gpu_build_is_never_served_the_cached_cpu_wheel_nor_the_reverse(installed):
    installed.programs.gpus(RTX_3090)
    installed.run("launch.sh", "--device", "cpu")
    assert installed.built_for == "cpu"
    installed.run("launch.sh")
    assert installed.built_for == "cuda"

    installed.programs.gpus()
    shutil.rmtree(installed.site_packages / "llama_cpp")
    installed.run("launch.sh")
    assert installed.built_for == "cpu"
    assert installed.builds == ["cpu", "cuda"]


def test_a_cached_build_that_no_longer_loads_is_made_again(installed):
    [wheel] = installed.home.glob(".cache/copilot-proxy/builds/**/llama_cpp_python*.whl")
    files = {"llama_cpp/__init__.py": "raise OSError", "llama_cpp/lib/libggml-cpu.so": ""}
    write_wheel(wheel.parent, "llama_cpp_python", "1.0", files)
    shutil.rmtree(installed.site_packages / "llama_cpp")
    assert "no longer loads" in installed.run("launch.sh")
    assert installed.builds == ["cpu", "cpu"]


def test_a_failed_gpu_build_falls_back_aloud_and_is_tried_again_only_on_request(installed):
    installed.programs.gpus(RTX_3090)
    output = installed.run("launch.sh", BUILD_FAILS="cuda")
    assert "unsupported GNU version" in output
    assert "Falling back to the CPU" in output
    assert "The CUDA build failed before" in installed.run("launch.sh")
    assert installed.builds == ["cpu", "cuda"]

    installed.run("launch.sh", "--device=gpu")
    assert installed.built_for == "cuda"


def test_a_ready_made_wheel_is_not_taken_for_a_gpu_build(installed):
    [for_the_cpu] = installed.home.glob(".cache/copilot-proxy/builds/*/*.whl")
    shutil.copy(for_the_cpu, installed.home / "index")
    installed.programs.gpus(RTX_3090)
    assert "without CUDA" in installed.run("launch.sh", "--device=gpu", status=1)


def test_an_outdated_venv_gets_the_new_packages_and_keeps_the_build(installed):
    shutil.rmtree(installed.home / ".cache")
    installed.declare("new_library")
    installed.run("launch.sh", CXX="false")
    assert (installed.site_packages / "new_library").is_dir()
    assert installed.builds == ["cpu"]


def test_a_damaged_venv_is_mended_and_keeps_the_build(installed):
    shutil.rmtree(installed.home / ".cache")
    shutil.rmtree(installed.site_packages / "server_library")
    (installed.site_packages / "engine_library-1.dist-info" / "RECORD").unlink()
    (installed.site_packages / "engine_library" / "__init__.py").write_text("cut short (")
    installed.run("launch.sh")
    assert (installed.site_packages / "server_library/__init__.py").exists()
    assert installed.builds == ["cpu"]


def test_a_checkout_moved_to_another_python_keeps_the_build(installed):
    shutil.rmtree(installed.home / ".cache")
    installed.path = installed.path.rename(installed.home / "elsewhere")
    installed.site_packages.parent.rename(installed.path / ".venv/lib/python3.9")
    output = installed.run("launch.sh")
    assert json.loads(output.splitlines()[-1])["checkout"] == str(installed.path)
    assert installed.builds == ["cpu"]


def test_a_stopped_build_leaves_no_compiler_running_and_the_next_launch_finishes(installed):
    installed.declare(engine="2.0")
    with installed.start("launch.sh", BUILD_WAITS_FOR="/never") as launch:
        while installed.builds != ["cpu", "cpu"]:
            assert launch.poll() is None, launch.stdout.read()
            time.sleep(0.05)
        build = psutil.Process(launch.pid).children(recursive=True)
        launch.terminate()
    while any(map(_is_running, build)):
        time.sleep(0.05)
    installed.run("launch.sh")
    assert (installed.site_packages / "llama_cpp_python-2.0.dist-info").is_dir()


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_scripts_test_adds_the_dev_extra_and_fails_with_any_of_its_steps(installed):
    for tool in ("ruff", "lint-imports", "mypy", "pytest"):
        script = f"import os, sys; print('ran {tool}', sys.argv[1:]); sys.exit(os.getenv('{tool}'))"
        program = Path(installed.path, ".venv/bin", tool)
        program.write_text(f"#!/usr/bin/env python\n{script}")
        program.chmod(0o755)
    output = installed.run("scripts/test", "-k", "a b", cwd=installed.home)
    assert (installed.site_packages / "dev_library").is_dir()
    assert [line for line in output.splitlines() if line.startswith("ran")] == [
        "ran ruff ['check']",
        "ran ruff ['format', '--check']",
        "ran pytest ['--numprocesses=2', '-k', 'a b']",
        "ran lint-imports []",
        "ran mypy []",
    ]
    assert "ran pytest" not in installed.run("scripts/test", status=1, ruff="fails")
    for tool in ("lint-imports", "mypy", "pytest"):
        output = installed.run("scripts/test", status=1, **{tool: "fails"})
        assert output.endswith(f"== Failed: {tool}\n")


def test_llama_cpp_is_left_out_of_what_pip_is_asked_for():
    assert requirements_of(["llama-cpp-python==1", "rich>=14"], []) == ["rich>=14"]
