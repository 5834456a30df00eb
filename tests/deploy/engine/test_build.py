"""What llama-cpp-python's build is given. Installing the project runs the real one."""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import sys
import tarfile
import tomllib

import pytest
from packaging.requirements import Requirement

from copilot_proxy.backends import open_engine
from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.deploy.engine.build import LEAN_BUILD, PACKAGE, SMOKE_TEST
from copilot_proxy.deploy.engine.download import Pinned
from copilot_proxy.deploy.engine.source import ARCHIVE, unpack_source
from copilot_proxy.errors import SetupError
from copilot_proxy.settings import Settings
from tests.converter.conftest import stub  # noqa: F401
from tests.converter.stub_hub import REPO
from tests.quick import too_slow_for_quick

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
[PIN] = map(Requirement, PROJECT["optional-dependencies"]["engine"])

# The shape of the real build: the top forces the options, and llama.cpp's folder reads them.
TOP = """
cmake_minimum_required(VERSION 3.21)
project(llama_cpp CXX)
set(LLAMA_BUILD_COMMON ON CACHE BOOL "" FORCE)
set(GGML_METAL ON CACHE BOOL "" FORCE)
add_subdirectory(vendor/llama.cpp)
"""
VENDORED = """
cmake_minimum_required(VERSION 3.14...3.28)
option(LLAMA_BUILD_COMMON "" OFF)
option(GGML_METAL "" OFF)
message(STATUS "common ${LLAMA_BUILD_COMMON}, Metal ${GGML_METAL}")
add_library(ggml-base ggml/src/ggml.cpp)
add_library(ggml-cpu ggml/src/kernels.cpp)
add_library(llama src/llama.cpp src/llama-vocab.cpp)
"""


@pytest.fixture
def configure(tmp_path):
    too_slow_for_quick("CMake tries the compiler")
    if shutil.which("cmake") is None:
        pytest.skip("CMake is not on PATH.")
    vendored = tmp_path / "vendor/llama.cpp"
    for name in ("ggml/src/ggml", "ggml/src/kernels", "src/llama", "src/llama-vocab"):
        (vendored / name).parent.mkdir(parents=True, exist_ok=True)
        (vendored / f"{name}.cpp").touch()
    (tmp_path / "CMakeLists.txt").write_text(TOP)
    (vendored / "CMakeLists.txt").write_text(VENDORED)
    command = ["cmake", "-B.", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    command.append(f"-DCMAKE_PROJECT_llama_cpp_INCLUDE={LEAN_BUILD}")
    return lambda *flags: subprocess.check_output([*command, *flags], cwd=tmp_path, text=True)


@pytest.mark.parametrize(("flags", "metal"), [(["-DGGML_METAL=OFF"], "OFF"), ([], "ON")])
def test_the_options_that_the_bindings_force_are_overruled(configure, flags, metal):
    assert f"common OFF, Metal {metal}" in configure(*flags)


def test_the_kernels_keep_every_optimization(configure, tmp_path):
    is_gcc_on_x86 = "identification is GNU" in configure() and platform.machine() == "x86_64"
    flags = {
        entry["file"].rpartition("/")[2]: entry["command"].split()
        for entry in json.loads((tmp_path / "compile_commands.json").read_text())
    }
    levels = [
        [flag for flag in flags[name] if flag.startswith("-O")][-1]
        for name in ("kernels.cpp", "llama-vocab.cpp", "llama.cpp")
    ]
    assert levels == ["-O3", "-O2", "-Og"]
    assert "-include" in flags["llama.cpp"]
    assert "-include" not in flags["llama-vocab.cpp"]
    assert ("--param=prefetch-latency=20000" in flags["kernels.cpp"]) == is_gcc_on_x86


def test_the_installed_engine_passes_the_smoke_test_and_a_wrong_one_fails_it():
    too_slow_for_quick("runs a model")
    subprocess.run([sys.executable, "-m", SMOKE_TEST], check=True)
    reversed_logits = (
        "from copilot_proxy.engines.embedded.llama import LlamaContext as Context; import runpy; "
        "right = Context._logits; Context._logits = lambda *given: right(*given)[::-1]; "
        f"runpy.run_module({SMOKE_TEST!r}, run_name='__main__')"
    )
    wrong = subprocess.run([sys.executable, "-c", reversed_logits], capture_output=True, text=True)
    assert wrong.returncode
    assert "computes wrongly" in wrong.stderr


def test_pip_is_never_left_to_build_it():
    assert PIN.name == PACKAGE
    assert PACKAGE not in {Requirement(line).name for line in PROJECT["dependencies"]}


@pytest.mark.parametrize(("compiler", "is_tried"), [("c++", True), (None, False)])
def test_the_first_start_builds_it_given_a_compiler(monkeypatch, tmp_path, compiler, is_tried):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho "$@" > "{tmp_path}/arguments"\nexit 1\n')
    python.chmod(0o755)
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setattr(shutil, "which", lambda _: compiler)
    monkeypatch.setattr(sys, "executable", str(python))
    for module in "llama_cpp", "copilot_proxy.engines.embedded.engine":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SetupError, match="could not be built" if is_tried else "does not load"):
        open_engine(Settings(device="cpu"))
    asked = [path.read_text() for path in tmp_path.glob("arguments")]
    assert asked == ["-Im copilot_proxy build-engine --device cpu\n"] * is_tried


def test_the_source_for_windows_is_that_of_the_pinned_version():
    assert ARCHIVE.url.endswith(f"-{str(PIN.specifier).removeprefix('==')}.tar.gz")


@pytest.fixture
def archive(tmp_path, request):
    path = tmp_path / "source.tar.gz"
    with tarfile.open(path, "w:gz") as members:
        for name in ("CMakeLists.txt", "vendor/llama.cpp/src/a.cpp", "vendor/llama.cpp/ui/a/b"):
            member = tarfile.TarInfo(f"llama_cpp_python-1/{name}")
            member.size = len(name)
            members.addfile(member, io.BytesIO(name.encode()))
    server, content = request.getfixturevalue("stub"), path.read_bytes()
    server.files[path.name], server.cuts, server.faults = content, [50], [None, (503, {})]
    url = f"{server.url}/{REPO}/resolve/main/{path.name}"
    return Pinned(url, hashlib.sha256(content).hexdigest())


def test_the_source_is_unpacked_without_its_deep_web_app(archive, tmp_path):
    folder = unpack_source(tmp_path / "s", archive)
    contents = {file.read_text() for file in folder.rglob("*") if file.is_file()}
    assert contents == {"CMakeLists.txt", "vendor/llama.cpp/src/a.cpp"}
    assert (folder / "CMakeLists.txt").is_file()


def test_nothing_is_unpacked_from_another_file_than_the_pinned_one(archive, tmp_path):
    with pytest.raises(SetupError, match="does not have the pinned SHA-256"):
        unpack_source(tmp_path / "s", Pinned(archive.url, "0" * 64))
    with pytest.raises(SetupError, match=r"Could not download .*gone"):
        unpack_source(tmp_path / "s", Pinned(archive.url.replace(REPO, "gone"), archive.sha256))
    assert not (tmp_path / "s").exists()
