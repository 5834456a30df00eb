import httpx
import psutil
import pytest

from tests.servers import bearer, eventually, running_server
from tests.service.test_login import systemctl  # noqa: F401

NOT_RUNNING = 3


def test_a_teams_server_is_changed_while_it_runs_and_restarted_as_it_was(user, tiny_gguf):
    assert "No server is running" in user.run("restart", status=NOT_RUNNING)
    settings = user.project / ".env"
    settings.write_text(f"COPILOT_PROXY_MODEL={tiny_gguf}")
    key = bearer(user.run("keys", "add", "ada").split()[-1])
    user.run("start", "--port", 0, "--threads", 1, "--rate-limit", 1, CUDA_VISIBLE_DEVICES=7)
    first = user.status()

    def workspaces(server):
        return httpx.get(f"{server['url']}/workspaces", headers=key).text

    for name in "shop", "blog":
        (user.home / name).mkdir()
        user.run("keys", "grant", "ada", "--workspace", name, cwd=user.home)
        eventually(lambda name=name: name in workspaces(first))
    assert "shop" not in workspaces(first)

    settings.write_text("COPILOT_PROXY_DEADLINE=soon")
    assert "DEADLINE" in user.run("restart", status=1).upper()
    assert [server.pid for server in user.servers()] == [first["pid"]]

    settings.write_text(f"COPILOT_PROXY_MODEL={tiny_gguf}")
    assert "Restarted" in user.run("restart", cwd=user.home, COPILOT_PROXY_MODEL="other.gguf")
    second = user.status()
    assert [server.pid for server in user.servers()] == [second["pid"]] != [first["pid"]]
    assert psutil.Process(second["pid"]).environ()["CUDA_VISIBLE_DEVICES"] == "7"
    answers = [user.complete(second["url"], headers=each) for each in (None, key, key)]
    assert [answer.status_code for answer in answers] == [401, 200, 429]
    eventually(lambda: "blog" in workspaces(second))


@pytest.mark.usefixtures("systemctl")
def test_the_login_service_is_restarted_by_its_manager(user, tiny_gguf):
    user.run("service", "install", "--model", tiny_gguf, "--port", 0)
    [first] = user.servers()
    user.run("restart")
    [second] = user.servers()
    assert second.pid != first.pid
    assert (user.home / "calls").read_text().count("--user restart") == 2
    assert (user.config / "service.json").exists()


def test_a_server_in_a_terminal_is_left_running(user, tiny_gguf):
    with running_server("--model", tiny_gguf, env=user.env) as server:
        eventually(lambda: user.status()["state"] == "ready")
        assert "Restart it there" in user.run("restart", status=1)
        assert server.http.get("/health").status_code == 200
