"""The `serve` command, whose flags `start` and `service install` also take."""

from typing import Annotated, Any

import typer

from copilot_proxy.commands.models import MODEL_HELP


def _option(help: str, default: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, show_default=default, metavar=metavar)


def _team(help: str, default: str, metavar: str | None = None, *names: str) -> Any:
    option = _option(help, default, metavar, *names)
    option.rich_help_panel = "For a team"
    return option


def serve(
    context_: typer.Context,
    model: Annotated[str | None, _option(MODEL_HELP, "fits the machine", "MODEL")] = None,
    host: Annotated[str | None, _option("The address to listen on.", "127.0.0.1")] = None,
    port: Annotated[int | None, _option("The port; 0 takes a free one.", "5000")] = None,
    threads: Annotated[
        int | None, _option("The most threads for the model.", "physical cores")
    ] = None,
    context: Annotated[int | None, _option("Tokens in each slot.", "fits the machine")] = None,
    slots: Annotated[int | None, _option("Prompts run and cached at once.", "up to 4")] = None,
    device: Annotated[str | None, _option("Where the model runs.", "auto", "auto|cpu|gpu")] = None,
    family: Annotated[str | None, _option("The infill layout.", "detected", "NAME")] = None,
    latency_budget: Annotated[
        int | None, _option("Milliseconds of prefill for a suggestion; 0 is no limit.", "400", "MS")
    ] = None,
    without: Annotated[str | None, _option("Optimizations to leave off.", "none", "NAMES")] = None,
    engine: Annotated[
        str | None, _option("The backend: embedded, triton or openai.", "embedded", "NAME")
    ] = None,
    upstream: Annotated[
        list[str] | None, _option("Triton's HOST:PORT, or a URL. Repeat it for replicas.", "none")
    ] = None,
    upstream_ca: Annotated[
        str | None,
        _option("The CA that signed the upstream's certificate.", "the system's", "FILE"),
    ] = None,
    tokenizer: Annotated[
        str | None, _option("The tokenizer of the upstream's model.", "found", "PATH|HUB_ID")
    ] = None,
    keys_file: Annotated[
        str | None, _team("Ask for a key from this file.", ".keys/keys.json, if made", "FILE")
    ] = None,
    no_keys: Annotated[
        bool | None, _team("Start without the keys that it had before.", "no", None, "--no-keys")
    ] = None,
    allow_anonymous: Annotated[
        bool | None, _team("Serve the network even without keys.", "no")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, _team("A site whose pages may call the server. Repeat it.", "none", "URL")
    ] = None,
    rate_limit: Annotated[int | None, _team("Requests a minute for each key.", "no limit")] = None,
    max_requests: Annotated[int | None, _team("Requests open at once for each key.", "64")] = None,
    max_jobs: Annotated[int | None, _team("Jobs sent upstream at once.", "what it can run")] = None,
    max_queue: Annotated[int | None, _team("Jobs that may wait.", "256")] = None,
    deadline: Annotated[
        float | None,
        _team("Seconds after which a request is ended; 0 is no limit.", "300", "SECONDS"),
    ] = None,
    min_confidence: Annotated[
        float | None, _option("How sure the model must be; 0 shows all.", "0.55", "CHANCE")
    ] = None,
    disable_language: Annotated[
        list[str] | None, _option("A language or extension to stay quiet in.", "none", "NAME")
    ] = None,
    commit_messages: Annotated[
        bool | None, _option("Suggest in commit messages too.", "no")
    ] = None,
    workspace: Annotated[
        list[str] | None, _option("A project for you to draw on. Repeat it.", "none", "DIR")
    ] = None,
    unload_after: Annotated[
        float | None,
        _option(
            "Minutes after which an idle model is freed; 0 is never.",
            "0; 30 in the background",
            "MINUTES",
        ),
    ] = None,
) -> None:
    """Serve completions. Each flag can also be set as COPILOT_PROXY_<FLAG>, here or in .env.

    Example: copilot-proxy serve --model qwen2.5-coder-1.5b --port 5001
    """
    from copilot_proxy import server
    from copilot_proxy.settings import load_settings

    server.serve(load_settings(context_.params))
