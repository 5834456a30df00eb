"""Building, keeping and attaching the kernels, and falling back to llama.cpp's own."""

import shutil
from dataclasses import replace
from importlib.metadata import version

import pytest

from copilot_proxy.engines.embedded.kernels import library
from tests.quick import too_slow_for_quick

AVX2 = library.INSTRUCTION_SETS[-1]

pytestmark = pytest.mark.skipif(
    not library.supported_instruction_sets(), reason="the kernels need Linux and AVX2"
)


@pytest.fixture
def attach(tmp_path, monkeypatch):
    """Attaches as a new process would, to an empty cache, but loads nothing into this one."""
    too_slow_for_quick("compilers")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(library, "supported_instruction_sets", lambda: [AVX2])
    monkeypatch.setattr(library, "CDLL", lambda _: type("Library", (), {"kernels_enable": id}))
    return library.attach.__wrapped__


def with_source_changed(monkeypatch, tmp_path, old, new):
    folder = shutil.copytree(library.FOLDER, tmp_path / "source")
    source = (folder / "matmul.h").read_text()
    assert old in source
    (folder / "matmul.h").write_text(source.replace(old, new))
    monkeypatch.setattr(library, "FOLDER", folder)


def test_the_private_layouts_are_those_of_the_pinned_llama_cpp():
    assert version("llama-cpp-python") == library.BINDINGS_VERSION


def test_they_are_compiled_once_and_again_when_the_kept_file_is_damaged(
    attach, tmp_path, monkeypatch
):
    assert str(attach()) == "our AVX2 kernels"
    [kept] = (tmp_path / "copilot-proxy/kernels").iterdir()
    with monkeypatch.context() as patch:
        patch.setenv("CXX", "no-such-compiler")
        assert attach().instruction_set == "AVX2"
        kept.write_bytes(kept.read_bytes()[:5000])
        assert "llama.cpp's own kernels, as there is no C++ compiler" in str(attach())
    assert attach().instruction_set == "AVX2"


def test_a_cache_that_cannot_be_written_does_not_stop_them(attach, tmp_path):
    (tmp_path / "copilot-proxy").touch()
    assert attach().instruction_set == "AVX2"


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ("-127 * total(sum)", "failed their self-check (the matrix kernel has a relative error"),
        ("(__builtin_trap(), total(sum))", "failed their self-check (status -4)"),
        ("nonsense", "did not compile ("),
    ],
)
def test_faulty_kernels_are_never_attached(attach, tmp_path, monkeypatch, new, reason):
    with_source_changed(monkeypatch, tmp_path, "-128 * total(sum)", new)
    kernels = attach()
    assert kernels.instruction_set is None
    assert reason in kernels.reason


def test_a_compiler_too_old_for_the_best_instruction_set_gets_the_next(attach, monkeypatch):
    newer = replace(AVX2, name="AVX-99", cpu_flags=("avx99",))
    monkeypatch.setattr(library, "supported_instruction_sets", lambda: [newer, AVX2])
    assert str(attach()).startswith("our AVX2 kernels, as ours for AVX-99 did not compile")


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [("supported_instruction_sets", list, "x86-64"), ("BINDINGS_VERSION", "0.0.1", "0.0.1, not")],
)
def test_another_cpu_or_llama_cpp_keeps_its_own_kernels(attach, monkeypatch, name, value, reason):
    monkeypatch.setattr(library, name, value)
    kernels = attach()
    assert kernels.instruction_set is None
    assert reason in kernels.reason
