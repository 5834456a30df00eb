"""Every command and flag of the release."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from copilot_proxy import cli, server

# As the release stated them: for each command, what each of its flags and arguments takes.
COMMANDS = json.loads(Path(__file__).with_name("commands.json").read_text())


def parameters_of(path):
    command = get_command(cli.app)
    for name in path.split():
        command = command.commands[name]
    options = [each for each in command.params if each.param_type_name == "option"]
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    by_flag = {flag: each for each in options for flag in [*each.opts, *each.secondary_opts]}
    return by_flag | {f"argument {place}": each for place, each in enumerate(arguments, 1)}


def traits_of(parameter):
    """What a caller may count on. More of these is no break."""
    annotation = parameter.type_descriptor.annotation
    is_switch = getattr(parameter, "is_flag", False)
    if get_origin(annotation) is Literal:
        values = [f"choice {choice}" for choice in get_args(annotation)]
    else:
        values = ["switch" if is_switch else "number" if annotation in (int, float) else "text"]
    return [
        *values,
        *["optional"] * (not parameter.required),
        *["repeats"] * (parameter.multiple or parameter.nargs == -1),
        *[f"${parameter.envvar}"] * bool(parameter.envvar),
    ]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_takes_what_it_took_and_needs_nothing_new(command):
    now = parameters_of(command)
    assert COMMANDS[command].keys() <= now.keys()
    for name, traits in COMMANDS[command].items():
        assert set(traits) <= set(traits_of(now[name])), name
    known = [now[name] for name in COMMANDS[command]]
    assert [name for name, each in now.items() if each.required and each not in known] == []


@pytest.fixture
def settings_from(monkeypatch):
    def settings_from(flags):
        served = []
        monkeypatch.setattr(server, "serve", served.append)
        result = CliRunner().invoke(cli.app, ["serve", *flags.split()], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return served[0]

    return settings_from


def test_the_flags_for_the_embedded_engine_reach_the_settings(settings_from):
    settings = settings_from(
        "--model m.gguf --host 127.0.0.2 --port 5001 --threads 3 --context 512 --slots 2 "
        "--device cpu --family codegen2 --latency-budget 250 --keys-file k.json --allow-anonymous "
        "--allow-origin https://a.example --allow-origin https://b.example --rate-limit 60 "
        "--max-requests 5 --max-queue 7 --deadline 1.5"
    )
    expected = {
        "model": "m.gguf",
        "host": "127.0.0.2",
        "port": 5001,
        "threads": 3,
        "context": 512,
        "slots": 2,
        "device": "cpu",
        "family": "codegen2",
        "latency_budget": 250,
        "keys_file": Path("k.json"),
        "allow_anonymous": True,
        "rate_limit": 60,
        "max_requests": 5,
        "max_queue": 7,
        "deadline": 1.5,
        "allow_origin": {"https://a.example", "https://b.example"},
    }
    assert {name: getattr(settings, name) for name in expected} == expected


def test_the_flags_for_upstreams_reach_the_settings(settings_from):
    settings = settings_from(
        "--engine openai --upstream http://127.0.0.1:1 --upstream http://127.0.0.1:2 "
        "--upstream-ca ca.pem --tokenizer acme/model --max-jobs 9 --no-allow-anonymous"
    )
    assert settings.upstreams == ["http://127.0.0.1:1", "http://127.0.0.1:2"]
    assert (settings.engine, settings.upstream_ca) == ("openai", Path("ca.pem"))
    assert (settings.tokenizer, settings.max_jobs) == ("acme/model", 9)
    assert settings.allow_anonymous is False


def test_without_takes_every_name_that_it_took(settings_from):
    settings = settings_from(
        "--without typed-through,still-window,run-ahead,Drafts,PARKING,guesses"
    )
    assert settings.without == {"typed-through", "still-window", "parking"}
