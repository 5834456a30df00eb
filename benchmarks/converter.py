"""The converter's time beside a plain copy of its output, and its peak memory."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.codegen_checkpoint import SHAPES, write_checkpoint
from converter.checkpoint.weights import read_weight_file

TARGETS = {
    "ft fp16, 2 GPUs": ["--to", "ft", "--gpus", "2"],
    "ft fp32, 1 GPU": ["--to", "ft", "--dtype", "fp32"],
    "gguf fp16": ["--to", "gguf", "--dtype", "fp16"],
    "gguf q8_0": ["--to", "gguf", "--dtype", "q8_0"],
    "gguf q4_0": ["--to", "gguf", "--dtype", "q4_0"],
}


def time_conversion(checkpoint: Path, out: Path, flags: list[str]) -> tuple[float, float]:
    """Seconds for the whole command, and its peak resident bytes, mapped files included."""
    command = [sys.executable, "-m", "converter", "convert", str(checkpoint), "--out", str(out)]
    started_at = time.perf_counter()
    with subprocess.Popen(
        [*command, *flags], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout
        log = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(log)
    return time.perf_counter() - started_at, usage.ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def time_copy(folder: Path, copy: Path) -> float:
    """Like the converter, the copy is finished only when it has reached the disk."""

    def copy_file(source: str, destination: str) -> None:
        with Path(shutil.copyfile(source, destination)).open("rb") as file:
            os.fsync(file.fileno())

    started_at = time.perf_counter()
    shutil.copytree(folder, copy, copy_function=copy_file)
    return time.perf_counter() - started_at


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SHAPES, default="350M")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    table = Table("Target", "Output, GB", "Convert, s", "Copy, s", "Ratio", "Peak, MB", box=None)
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint, out, copy = (Path(scratch, name) for name in ("checkpoint", "out", "copy"))
        # A child's peak memory starts from its parent's, so this process must stay small.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write_checkpoint, checkpoint, options.size).result()
        os.sync()
        tensors = read_weight_file(checkpoint / "pytorch_model.bin").values()
        bound = 1e9 + 3 * max(tensor.load().nbytes for tensor in tensors)
        for target, flags in TARGETS.items():
            rounds = []
            for _ in range(options.rounds):
                rounds.append((*time_conversion(checkpoint, out, flags), time_copy(out, copy)))
                size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
                shutil.rmtree(out)
                shutil.rmtree(copy)
            converts, peaks, copies = zip(*rounds, strict=True)
            figures = size / 1e9, min(converts), min(copies), min(converts) / min(copies)
            table.add_row(target, *(f"{x:.2f}" for x in figures), f"{max(peaks) / 1e6:.0f}")
    Console(width=100).print(table)
    print(f"Memory bound (1 GB and three times the largest tensor): {bound / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
