"""What macOS, Windows and WSL do differently, as far as Linux can stand in for them."""

import errno
import os
import plistlib
import sys
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from converter.errors import ConversionError
from converter.targets.pbtxt import read_parameters
from copilot_proxy import cli
from copilot_proxy.backends import open_upstreams
from copilot_proxy.clients.discovery import find_endpoint
from copilot_proxy.clients.vscode.install import find_editor
from copilot_proxy.config import consent
from copilot_proxy.deploy import config
from copilot_proxy.errors import SetupError
from copilot_proxy.network import ports
from copilot_proxy.project import watching
from copilot_proxy.service import logs, managers, running
from copilot_proxy.service.running import ServerRecord, port_to_listen_on, registered
from copilot_proxy.settings import Settings
from tests.converter.stub_hub import serving_hub
from tests.project.folders import write
from tests.quick import too_slow_for_quick
from tests.servers import eventually
from tests.service.conftest import user  # noqa: F401


def pretend(monkeypatch, module, platform):
    monkeypatch.setattr(module, "sys", SimpleNamespace(**vars(sys) | {"platform": platform}))


@pytest.fixture
def no_index(monkeypatch):
    monkeypatch.setattr(watching.indexer, "is_disk_full", lambda _: False)


@pytest.fixture
def airplay():
    """A stand-in that answers 403. The port after its own was free a moment ago."""
    while True:
        with serving_hub() as stub:
            stub.status, stub.port = 403, int(stub.url.rpartition(":")[2])
            try:
                ports.require_free_port("127.0.0.1", stub.port + 1)
            except SetupError:
                continue
            yield stub
            return


def test_the_first_start_on_a_mac_gets_past_airplay(request, airplay, tiny_gguf):
    mac_user = request.getfixturevalue("user")
    program = f"""
import sys, types
from copilot_proxy import cli, settings
from copilot_proxy.network import ports
ports.sys, ports.AIRPLAY_PORT = types.SimpleNamespace(platform="darwin"), {airplay.port}
settings.Settings.model_fields["port"].default = {airplay.port}
settings.Settings.model_rebuild(force=True)
assert settings.Settings().port == {airplay.port}
cli.main()
"""
    mac = {"command": [sys.executable, "-c", program]}
    serve = "serve", "--model", tiny_gguf
    assert "AirPlay Receiver" in mac_user.run(*serve, "--port", airplay.port, status=1, **mac)
    with mac_user.spawn(*serve, **mac) as server:
        try:
            url = f"http://127.0.0.1:{airplay.port + 1}"
            assert any(url in line for line in server.stdout)
            assert mac_user.complete(url).is_success
            assert mac_user.status()["url"] == url
        finally:
            server.terminate()
    assert airplay.requests == []


def test_airplay_is_taken_for_no_server_and_only_an_unnamed_port_moves(
    airplay, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ports, "AIRPLAY_PORT", airplay.port)
    monkeypatch.setattr(config, "DEFAULT_PORT", airplay.port)
    unnamed = Settings.model_construct(set(), port=airplay.port)
    assert port_to_listen_on(unnamed) == airplay.port
    pretend(monkeypatch, ports, "darwin")
    assert port_to_listen_on(unnamed) == airplay.port + 1
    assert config.Config.load(tmp_path).port_to_offer("127.0.0.1") == airplay.port + 1
    with registered(ServerRecord(url=airplay.url)):
        assert port_to_listen_on(unnamed) == airplay.port
    monkeypatch.setenv("COPILOT_PROXY_PORT", str(airplay.port))
    with pytest.raises(SetupError, match="No server of yours"):
        find_endpoint(None, None)
    assert airplay.requests == []


def test_launchd_keeps_stderr_and_stops_restarting(monkeypatch):
    agent = plistlib.loads(managers.manager_for(["python"], "darwin").content)
    assert agent["StandardErrorPath"] == str(logs.log_path())
    logs.open_log().close()
    for name, value in agent["EnvironmentVariables"].items():
        monkeypatch.setenv(name, value)
    for _ in range(managers.MAX_STARTS):
        managers.limit_restarts()
    with pytest.raises(SetupError, match="5 times in 5 minutes"):
        managers.limit_restarts()
    later = time.time() + managers.STARTS_SECONDS
    monkeypatch.setattr(managers, "time", SimpleNamespace(time=lambda: later))
    managers.limit_restarts()


@pytest.mark.usefixtures("no_index")
@pytest.mark.parametrize(("number", "advises"), [(errno.EPERM, True), (errno.EACCES, False)])
def test_a_folder_that_needs_consent_is_explained(monkeypatch, tmp_path, caplog, number, advises):
    def refuse(*_, **__):
        raise PermissionError(number, os.strerror(number), str(tmp_path))

    pretend(monkeypatch, consent, "darwin")
    monkeypatch.setattr(cli, "app", refuse)
    with pytest.raises(SystemExit) as ending:
        cli.main()
    monkeypatch.setattr(watching, "os", SimpleNamespace(**vars(os) | {"scandir": refuse}))
    with closing(watching.changed_folders(tmp_path, {""}, threading.Event())) as ticks:
        next(ticks)
    for message in str(ending.value), *caplog.messages[-1:]:
        assert str(tmp_path) in message
        assert ("Full Disk Access" in message) == advises
    assert len(caplog.messages) == 1


def test_vs_code_is_found_inside_its_mac_application(monkeypatch, tmp_path):
    command = tmp_path / "Applications/Visual Studio Code.app/Contents/Resources/app/bin/code"
    command.parent.mkdir(parents=True)
    command.touch(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_editor().endswith("Code.app/Contents/Resources/app/bin/code")


def test_on_windows_a_server_is_alive_by_its_start_time(monkeypatch):
    pretend(monkeypatch, running, "win32")
    monkeypatch.setattr(psutil.Process, "open_files", lambda _: [])
    record = ServerRecord(started_at=psutil.Process().create_time() + 1)
    with registered(record):
        assert record.is_alive
        assert not ServerRecord(started_at=record.started_at - 60).is_alive  # its id was reused
    assert not record.is_alive


@pytest.mark.usefixtures("no_index")
@pytest.mark.parametrize(
    ("platform", "file_system", "num_paths", "polls"),
    [
        ("darwin", "apfs", 1, False),
        ("win32", "NTFS", 1, False),
        ("linux", "ext4", 2, False),
        ("linux", "9p", 2, True),
    ],
)
def test_each_system_is_watched_in_its_own_way(
    monkeypatch, tmp_path, platform, file_system, num_paths, polls
):
    too_slow_for_quick("waits")
    write(tmp_path, {"src/a.py": "", "ignored/b.py": ""})
    calls, watch = [], watching.watch
    mounts = [("/", "ext4"), (str(tmp_path), file_system), (str(tmp_path / "ignored"), "9p")]
    partitions = [SimpleNamespace(mountpoint=path, fstype=kind) for path, kind in mounts]
    pretend(monkeypatch, watching, platform)
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: partitions)
    monkeypatch.setattr(watching, "POLL_MS", 50)
    monkeypatch.setattr(
        watching, "watch", lambda *paths, **how: calls.append((paths, how)) or watch(*paths, **how)
    )
    with closing(watching.changed_folders(tmp_path, {"", "src/"}, threading.Event())) as ticks:
        next(ticks)
        write(tmp_path, {f"ignored/{number}/c.py": "" for number in range(60)})  # no rescan
        write(tmp_path, {"src/new.py": ""})
        eventually(lambda: "src/" in next(ticks))
        next(ticks)
    [(paths, how)] = calls
    assert (len(paths), how["force_polling"]) == (num_paths, polls)


def test_without_tritonclient_only_triton_is_refused(monkeypatch, tmp_path):
    for name in "tritonclient.grpc.model_config_pb2", "copilot_proxy.engines.triton.connection":
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(SetupError, match="--engine triton needs tritonclient"):
        open_upstreams(Settings(engine="triton", upstream="127.0.0.1:1"))
    with pytest.raises(ConversionError, match="needs tritonclient"):
        read_parameters(tmp_path / "config.pbtxt")
