"""Every call that the release's public modules took is still taken, with the same defaults."""

import ast
import inspect
import pkgutil
from pathlib import Path

import pytest

# As the release stated them. A default of ... is one that has no literal spelling.
LINES = Path(__file__).with_name("signatures.txt").read_text().splitlines()


def parameters_of(spelled):
    """The names that can be passed by position, all the names, and the defaults by name."""
    arguments = ast.parse(f"def _({spelled}: ...").body[0].args
    positional = [argument.arg for argument in arguments.args]
    keywords = [argument.arg for argument in arguments.kwonlyargs]
    nodes = dict(zip(reversed(positional), reversed(arguments.defaults), strict=False))
    nodes |= dict(zip(keywords, arguments.kw_defaults, strict=True))
    defaults = {name: ast.literal_eval(node) for name, node in nodes.items() if node}
    return positional, positional + keywords, defaults


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.partition("(")[0])
def test_a_public_name_takes_the_arguments_that_it_took(line):
    name, _, spelled = line.removeprefix("async ").partition("(")
    found = pkgutil.resolve_name(name)
    if not spelled:
        return
    assert inspect.iscoroutinefunction(found) == line.startswith("async ")
    positional, names, defaults = parameters_of(spelled)
    now = inspect.signature(found)

    assert list(now.bind_partial(*positional).arguments) == positional
    now.bind(**dict.fromkeys(names))
    now.bind(**dict.fromkeys(name for name in names if name not in defaults))
    literal = {name: value for name, value in defaults.items() if value is not ...}
    assert {name: now.parameters[name].default for name in literal} == literal
