"""No real service is installed: the home is the test's own, and systemctl is a stand-in."""

import json
import plistlib
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from copilot_proxy.errors import SetupError
from copilot_proxy.service.managers import manager_for
from tests.deploy.programs import Programs

ODD_PATH = "/home/a & b's 100% <$HOME>/service.json"
# As systemd does, it runs the unit's command with none of the installing shell's variables.
SYSTEMCTL = """
echo "$*" >> "$HOME/calls"
[ "$2" = restart ] || exit 0
line=$(sed -n 's/^ExecStart=//p' "$XDG_CONFIG_HOME/systemd/user/copilot-proxy.service")
cd / && exec >/dev/null 2>&1
eval "env -i HOME=/nowhere PYTHONPATH=\\"\\$PYTHONPATH\\" $line" &
"""


@pytest.fixture
def systemctl(user, tmp_path):
    programs = Programs(tmp_path / "bin")
    programs.add("systemctl", SYSTEMCTL)
    user.env["PATH"] = f"{programs.folder}:/usr/bin:/bin"
    return programs


@pytest.mark.usefixtures("systemctl")
def test_the_service_keeps_what_it_was_given_until_it_is_removed(user, tiny_gguf):
    shutil.copy(tiny_gguf, user.project / "tiny.gguf")
    (user.project / ".env").write_text("COPILOT_PROXY_MODEL=tiny.gguf")
    user.run("keys", "add", "ada", "--keys-file", "team.json")
    flags = "--keys-file", "team.json", "--workspace", "."
    user.run("service", "install", *flags, COPILOT_PROXY_PORT=0)
    saved = json.loads((user.config / "service.json").read_text())
    assert saved["env_file"] == str(user.project / ".env")
    assert saved["flags"]["workspace"] == [str(user.project)]
    assert (user.config / "service.json").stat().st_mode & 0o077 == 0

    user.run("stop")
    user.run("start", cwd=user.home)
    status = user.status()
    assert (status["model"], status["keys_file"]) == ("tiny", str(user.project / "team.json"))

    assert "Removed" in user.run("service", "uninstall")
    assert "--user disable --now copilot-proxy.service" in (user.home / "calls").read_text()
    assert (user.servers(), list(user.home.rglob("*.service"))) == ([], [])
    assert user.run("service", "uninstall") == "The service is not installed.\n"


def test_a_service_that_cannot_start_is_not_left_behind(user, systemctl):
    install = "service", "install", "--model", "none.gguf", "--port", 0
    assert "did not start: There is no model at none.gguf" in user.run(*install, status=1)
    systemctl.add("systemctl", "echo Failed to connect to bus >&2; exit 1")
    assert "failed: Failed to connect to bus" in user.run(*install, status=1)
    assert [*user.home.rglob("*.service"), *user.home.rglob("service.json")] == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    program = tmp_path / "my 100% $ python"
    program.symlink_to(sys.executable)
    unit = tmp_path / "copilot-proxy.service"
    unit.write_bytes(manager_for([str(program), ODD_PATH], "linux").content)
    result = subprocess.run(
        [shutil.which("systemd-analyze"), "--user", "verify", unit],
        env={"HOME": tmp_path, "XDG_RUNTIME_DIR": tmp_path},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert '"/home/a & b\'s 100%% <$$HOME>/service.json"' in unit.read_text()
    assert "\nEnvironment=GLIBC_TUNABLES=glibc.malloc.hugetlb=1\n" in unit.read_text()


def test_launchd_and_the_task_scheduler_get_paths_as_they_are():
    agent = plistlib.loads(manager_for(["python", ODD_PATH], "darwin").content)
    assert agent["ProgramArguments"] == ["python", ODD_PATH]
    task = ElementTree.fromstring(manager_for([r"C:\a b\python.exe", ODD_PATH], "win32").content)
    assert task.findtext(".//{*}Command") == r"C:\a b\pythonw.exe"
    assert task.findtext(".//{*}Arguments") == f'"{ODD_PATH}"'
    with pytest.raises(SetupError, match="On freebsd14, add `copilot-proxy start`"):
        manager_for(["python"], "freebsd14")
