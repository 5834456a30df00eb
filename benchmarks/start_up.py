"""The time from the command to a healthy server, and its memory then, beside a checkout."""

import argparse
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.servers import our_server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="a checkout of the release")
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    checkouts = {"ours": None, "release": options.release}
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in checkouts}
    for _ in range(options.rounds):
        for name, checkout in checkouts.items():
            started_at = time.perf_counter()
            with our_server(options.model, checkout=checkout) as server:
                megabytes = psutil.Process(server.pid).memory_info().rss / 1e6
                runs[name].append((time.perf_counter() - started_at, megabytes))
    for name, results in runs.items():
        seconds, megabytes = map(median, zip(*results, strict=True))
        print(f"{name}: {seconds:.2f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
