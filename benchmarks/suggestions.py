"""Our suggestions beside llama-server's on the same GGUF: hidden lines, or HumanEval."""

import argparse
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.servers import llama_server, our_server
from copilot_proxy.clients.evaluation.client import Client
from copilot_proxy.clients.evaluation.cursors import Case, choose_cases
from copilot_proxy.clients.evaluation.evaluate import evaluate_cases, evaluate_problems
from copilot_proxy.clients.evaluation.problems import is_problem_file
from copilot_proxy.clients.evaluation.report import print_table
from copilot_proxy.clients.evaluation.scoring import Summary
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings

CONTEXT, CONTEXT_CHARACTERS = 2048, 1200


def cases_in(folders: Sequence[Path], per_folder: int) -> list[Case]:
    return [
        case
        for folder in folders
        for case in choose_cases(folder, per_folder, seed=0, context_characters=CONTEXT_CHARACTERS)
    ]


def without_times(rows: dict[str, Summary]) -> dict[str, Summary]:
    return {label: row | {"median_ms": None, "p90_ms": None} for label, row in rows.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="source folders, or one problem file")
    parser.add_argument("--llama-server", default="llama-server", help="the peer's program")
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--per-folder", type=int, default=102)
    parser.add_argument("--run-code", action="store_true", help="run the model's code")
    options = parser.parse_args()
    path, *_ = options.paths

    def evaluate(client: Client, one_line: bool) -> dict[str, Summary]:
        if is_problem_file(path):
            return evaluate_problems(client, path, samples=None, seed=0, run_code=options.run_code)
        cases = cases_in(options.paths, options.per_folder)
        return evaluate_cases(client, cases, one_line=one_line)

    gguf = ModelStore(load_settings({}).cache_dir).get(options.model).path
    # Nothing is timed here, so the two sides run at once, on a thread each.
    peer_flags = "--threads", 1, "-c", CONTEXT, "-np", 1, "-fa", "on", "--cache-reuse", 256
    with (
        our_server(gguf, "--threads", 1, "--context", CONTEXT) as ours,
        llama_server(options.llama_server, gguf, *peer_flags) as peer,
        ThreadPoolExecutor() as pool,
    ):
        sides = {
            "copilot-proxy": pool.submit(evaluate, Client(ours.url), False),
            # It has no use for a suffix with this model, and cannot tell where to stop.
            "llama-server": pool.submit(evaluate, Client(peer.url, sends_suffix=False), True),
        }
        for side, rows in sides.items():
            print(side)
            print_table(without_times(rows.result()))


if __name__ == "__main__":
    main()
