"""A copy of the scripts that installs small stand-in packages with real pip, and no network."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

from copilot_proxy.config.sources import CHECKOUT
from tests.deploy.programs import Programs
from tests.scripts import tiny_backend

HERE = Path(__file__).parent
COPIED = ("launch.sh", "setup.sh", "shutdown.sh", "docker-compose.yaml")
COPIED_FOLDERS = ("scripts", "copilot_proxy", "converter", "docker", "models/python_backend")
BUILD_SYSTEM = (
    '[build-system]\nrequires = []\nbuild-backend = "tiny_backend"\nbackend-path = ["."]\n'
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Checkout:
    def __init__(self, home):
        self.home = home
        self.path = home / "my checkout é"
        self.programs = Programs(home / "bin")
        self.environment = {
            "HOME": str(home),
            "PATH": f"{self.programs.folder}:{os.environ['PATH']}",
            "PYTHON": sys.executable,
            "REAL_PYTHON": sys.executable,
            "CXX": "true",
            "CUDA_HOME": str(home),
            "ROCM_PATH": str(home),
            "BUILDS_FILE": str(home / "builds"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_NO_COMPILE": "0",  # pip reads this one backwards
            "PIP_FIND_LINKS": str(home / "index"),
            "COPILOT_PROXY_PORT": str(free_port()),
        }

    def create(self):
        for name in COPIED_FOLDERS:
            shutil.copytree(CHECKOUT / name, self.path / name)
        for name in COPIED:
            shutil.copy(CHECKOUT / name, self.path)
        shutil.copy(HERE / "tiny_backend.py", self.path)
        index = self.home / "index"
        index.mkdir()
        for name in ("server_library", "engine_library", "new_library", "dev_library"):
            tiny_backend.write_wheel(index, name, "1", {f"{name}/__init__.py": ""})
        for version in ("1.0", "2.0"):
            _write_engine_source(index, version)
        self.declare()

    def declare(self, *requirements, engine="1.0"):
        requirements = [f"llama-cpp-python=={engine}", "server_library", *requirements]
        project = (
            f'[project]\nrequires-python = ">=3.10"\ndependencies = {json.dumps(requirements)}'
        )
        (self.path / "pyproject.toml").write_text(BUILD_SYSTEM + project)
        headers = [f"Requires-Dist: {name}" for name in requirements]
        package = {
            "name": "copilot_proxy",
            "version": "1",
            "headers": [
                *headers,
                "Provides-Extra: dev",
                "Requires-Dist: dev_library; extra == 'dev'",
            ],
            "files": {"tiny_command.py": (HERE / "tiny_command.py").read_text()},
            "entry_points": "[console_scripts]\ncopilot-proxy = tiny_command:main\n",
        }
        (self.path / "package.json").write_text(json.dumps(package))

    def start(self, script, *arguments, cwd=None, **environment):
        return subprocess.Popen(
            [self.path / script, *arguments],
            cwd=cwd or self.path,
            env={key: value for key, value in (self.environment | environment).items() if value},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, script, *arguments, status=0, typed="", **options):
        process = self.start(script, *arguments, **options)
        output, _ = process.communicate(typed, timeout=300)
        assert process.returncode == status, output
        return output

    @property
    def site_packages(self):
        return next(self.path.glob(".venv/lib/python*/site-packages"))

    @property
    def builds(self):
        """The backend of every llama.cpp build so far."""
        file = self.home / "builds"
        return file.read_text().split() if file.exists() else []

    @property
    def built_for(self):
        names = {path.stem for path in self.site_packages.glob("llama_cpp/lib/*")}
        return next(iter(names - {"libggml-base", "libggml-cpu"}), "cpu").removeprefix("libggml-")


def _write_engine_source(index, version):
    package = {
        "name": "llama_cpp_python",
        "version": version,
        "headers": ["Requires-Dist: engine_library"],
        "files": {"llama_cpp/__init__.py": "import engine_library\nllama_backend_init = int\n"},
    }
    files = {
        "pyproject.toml": BUILD_SYSTEM.encode(),
        "package.json": json.dumps(package).encode(),
        "tiny_backend.py": (HERE / "tiny_backend.py").read_bytes(),
    }
    with tarfile.open(index / f"llama_cpp_python-{version}.tar.gz", "w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"llama_cpp_python-{version}/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
