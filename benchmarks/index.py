"""What a large workspace costs: time to index and to reopen, memory, disk, lookups and saves.

The project is cut from the installed Python packages, in files of 100 lines. When they run out
they are used again, with other names.
"""

import argparse
import random
import re
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count, islice
from pathlib import Path

import numpy as np
import psutil

from copilot_proxy.clients.evaluation.sources import read_source
from copilot_proxy.config.workspaces import delete_index, index_path
from copilot_proxy.engines.embedded.llama import LlamaModel
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.model_store import ModelStore
from copilot_proxy.project.context import Context, look_up
from copilot_proxy.project.index import Index
from copilot_proxy.project.indexer import note_changes
from copilot_proxy.project.projects import Projects
from copilot_proxy.project.search import CursorText
from copilot_proxy.settings import load_settings

FILE_LINES = 100
NUM_LOOKUPS, NUM_SAVES = 500, 5
_LONG_NAME = re.compile(r"\w{9,}")


def _files() -> Iterator[tuple[Path, str]]:
    packages = Path(sysconfig.get_path("purelib"))
    sources = sorted(packages.rglob("*.py"))
    for turn in count():
        for source in sources:
            lines = _LONG_NAME.sub(rf"\g<0>{turn or ''}", read_source(source)).split("\n")
            folder = Path(f"part{turn}", source.relative_to(packages).parent)
            for start in range(0, len(lines) - FILE_LINES, FILE_LINES):
                name = f"{source.stem}_{start}.py" if start else source.name
                yield folder / name, "\n".join(lines[start : start + FILE_LINES]) + "\n"


def write_project(root: Path, num_files: int) -> list[Path]:
    paths = []
    for path, text in islice(_files(), num_files):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, "utf-8")
        paths.append(path)
    subprocess.run(["git", "init", "--quiet", root], check=True)
    return paths


def _megabytes() -> float:
    """Return the memory of this process and of the indexer."""
    total, this = 0, psutil.Process()
    for process in this, *this.children():
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 1e6


def open_project(root: Path, tokenizer: Tokenizer) -> tuple[Projects, float, float]:
    """Return the projects, the seconds until they were ready, and the peak memory meanwhile."""
    started_at, peak = time.perf_counter(), 0.0
    projects = Projects([root])
    projects.tokenize_with(tokenizer)
    while not projects.workspaces[root].is_ready:
        peak = max(peak, _megabytes())
        time.sleep(0.05)
    return projects, time.perf_counter() - started_at, peak


def time_lookups(projects: Projects, root: Path, paths: list[Path], *, named: bool) -> list[float]:
    """Time lookups in milliseconds. Each is in another file, as a typist's first is."""
    chance, times, context = random.Random(named), [], None
    for path in chance.choices(paths, k=NUM_LOOKUPS):
        text = (root / path).read_text("utf-8")
        cursor = chance.randrange(len(text))
        place = CursorText(text[:cursor], text[cursor:], path.as_posix() if named else "")
        started_at = time.perf_counter()
        context = look_up(place, projects.visible(), context)
        times.append(1000 * (time.perf_counter() - started_at))
    return times


def time_a_save(projects: Projects, root: Path, path: Path, name: str) -> float:
    def is_counted(context: Context) -> bool:
        files = context.counted.files if context.counted else {}
        return any(file.path == path.as_posix() and use == "similar" for file, use in files.items())

    started_at = time.perf_counter()
    (root / path).write_text(f"def {name}():\n    pass\n", "utf-8")
    while not is_counted(
        look_up(CursorText(f"{name}(", "", str(root / "new.py")), projects.visible(), None)
    ):
        time.sleep(0.02)
    return time.perf_counter() - started_at


def time_erasing(root: Path, path: Path) -> float:
    """Return the CPU seconds that it takes to erase a deleted file's words from the index."""
    (root / path).unlink()
    with closing(Index(index_path(root))) as index:
        note_changes(index, root)
        started_at = time.process_time()
        index.erase_removed_text()
        return time.process_time() - started_at


def measure(num_files: int, tokenizer: Tokenizer) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        paths, before = write_project(root, num_files), _megabytes()
        projects, to_index, peak = open_project(root, tokenizer)
        print(projects.workspaces[root].progress().describe())
        projects.close()
        disk = sum(file.stat().st_size for file in index_path(root).parent.iterdir())
        projects, to_reopen, _ = open_project(root, tokenizer)
        by_path, by_text = (time_lookups(projects, root, paths, named=n) for n in (True, False))
        peak = max(peak, _megabytes())
        saved = enumerate(random.Random(0).sample(paths, NUM_SAVES))
        saves = [time_a_save(projects, root, path, f"freshly_saved_{n}") for n, path in saved]
        projects.close()
        to_erase = time_erasing(root, paths[0])
        delete_index(root)
    return {
        "index_s": to_index,
        "reopen_s": to_reopen,
        "more_mb": peak - before,
        "disk_mb": disk / 1e6,
        "lookup_p50_ms": float(np.median(by_path)),
        "p99_ms": float(np.percentile(by_path, 99)),
        "no_path_p99_ms": float(np.percentile(by_text, 99)),
        "slowest_save_s": max(saves),
        "erase_cpu_s": to_erase,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--model", default="smollm2-135m")
    options = parser.parse_args()

    gguf = ModelStore(load_settings({}).cache_dir).get(options.model).path
    tokenizer = LlamaModel(gguf, use_gpu=False).read_tokenizer()
    for size in options.files:
        for name, value in measure(size, tokenizer).items():
            print(f"{size:,} files\t{name}\t{value:.1f}", flush=True)


if __name__ == "__main__":
    main()
