"""What the secret rule removes from real projects, and which known secrets it leaves in.

With no folder it reads the installed Python packages and the typist's projects. They are published
and hold next to no secrets, so nearly all that is removed there is a false alarm.
"""

import argparse
import random
import sysconfig
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from benchmarks import projects
from copilot_proxy.access.secret_files import blank_secrets, is_named_for_secrets, is_secret_file
from copilot_proxy.project.files import MAX_FILE_BYTES


def texts(folder: Path, most: int) -> Iterator[tuple[str, str]]:
    """Yield the path and text of a seeded sample of the folder's text files."""
    files = sorted(file for file in folder.rglob("*") if file.suffix != ".pyc" and file.is_file())
    for file in random.Random(0).sample(files, min(most, len(files))):
        if file.stat().st_size <= MAX_FILE_BYTES:
            with suppress(UnicodeDecodeError):
                yield file.relative_to(folder).as_posix(), file.read_text("utf-8")


def kept_of(path: str, text: str) -> str | None:
    """Return what the rule keeps of a file, or None if it is left out."""
    if is_secret_file(path) or any(map(is_named_for_secrets, path.split("/"))):
        return None
    kept = blank_secrets(path, text)
    return None if text.strip() and not kept.strip() else kept


def report_removals(folder: Path, most: int, is_shown: bool) -> None:
    tally, started_at = Counter[str](), time.process_time()
    for path, text in texts(folder, most):
        kept = kept_of(path, text)
        lines = text.split("\n")
        pairs = zip(lines, (text if kept is None else kept).split("\n"), strict=True)
        changed = [line for line, after in pairs if line != after]
        tally.update(files=1, left_out=kept is None, changed=bool(changed))
        tally.update(lines=len(lines), changed_lines=len(changed))
        if is_shown and changed:
            print(f"  {path}: {changed[0].strip()[:120]}")
    print(folder.name, dict(tally), f"{time.process_time() - started_at:.1f} s of CPU", flush=True)


def report_misses(folder: Path, known: Path, is_shown: bool) -> None:
    rows = [line.split("\t") for line in known.read_text("utf-8").splitlines()]
    missed = 0
    for path, number, value in rows:
        kept = kept_of(path, text := (folder / path).read_text("utf-8"))
        line, after = (each.split("\n")[int(number) - 1] for each in (text, kept or text))
        if kept and line.count(value) == after.count(value):
            missed += 1
            if is_shown:
                print(f"  {path}: {line.strip()[:120]}")
    print(f"{folder.name}: {len(rows) - missed} of {len(rows)} known secrets are removed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--files", type=int, default=5000, help="at most, of each folder")
    parser.add_argument("--known", type=Path, help="lines of path, line number and secret, by tabs")
    parser.add_argument("--show", action="store_true", help="print the lines in question")
    options = parser.parse_args()

    folders = options.folders or [Path(sysconfig.get_path("purelib")), *projects.fetch("reported")]
    for folder in folders:
        if options.known:
            report_misses(folder, options.known, options.show)
        else:
            report_removals(folder, options.files, options.show)


if __name__ == "__main__":
    main()
