"""Tests and benchmarks the embedded engine and Triton on a GPU that may have no network.

  python3 scripts/gpu_report.py pack KIT            with a network; then copy the folder KIT over
  python3 KIT/source/scripts/gpu_report.py run KIT  there; it writes KIT/report.md

Both need the same Python, 3.11 or 3.12, on Linux x86-64. The second machine brings what is too
large to carry: a C++ compiler, nvcc, and PyTorch in that Python. `run` returns within nine minutes,
with status 75 if the work is still going on in the background. Run it again until it is done.
"""

import argparse
import fcntl
import json
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import tomllib

CHECKOUT = Path(__file__).resolve().parents[1]
MODEL = "smollm2-135m"  # the contract suite's
STILL_WORKING = os.EX_TEMPFAIL
NOT_RUN = "not run"
TRITON_START_SECONDS = 300
PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

_FOR_TESTS = "hypothesis", "openai", "pytest", "transformers"
_OLD_CLIENT = "openai==0.28.1"  # a contract test installs it by itself
_FOR_BUILDING = "cmake", "ninja", "scikit-build-core[pyproject]"
_TRITONS_REQUIREMENTS = "models/python_backend/requirements.txt"


class Kit:
    """A folder with the source, its packages and the model, and what a run has made of them."""

    def __init__(self, folder: Path, device: str = "gpu") -> None:
        self.folder, self.device = folder.resolve(), device
        self.source, self.wheels = self.folder / "source", self.folder / "wheels"
        self.work = self.folder / "work"
        self.results = self.work / device
        self.python = self.work / "venv/bin/python"
        self.command = self.python.with_name("copilot-proxy")

    def call(self, *command: str | Path, **variables: str) -> None:
        subprocess.run(command, cwd=self.source, env=self.environment() | variables, check=True)

    def environment(self) -> dict[str, str]:
        """Keep the user's own settings, caches and servers out of the run."""
        theirs = "COPILOT_PROXY_", "PIP_", "PYTHONPATH", "HF_HOME", "HF_HUB_CACHE"
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(theirs)}
        return inherited | {
            "XDG_CACHE_HOME": str(self.folder / "cache"),
            "XDG_CONFIG_HOME": str(self.work / "config"),
            "XDG_STATE_HOME": str(self.work / "state"),
            "HF_HUB_OFFLINE": "1",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": self.wheels.as_uri(),
            "PYTHON": sys.executable,
            "TEST_TRITON_DEVICE": "cuda" if self.device == "gpu" else "cpu",
        }


def pack(kit: Kit) -> None:
    if kit.folder.exists() and any(kit.folder.iterdir()):
        sys.exit(f"error: {kit.folder} is not empty.")
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=CHECKOUT)
    for name in filter(None, os.fsdecode(tracked).split("\0")):
        (kit.source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, kit.source / name)
    _download_packages(kit)
    install(kit)  # which also shows that no package is missing
    kit.call(kit.command, "pull", MODEL, HF_HUB_OFFLINE="0")
    _checkpoint(kit, HF_HUB_OFFLINE="0")
    shutil.rmtree(kit.work)
    describe = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.check_output(describe, cwd=CHECKOUT, text=True).strip()
    about = {"version": 1, "python": PYTHON_VERSION, "commit": commit}
    (kit.folder / "kit.json").write_text(json.dumps(about))
    print(f"Packed. Copy {kit.folder} with its links, as tar or rsync -a do.")


def _download_packages(kit: Kit) -> None:
    def pip(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, "-m", "pip", *arguments, "--quiet"], check=True)

    download = partial(pip, "download", "--dest", kit.wheels)
    engine, requirements = _requirements(kit)
    pip("wheel", "--no-deps", "--wheel-dir", kit.wheels, kit.source)
    download(*requirements, *_FOR_BUILDING)
    download(engine, "--no-binary=llama-cpp-python")
    download(_OLD_CLIENT)
    # The other machine's PyTorch is used, and the suite loads no adapter and no 8-bit model.
    file = kit.source / _TRITONS_REQUIREMENTS
    pins = {re.split("[<>=]", line)[0]: line for line in file.read_text().split()}
    file.write_text(f"{pins['accelerate']}\n{pins['transformers']}\n")
    download(pins["accelerate"], "--no-deps")
    script = (kit.source / "scripts/start-triton").read_text()
    [server] = re.findall(r"server_packages=\('(.*)'\)", script)
    download(*server.split("' '"), pins["transformers"])


def _requirements(kit: Kit) -> tuple[str, list[str]]:
    """Return llama.cpp's pin, and what else the server and the contract suite need."""
    project = tomllib.loads((kit.source / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for_tests = [line for line in extras["dev"] if line.startswith(_FOR_TESTS)]
    lines = [*project["dependencies"], *extras.get("engine", []), *for_tests]
    [engine] = (line for line in lines if line.startswith("llama-cpp-python"))
    return engine, [line for line in lines if line != engine]


def _checkpoint(kit: Kit, **variables: str) -> str:
    script = "from tests.engines.triton.fixtures import smollm2_folder; print(smollm2_folder())"
    environment = kit.environment() | variables
    folder = subprocess.check_output([kit.python, "-c", script], cwd=kit.source, env=environment)
    return os.fsdecode(folder).strip()


def install(kit: Kit) -> None:
    kit.call(sys.executable, "-m", "venv", "--clear", kit.python.parents[1])
    pip = kit.python, "-m", "pip", "install", "--quiet", "--no-compile"
    kit.call(*pip, *_requirements(kit)[1])
    kit.call(*pip, "--no-deps", *kit.wheels.glob("copilot_proxy-*.whl"))


def build_engine(kit: Kit) -> None:
    kit.call(kit.command, "build-engine", "--device", kit.device)


def install_triton(kit: Kit) -> None:
    if (torch := find_spec("torch")) is None or torch.origin is None:
        raise RuntimeError(f"{sys.executable} has no PyTorch.")
    # Only while it installs are this machine's packages ahead of the environment's own.
    packages = Path(torch.origin).parents[1]
    kit.call("scripts/start-triton", "--install", PYTHONPATH=str(packages))
    own = kit.source / f".venv-triton/lib/python{PYTHON_VERSION}/site-packages"
    (own / "pytorch.pth").write_text(f"{packages}\n")


def run_contract(server: str, kit: Kit) -> None:
    kit.call(kit.python, "-m", "pytest", "tests/contract", "-q", "--tb=short", "-k", server)


def benchmark_engine(kit: Kit) -> None:
    _benchmark(kit, "--model", MODEL, "--device", kit.device)


def benchmark_triton(kit: Kit) -> None:
    repository, port = kit.work / "repository", _free_port()
    shutil.rmtree(repository, ignore_errors=True)
    kit.call(kit.command, "convert", _checkpoint(kit), "--to=transformers", "--out", repository)
    # The model takes any GPU that PyTorch finds, and else the CPU without a word.
    hidden = {} if kit.device == "gpu" else {"CUDA_VISIBLE_DEVICES": ""}
    if kit.device == "gpu":
        kit.call(".venv-triton/bin/python", "-c", "import torch; torch.cuda.init()")
    with _triton(kit, repository, port, hidden):
        _benchmark(kit, "--engine=triton", f"--upstream=127.0.0.1:{port}")


@contextmanager
def _triton(kit: Kit, repository: Path, port: str, variables: dict[str, str]) -> Iterator[None]:
    log, deadline = kit.work / "triton.log", time.monotonic() + TRITON_START_SECONDS
    command = kit.source / "scripts/start-triton", repository, port
    environment = kit.environment() | variables
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as triton,
    ):
        try:
            while b"Started GRPCInferenceService" not in log.read_bytes():
                if triton.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Triton did not start. See {log}.")
                time.sleep(0.5)
            yield
        finally:
            triton.terminate()


def _benchmark(kit: Kit, *flags: str) -> None:
    try:
        kit.call(kit.command, "start", "--port", _free_port(), *flags)
        kit.call(kit.command, "status")  # it names the device
        kit.call(kit.command, "bench", "--files=1", "--trace=typing")
    finally:
        kit.call(kit.command, "stop", "--all")


def _free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


# Each step, and the one that must have passed before it.
STEPS: dict[str, tuple[Callable[[Kit], None], str | None]] = {
    "install": (install, None),
    "build-engine": (build_engine, "install"),
    "contract-embedded": (partial(run_contract, "embedded_server"), "build-engine"),
    "benchmark-embedded": (benchmark_engine, "build-engine"),
    "install-triton": (install_triton, "install"),
    "contract-triton": (partial(run_contract, "triton_server"), "install-triton"),
    "benchmark-triton": (benchmark_triton, "install-triton"),
}


def outcome(kit: Kit, step: str) -> str:
    file = kit.results / f"{step}.outcome"
    return file.read_text() if file.exists() else NOT_RUN


def has_passed(kit: Kit, step: str) -> bool:
    return outcome(kit, step).startswith("passed")


def work(kit: Kit, *, retries: bool) -> None:
    """Run each step that has not ended. A failure stops only the steps that need that one."""
    for name, (step, needed) in STEPS.items():
        is_settled = has_passed(kit, name) if retries else outcome(kit, name) != NOT_RUN
        if is_settled or (needed and not has_passed(kit, needed)):
            continue
        started, verdict = time.monotonic(), "passed"
        with (kit.results / f"{name}.log").open("wb") as log:
            for descriptor in (1, 2):
                os.dup2(log.fileno(), descriptor)
        try:
            step(kit)
        except Exception as error:  # whatever it is, it belongs in the report
            os.write(2, os.fsencode(f"{error}\n"))
            verdict = "FAILED"
        seconds = time.monotonic() - started
        (kit.results / f"{name}.outcome").write_text(f"{verdict} in {seconds:.0f} s")
        write_report(kit)


def write_report(kit: Kit) -> None:
    hardware = f"{os.cpu_count()} CPU cores, and no GPU"
    if kit.device == "gpu":
        query = "nvidia-smi --query-gpu=name,memory.total,driver_version --format=csv,noheader"
        hardware = subprocess.getoutput(query)
    commit = json.loads((kit.folder / "kit.json").read_text())["commit"]
    lines = [f"# copilot-proxy {commit} with {MODEL} on the {kit.device.upper()}", ""]
    lines += [f"{hardware}; {platform.platform()}; Python {PYTHON_VERSION}"]
    for name in STEPS:
        lines += ["", f"## {name}: {outcome(kit, name)}"]
        log = kit.results / f"{name}.log"
        if log.exists() and (ending := log.read_text(errors="replace").splitlines()[-40:]):
            lines += ["", "```", *ending, "```"]
    (kit.folder / "report.md").write_text("\n".join(lines) + "\n")


def run(kit: Kit, minutes: float, *, retries: bool) -> int:
    """Start the work unless it is going on, and wait for it. It outlives this process."""
    about = kit.folder / "kit.json"
    if not about.is_file():
        sys.exit(f"error: {kit.folder} is no finished kit. `pack` makes one.")
    if (packed_for := json.loads(about.read_text())["python"]) != PYTHON_VERSION:
        sys.exit(f"error: this kit is for Python {packed_for}, not {PYTHON_VERSION}.")
    kit.results.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + minutes * 60
    with (kit.work / "lock").open("w") as lock:
        # The child inherits the lock, and holds it for as long as it works.
        if _take(lock.fileno()) and os.fork() == 0:
            try:
                os.setsid()
                work(kit, retries=retries)
            finally:
                os._exit(0)
    with (kit.work / "lock").open("w") as lock:
        while not (is_over := _take(lock.fileno())) and time.monotonic() < deadline:
            time.sleep(0.2)
    for name in STEPS:
        print(f"{name}: {outcome(kit, name)}")
    if not is_over:
        print("The work goes on. Run this again.")
        return STILL_WORKING
    print(f"The report is {kit.folder / 'report.md'}.")
    return 0 if all(has_passed(kit, name) for name in STEPS) else 1


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["pack", "run"])
    parser.add_argument("kit", type=Path)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--minutes", type=float, default=9, help="how long `run` waits")
    parser.add_argument("--retry", action="store_true", help="run the failed steps again")
    given = parser.parse_args()
    kit = Kit(given.kit, given.device)
    try:
        if given.action == "run":
            sys.exit(run(kit, given.minutes, retries=given.retry))
        pack(kit)
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
