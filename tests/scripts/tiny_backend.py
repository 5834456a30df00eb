"""A build backend with no dependencies, for the stand-in packages that real pip installs.

It reads `package.json`. As llama-cpp-python, it acts out a build for the backend in CMAKE_ARGS.
"""

import json
import os
import re
import time
import zipfile
from pathlib import Path


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    package = json.loads(Path("package.json").read_text())
    if package["name"] == "llama_cpp_python":
        package["files"] |= _compile()
    return write_wheel(wheel_directory, **package)


build_editable = build_wheel


def prepare_metadata_for_build_wheel(metadata_directory, config_settings=None):
    package = json.loads(Path("package.json").read_text())
    record = Path(metadata_directory, f"{package['name']}-{package['version']}.dist-info")
    record.mkdir()
    (record / "METADATA").write_text(_metadata(**package))
    return record.name


def write_wheel(directory, name, version, files, headers=(), entry_points=""):
    record = f"{name}-{version}.dist-info"
    files = {
        **files,
        f"{record}/METADATA": _metadata(name, version, headers),
        f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{record}/entry_points.txt": entry_points,
    }
    files[f"{record}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{record}/RECORD"])
    filename = f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(Path(directory, filename), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return filename


def _metadata(name, version, headers=(), **_):
    return "\n".join(
        ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *headers, ""]
    )


def _compile():
    gpu = re.search(r"-DGGML_(CUDA|HIP|VULKAN|METAL)=ON", os.environ["CMAKE_ARGS"])
    backend = gpu[1].lower() if gpu else "cpu"
    with Path(os.environ["BUILDS_FILE"]).open("a") as builds:
        print(backend, file=builds)
    print("[38/152] /usr/bin/g++ -c ggml.cpp", flush=True)
    while (awaited := os.environ.get("BUILD_WAITS_FOR")) and not Path(awaited).exists():
        time.sleep(0.05)
    if os.environ.get("BUILD_FAILS") == backend:
        raise SystemExit("ggml.cu(1): error: unsupported GNU version")
    return {f"llama_cpp/lib/libggml-{name}.so": "" for name in ("base", "cpu", backend)}
