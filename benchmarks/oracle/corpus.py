"""Fetches the files of corpus.toml from their pinned packages. None of their code is run."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tomllib

from copilot_proxy.settings import load_settings

CORPUS = tomllib.loads(Path(__file__).with_name("corpus.toml").read_text("utf-8"))
MAX_FILE_BYTES, MAX_LINE_LENGTH = 200_000, 500  # beyond these, a program wrote the file


def read_files(set_name: str, language: str) -> list[str]:
    package, pattern = CORPUS[set_name][language]
    paths = sorted(path for path in _fetch(package).glob(pattern) if _is_written(path))
    return [path.read_text("utf-8") for path in paths]


def _is_written(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or not 0 < path.stat().st_size <= MAX_FILE_BYTES:
        return False
    return max(map(len, path.read_bytes().splitlines())) <= MAX_LINE_LENGTH


def _fetch(package: str) -> Path:
    folder = load_settings({}).cache_dir / "corpus" / package.replace("/", "-")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _unpack(_download(package, Path(scratch))).rename(folder)
    return folder


def _download(package: str, folder: Path) -> Path:
    if "==" in package:
        command = [
            sys.executable,
            "-m",
            "pip",
            "download",
            "-q",
            "--no-deps",
            "--only-binary=:all:",
        ]
    elif "=" in package:
        command = ["apt-get", "-qq", "download"]
    else:
        command = ["npm", "pack", "--silent", "--ignore-scripts"]
    subprocess.run([*command, package], cwd=folder, check=True, stdout=sys.stderr)
    [archive] = folder.iterdir()
    if hashlib.sha256(archive.read_bytes()).hexdigest() != CORPUS["sha256"][package]:
        sys.exit(f"{package} is not the archive that was pinned.")
    return archive


def _unpack(archive: Path) -> Path:
    folder = archive.with_name("unpacked")
    if archive.suffix == ".deb":
        subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)
    else:
        shutil.unpack_archive(archive, folder, "zip" if archive.suffix == ".whl" else "gztar")
    return folder
