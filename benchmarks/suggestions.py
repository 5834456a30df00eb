"""Our suggestions beside llama-server's on the same GGUF: hidden lines, or HumanEval."""

import argparse
import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.servers import llama_server, our_server
from copilot_proxy.clients.evaluation.client import CompletionClient
from copilot_proxy.clients.evaluation.cursors import Case, choose_cases
from copilot_proxy.clients.evaluation.evaluate import evaluate_path
from copilot_proxy.clients.evaluation.problems import is_problem_file
from copilot_proxy.clients.evaluation.report import print_table
from copilot_proxy.clients.evaluation.scoring import Summary, summarise_by_group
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

    def evaluate(url: str, *, is_peer: bool) -> dict[str, Summary]:
        # The peer has no use for a suffix with this model, and cannot tell where to stop.
        evaluations = (
            evaluate_path(
                CompletionClient(url, sends_suffix=not is_peer, editor_id=None),
                path,
                samples=None if is_problem_file(path) else options.per_folder,
                seed=0,
                context_characters=CONTEXT_CHARACTERS,
                one_line=is_peer,
                run_code=options.run_code,
            )
            for path in options.paths
        )
        return summarise_by_group([result for each in evaluations for result in asyncio.run(each)])

    gguf = ModelStore(load_settings({}).cache_dir).get(options.model).path
    # Nothing is timed here, so the two sides run at once, on a thread each.
    peer_flags = "--threads", 1, "-c", CONTEXT, "-np", 1, "-fa", "on", "--cache-reuse", 256
    with (
        our_server(gguf, "--threads", 1, "--context", CONTEXT) as ours,
        llama_server(options.llama_server, gguf, *peer_flags) as peer,
        ThreadPoolExecutor() as pool,
    ):
        sides = {
            "copilot-proxy": pool.submit(evaluate, ours.url, is_peer=False),
            "llama-server": pool.submit(evaluate, peer.url, is_peer=True),
        }
        for side, rows in sides.items():
            print(side)
            print_table(without_times(rows.result()))


if __name__ == "__main__":
    main()
