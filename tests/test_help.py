"""What every command's --help must hold."""

import re
import shlex
from importlib.metadata import version

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from copilot_proxy.cli import app


def commands_under(group, path=()):
    for name, command in getattr(group, "commands", {}).items():
        if not command.hidden:
            if not hasattr(command, "commands") or command.invoke_without_command:
                yield " ".join([*path, name]), command
            yield from commands_under(command, (*path, name))


COMMANDS = dict(commands_under(get_command(app)))


def run(*arguments, **env):
    result = CliRunner().invoke(app, arguments, prog_name="copilot-proxy", env=env)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_has_an_example_that_the_command_accepts(name):
    command = COMMANDS[name]
    [example] = re.findall(rf"Example: copilot-proxy {name}\b(.*)", command.help)
    command.make_parser(command.context_class(command)).parse_args(shlex.split(example))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_explains_each_parameter_and_gives_its_default(name):
    shown = [each for each in COMMANDS[name].params if not each.hidden]
    assert [each.name for each in shown if not each.help] == []
    # Any other default is printed by itself.
    unsaid = [each for each in shown if each.default is None and not each.required]
    assert [each.name for each in unsaid if not isinstance(each.show_default, str)] == []


def test_start_and_the_service_take_all_of_serves_flags():
    names = "serve", "start", "service install"
    serve, start, install = ([each.opts for each in COMMANDS[name].params] for name in names)
    assert serve == start == install


def test_the_version():
    assert run("--version") == f"copilot-proxy {version('copilot-proxy')}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("sto", "stop"), ("service un", "uninstall"), ("start --wo", "--workspace")],
)
def test_a_shell_completes_commands_and_flags(typed, offered):
    words = {"COMP_WORDS": f"copilot-proxy {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert run(_COPILOT_PROXY_COMPLETE="complete_bash", **words).split() == [offered]
