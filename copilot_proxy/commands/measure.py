"""The `eval` and `bench` commands. They import the rest when run, so that --help stays quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from copilot_proxy.commands.editors import ApiKey
from copilot_proxy.errors import SetupError

_FOR_TYPING = {"path", "url", "api_key", "trace", "files", "suffix", "hang_up"}
_FOR_COMMITS = {"samples", "ghost_text"}

Url = Annotated[str | None, Option(help="Any OpenAI-style server.", show_default="yours")]
ModelName = Annotated[str, Option(help="The model's name, for a server that needs it.")]
Seed = Annotated[int, Option(help="Chooses the samples.")]
Suffix = Annotated[bool, Option(help="Send the text after the cursor.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, not a table.")]


def evaluate(
    path: Annotated[
        Path, Argument(exists=True, help="A source folder, or a HumanEval or infilling file.")
    ],
    url: Url = None,
    model: ModelName = "codegen",
    api_key: ApiKey = None,
    samples: Annotated[
        int | None,
        Option(min=1, help="How many cases.", show_default="120 cursors, or every problem"),
    ] = None,
    seed: Seed = 0,
    context_characters: Annotated[int, Option(min=0, help="Sent from above a cursor.")] = 2000,
    suffix: Suffix = True,
    one_line: Annotated[bool, Option("--one-line", help="Stop at the line's end.")] = False,
    run_code: Annotated[bool, Option("--run-code", help="Run the model's code.")] = False,
    show_wrong: Annotated[
        bool, Option("--wrong", help="List the cases that it got wrong.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score a server's suggestions on your own code, or on HumanEval.

    Example: copilot-proxy eval . --samples 60 --wrong
    """
    import asyncio

    from copilot_proxy.clients.discovery import find_endpoint
    from copilot_proxy.clients.evaluation.client import CompletionClient
    from copilot_proxy.clients.evaluation.evaluate import evaluate_path
    from copilot_proxy.clients.evaluation.report import print_results
    from copilot_proxy.clients.evaluation.scoring import summarise_by_group

    evaluation = evaluate_path(
        CompletionClient(
            find_endpoint(url, api_key), model=model, sends_suffix=suffix, editor_id=None
        ),
        path,
        samples=samples,
        seed=seed,
        context_characters=context_characters,
        one_line=one_line,
        run_code=run_code,
    )
    results = asyncio.run(evaluation)
    wrong = [result for result in results if result.failed] if show_wrong else None
    print_results(summarise_by_group(results), as_json=as_json, wrong=wrong)


def bench(
    context: Context,
    path: Annotated[
        Path | None, Argument(exists=True, help="A source folder.", show_default="Python's library")
    ] = None,
    url: Url = None,
    model: ModelName = "codegen",
    api_key: ApiKey = None,
    trace: Annotated[
        list[str] | None,
        Option(help="typist, typing, hurried, copilot, two-files or all.", show_default="typist"),
    ] = None,
    files: Annotated[
        int | None, Option(min=1, help="How many are typed in.", show_default="each trace's own")
    ] = None,
    seed: Seed = 0,
    suffix: Suffix = True,
    hang_up: Annotated[
        bool, Option(help="Drop the request in flight at each of the typist's keys.")
    ] = True,
    commits: Annotated[
        Path | None,
        Option(
            exists=True,
            file_okay=False,
            metavar="REPOSITORY",
            help="Make this repository's small commits again. It starts its own server on --model.",
            show_default="off",
        ),
    ] = None,
    samples: Annotated[int, Option(min=1, help="With --commits: how many.")] = 20,
    ghost_text: Annotated[
        bool, Option(help="With --commits: ask for ghost text, and not only for next edits.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Type real code against a server at a person's pace, and count the keystrokes saved.

    Example: copilot-proxy bench . --files 4
    """
    given = {name for name in context.params if _is_on_command_line(context, name)}
    if misplaced := sorted(given & (_FOR_TYPING if commits else _FOR_COMMITS)):
        option = "A folder" if misplaced[0] == "path" else f"--{misplaced[0].replace('_', '-')}"
        raise SetupError(f"{option} {'does not go with' if commits else 'needs'} --commits.")
    if commits:
        from copilot_proxy.clients.bench.commits.figures import print_figures
        from copilot_proxy.clients.bench.commits.run import bench_repository

        served = model if "model" in given else None
        tallies = bench_repository(commits, samples, served, seed=seed, uses_ghost_text=ghost_text)
        print_figures(tallies, as_json=as_json)
        return

    from copilot_proxy.clients.bench.run import run_traces
    from copilot_proxy.clients.bench.typist import Typist
    from copilot_proxy.clients.discovery import find_endpoint
    from copilot_proxy.clients.evaluation.client import CompletionClient
    from copilot_proxy.clients.evaluation.report import print_results

    client = CompletionClient(find_endpoint(url, api_key), model=model, sends_suffix=suffix)
    typist, names = Typist(client, hangs_up=hang_up), trace or ["typist"]
    print_results(run_traces(typist, names, path, seed=seed, num_files=files), as_json=as_json)


def _is_on_command_line(context: Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def register(app: Typer) -> None:
    app.command("eval")(evaluate)
    app.command()(bench)
