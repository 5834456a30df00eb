"""The `copilot-proxy` command. Each subcommand imports its own needs, so --help stays quick."""

import io
import logging
import sys
from typing import Annotated

import typer

from converter.cli import convert, verify
from converter.errors import ConversionError
from copilot_proxy.commands import deploy, editors, keys, measure, models, service, stats, workspace
from copilot_proxy.commands.serve import serve
from copilot_proxy.config.consent import with_consent_advice
from copilot_proxy.errors import ProxyError

app = typer.Typer(
    help="A self-hosted code-completion server that speaks the OpenAI and Copilot APIs.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"copilot-proxy {version('copilot-proxy')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


app.command()(serve)
service.register(app, serve)
for family in models, workspace, keys, editors, stats, measure:
    family.register(app)
app.command()(convert)
app.command()(verify)
deploy.register(app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.encoding.startswith("utf"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model's name must not stop start-up
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    try:
        app(prog_name="copilot-proxy")
    except (ProxyError, ConversionError) as error:
        sys.exit(with_consent_advice(f"error: {error}"))
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(with_consent_advice(f"error: Cannot use {error.filename}: {error.strerror}."))
