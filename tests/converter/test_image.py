"""No Docker engine is needed: these check that the image would hold all that the converter uses."""

import ast
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
REQUIREMENTS = re.findall(r"^\w.*", (ROOT / "converter/requirements.txt").read_text(), re.MULTILINE)


def test_the_requirements_are_exactly_what_the_converter_imports():
    modules = set()
    for path in (ROOT / "converter").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    packages = {module.removeprefix("google.").partition(".")[0] for module in modules}
    required = {re.match(r"\w+", line)[0] for line in REQUIREMENTS}
    assert packages - sys.stdlib_module_names - {"converter"} == required


def test_the_requirements_have_the_projects_versions():
    pyproject = (ROOT / "pyproject.toml").read_text()
    assert [line for line in REQUIREMENTS if f'"{line}"' not in pyproject] == []
