"""A machine with no compiler. The libraries are conda-forge's real ones."""

import shutil
import socket
import sysconfig
import venv

import pytest

from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.deploy.progress import StepFailed
from scripts.installer import engine, prebuilt
from scripts.installer.stamp import Stamp
from scripts.installer.virtualenv import VirtualEnv
from tests.deploy.programs import Programs
from tests.quick import too_slow_for_quick
from tests.servers import running_server

pytestmark = pytest.mark.skipif(
    not prebuilt.exists_for_this_machine(), reason="There is one only for x86-64 Linux."
)


@pytest.fixture
def compilers(tmp_path, monkeypatch):
    """None of them works."""
    programs = Programs(tmp_path / "bin")
    for name in ("cc", "gcc", "c++", "g++", "clang++"):
        programs.add(name, "exit 1")
    monkeypatch.setenv("PATH", str(programs.folder), prepend=":")
    for variable in ("CXX", "CMAKE_ARGS"):
        monkeypatch.delenv(variable, raising=False)
    return programs


@pytest.fixture
def environment(tmp_path):
    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    return VirtualEnv(tmp_path)


def test_it_is_chosen_aloud_and_only_while_no_build_is_possible_or_asked_for(
    compilers, environment, monkeypatch, capsys
):
    def is_chosen():
        return engine.plan_engine(environment, Stamp(), "auto").is_prebuilt

    assert is_chosen()
    assert "slower" in capsys.readouterr().err
    with monkeypatch.context() as patch:
        patch.setenv("CMAKE_ARGS", "-DGGML_BLAS=ON")
        assert not is_chosen()
    compilers.add("g++", "exit 0")
    assert not is_chosen()


def test_it_serves_a_real_model_and_leaves_nothing_once_it_fails(
    compilers, environment, smollm2_gguf, monkeypatch
):
    too_slow_for_quick("downloads 235 MB")
    venv.create(environment.path, symlinks=True)
    environment.logs.mkdir()
    site_packages = environment.site_packages()
    (site_packages / "borrowed.pth").write_text(f"{CHECKOUT}\n{sysconfig.get_path('purelib')}\n")
    plan = engine.plan_engine(environment, Stamp(), "auto")

    engine.ensure_engine(environment, Stamp(), plan, meanwhile=lambda: None)
    assert engine.is_in_place(environment, plan)
    command = [environment.python, "-m", "copilot_proxy"]
    with running_server("--model", smollm2_gguf, "--context", 256, command=command) as server:
        assert server.text(prompt="n = [1, 2, 3, 4,", max_tokens=3) == " 5,"

    (site_packages / "llama_cpp/__init__.py").write_text("raise OSError('needs a newer glibc')")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(StepFailed, match="Could not download"):
            engine.ensure_engine(environment, Stamp(), plan, meanwhile=lambda: None)
    assert not (site_packages / "llama_cpp/lib/libllama.so").exists()
    assert not engine.is_in_place(environment, plan)
