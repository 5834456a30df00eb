import shutil
import subprocess

from copilot_proxy.config.sources import CHECKOUT
from tests.tools import PATH, from_conda_forge


def test_the_github_workflow_is_valid():
    actionlint = shutil.which("actionlint", path=PATH) or from_conda_forge(
        "actionlint", "actionlint"
    )
    command = [actionlint, CHECKOUT / ".github/workflows/test.yml"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
