"""Each instruction set's kernels, natively where the CPU has it and emulated where it does not."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from copilot_proxy.engines.embedded.kernels.library import (
    FOLDER,
    INSTRUCTION_SETS,
    compile_library,
    supported_instruction_sets,
)
from tests.quick import too_slow_for_quick
from tests.tools import from_conda_forge

HERE, NATIVE = Path(__file__).parent, supported_instruction_sets()
# GCC 12 wrongly finds uninitialized values in its own AVX-512 header.
WARNINGS = "-Wall", "-Wextra", "-Wshadow", "-Werror", "-Wno-maybe-uninitialized"
SANITIZERS = "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"

pytestmark = pytest.mark.skipif(not NATIVE, reason="the kernels need Linux and AVX2")
each_set = pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS, ids=lambda each: each.name)


@pytest.fixture(autouse=True)
def _compiles():
    too_slow_for_quick("compilers")


def check_properties(library, num_cases, **environment):
    child = subprocess.run(
        [sys.executable, HERE / "properties.py", library, str(num_cases)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert child.returncode == 0, child.stderr[-4000:]


@each_set
def test_the_real_build_has_no_warning_and_is_right_where_it_can_run(instruction_set, tmp_path):
    flags = *instruction_set.compiler_flags, *WARNINGS
    library = compile_library(instruction_set, tmp_path / "kernels.so", flags)
    if instruction_set in NATIVE:
        check_properties(library, 60)


@each_set
def test_under_the_sanitizers(instruction_set, tmp_path):
    flags = instruction_set.compiler_flags
    if instruction_set not in NATIVE:
        if not Path("/usr/include/simde").exists() and not os.environ.get("CI"):
            pytest.skip("emulating this instruction set needs Debian's libsimde-dev")
        flags = [flag for flag in flags if "vnni" not in flag and "512f" not in flag]
        flags += ["-include", str(HERE / "emulation.h")]
    library = compile_library(instruction_set, tmp_path / "kernels.so", [*flags, *SANITIZERS])
    runtime = subprocess.check_output(["c++", "-print-file-name=libasan.so"], text=True).strip()
    # Python leaks by design.
    check_properties(library, 15, LD_PRELOAD=runtime, ASAN_OPTIONS="detect_leaks=0")


def test_the_source_is_formatted():
    program = from_conda_forge("clang-format", "clang-format=21")
    sources = [*FOLDER.glob("*.h"), *FOLDER.glob("*.cpp")]
    subprocess.run([program, "--dry-run", "--Werror", *sources], check=True)
