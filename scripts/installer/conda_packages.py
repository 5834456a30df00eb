"""python -m scripts.installer.conda_packages: unpacks llama.cpp's libraries into its bindings.

It runs in `.venv`, for zstandard.
"""

import csv
import shutil
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path, PurePosixPath

from copilot_proxy.deploy.engine.download import Pinned, downloaded
from copilot_proxy.errors import SetupError

_HASHES = {
    "llama.cpp-9222-cpu_mkl_h261e0c4_0": (
        "4d5b097a4996dc407c01f4ff3351a88e0763b392f8547f2b7fa16a18b049be2c"
    ),
    "mkl-2026.1.0-hd2095e1_245": "a2699b4db5f93ae7211249f5b8df4981c22765c392cc6d34c18d76994fe3b327",
    "libvulkan-loader-1.4.357.0-h0e34353_2": (
        "a70c25b66321ee77f9892b205e3247263c400803f543dc8aca53d569a59c5a77"
    ),
    "llvm-openmp-23.1.3-h7148c6a_1": (
        "250d9e8413c3e45a97626e03125fcce2c172b41bcb8e6226717c467d6e9327c9"
    ),
    "_openmp_mutex-4.5-8_kmp_llvm": (
        "b8de006376660eb12c7fc40803c97e1480bf4bc1253f0d59694b12f81b52fe14"
    ),
}
PACKAGES = [
    Pinned(f"https://conda.anaconda.org/conda-forge/linux-64/{name}.conda", sha256)
    for name, sha256 in _HASHES.items()
]


def unpack_libraries(package: Pinned, folder: Path) -> Iterator[Path]:
    import zstandard  # only `.venv` has it

    with downloaded(package) as file, zipfile.ZipFile(file) as parts:
        [payload] = (name for name in parts.namelist() if name.startswith("pkg-"))
        stream = zstandard.ZstdDecompressor().stream_reader(parts.open(payload))
        with tarfile.open(fileobj=stream, mode="r|") as members:
            for member in members:
                name = PurePosixPath(member.name)
                if not name.match("lib/*.so*") or len(name.parts) > 2:
                    continue
                library = folder / name.name
                library.unlink(missing_ok=True)
                if member.issym():
                    library.symlink_to(PurePosixPath(member.linkname).name)
                elif content := members.extractfile(member):
                    with library.open("wb") as copy:
                        shutil.copyfileobj(content, copy)
                yield library


def main() -> None:
    bindings = distribution("llama-cpp-python")
    site_packages = Path(str(bindings.locate_file("")))
    folder = site_packages / "llama_cpp" / "lib"
    folder.mkdir(exist_ok=True)
    # Listed as the bindings' own files, they leave with them when a compiled build arrives.
    record = site_packages / f"llama_cpp_python-{bindings.version}.dist-info" / "RECORD"
    with record.open("a", encoding="utf-8", newline="") as listing:
        for package in PACKAGES:
            for library in unpack_libraries(package, folder):
                csv.writer(listing).writerow([library.relative_to(site_packages), "", ""])


if __name__ == "__main__":
    try:
        main()
    except SetupError as error:
        sys.exit(f"error: {error}")
