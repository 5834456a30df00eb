"""Fetches the projects that the typist retypes. All were begun after the models' training data."""

import argparse
import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from copilot_proxy.settings import load_settings


class Project(NamedTuple):
    package: str  # NAME==VERSION for pip, NAME@VERSION for npm
    source: str  # the folder in its archive that people wrote
    sha256: str


# Figures are reported on the first set. Whatever is fitted or tuned uses only the second.
SETS = {
    "reported": {
        "python": Project(
            "strands-agents==1.70.0",
            "strands",
            "8bb960c7b7d9f4d75ef3478e442d658714cf640f3c4c611605613b0309f29691",
        ),
        "typescript": Project(
            "@tanstack/db@0.15.2",
            "package/src",
            "18682e004ce628f78fd144409e8780c9cca774eaac141f953d1a146a573738b9",
        ),
        "javascript": Project(
            "ripple@0.3.118",
            "package/src",
            "8ace276d77bff3103b57aef3483930522db501ac429d3fbf029da0dccf3c99bb",
        ),
        "cpp": Project(
            "react-native-executorch@0.10.2",
            "package/cpp",
            "2d30ddfd7c04b6216e16935833134c333388bfc7eca166b6166521a9187d1ae0",
        ),
        "java": Project(
            "@capgo/capacitor-video-player@8.0.13",
            "package/android/src",
            "1f0cfc8732819a6044ea6110a6eb8226d978ccc39bf50f255ab542be39eec031",
        ),
    },
    "tuning": {
        "python": Project(
            "openai-agents==0.28.0",
            "agents",
            "5889af1399ebde27968b377fc46651f10431a6fe1a6e4ec539c7927e21802bf0",
        ),
        "typescript": Project(
            "react-native-enriched@0.8.1",
            "package/src",
            "f9373a1d904e32ca7ceb6cff0413abf87e932eed6b53a99cf44e0f769779dc46",
        ),
        "java": Project(
            "@capgo/capacitor-social-login@8.5.15",
            "package/android/src",
            "c3f715f2cfd466bd0afdfd597ea3458f492e819a7588c85041eec322bed3ab5e",
        ),
    },
}


def fetch(set_name: str) -> list[Path]:
    """Each project's folder, in the cache. None of their code is run."""
    root = load_settings({}).cache_dir / "projects" / set_name
    root.mkdir(parents=True, exist_ok=True)
    for language, project in SETS[set_name].items():
        if not (root / language).exists():
            with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                _unpack(project, Path(scratch)).rename(root / language)
    return [root / language for language in SETS[set_name]]


def _unpack(project: Project, scratch: Path) -> Path:
    is_wheel = "==" in project.package
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    download = pip if is_wheel else ["npm", "pack", "--silent", "--ignore-scripts"]
    subprocess.run([*download, project.package], cwd=scratch, check=True, stdout=sys.stderr)
    [archive] = scratch.iterdir()
    if hashlib.sha256(archive.read_bytes()).hexdigest() != project.sha256:
        sys.exit(f"{project.package} is not the archive that was pinned.")
    shutil.unpack_archive(archive, scratch, "zip" if is_wheel else "gztar")
    return scratch / project.source


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", choices=SETS, default="reported")
    print(fetch(parser.parse_args().set)[0].parent)


if __name__ == "__main__":
    main()
