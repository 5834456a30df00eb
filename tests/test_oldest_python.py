"""The product on the oldest Python that it promises, which the dev tools do not run on."""

import hashlib
import json
import shutil
import subprocess
import tomllib
from importlib.metadata import distribution

import pytest

from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.deploy.tools import output_of
from tests.quick import too_slow_for_quick
from tests.servers import clean_environment, running_server
from tests.tools import FOLDER, PATH, from_conda_forge

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
OLDEST = PROJECT["requires-python"].removeprefix(">=")


def find_interpreter():
    name = f"python{OLDEST}"
    found = shutil.which(name, path=PATH)
    # A version manager has a shim for every version, whether or not it is active.
    if found and output_of(found, "--version"):
        return found
    return from_conda_forge(name, f"python={OLDEST}")


def copy_llama_cpp(site_packages):
    """It is loaded through ctypes, so the build for this Python serves any other."""
    built = distribution("llama-cpp-python")
    for name in "llama_cpp", "include", f"llama_cpp_python-{built.version}.dist-info":
        shutil.copytree(built.locate_file(name), site_packages / name)


@pytest.fixture(scope="module")
def python():
    """In an environment with the product's own dependencies and no others, kept between runs."""
    too_slow_for_quick("a second Python")
    venv = FOLDER / "oldest-python"
    python, stamp = venv / "bin/python", venv / "installed"
    wanted = hashlib.sha256(json.dumps([str(CHECKOUT), PROJECT]).encode()).hexdigest()
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        subprocess.run([find_interpreter(), "-m", "venv", "--clear", venv], check=True)
        copy_llama_cpp(venv / f"lib/python{OLDEST}/site-packages")
        pip = [python, "-Im", "pip", "install", "--quiet", "--only-binary=llama-cpp-python"]
        subprocess.run([*pip, "--editable", f"{CHECKOUT}[engine]"], check=True)
        stamp.write_text(wanted)
    assert output_of(python, "--version").startswith(f"Python {OLDEST}.")
    return python


def run(python, script, arguments):
    command = [python, "-c", script, *arguments]
    result = subprocess.run(
        command, cwd=CHECKOUT, env=clean_environment(), capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_every_module_imports(python):
    modules = [
        ".".join(file.relative_to(CHECKOUT).with_suffix("").parts).removesuffix(".__init__")
        for package in ("copilot_proxy", "converter", "scripts/installer")
        for file in (CHECKOUT / package).rglob("*.py")
    ]
    modules.remove("copilot_proxy.__main__")  # importing it runs the command, as the next test does
    assert "copilot_proxy.server" in modules
    run(python, "import sys; [__import__(name) for name in sys.argv[1:]]", modules)


def test_a_completion_is_served_whole_and_streamed(python, smollm2_gguf):
    command = [python, "-m", "copilot_proxy"]
    with running_server("--model", smollm2_gguf, "--context", 256, command=command) as server:
        assert server.text(prompt="n = [1, 2, 3, 4,", max_tokens=3) == " 5,"
        assert server.streamed_text(prompt="import numpy as", suffix="\n", stop="\n") == " np"


def test_the_triton_model_compiles(python):
    """Only Triton's own environment can import it."""
    files = list((CHECKOUT / "models/python_backend").glob("*.py"))
    assert files
    run(python, "import ast, sys; [ast.parse(open(f, 'rb').read()) for f in sys.argv[1:]]", files)
