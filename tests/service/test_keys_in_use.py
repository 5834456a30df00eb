"""A server keeps its keys, from whichever folder it is started or they are changed."""

import shutil

import pytest

from tests.scripts.checkout import free_port
from tests.servers import bearer, running_server


@pytest.fixture
def small(tiny_gguf):
    return "--model", tiny_gguf, "--port", 0, "--threads", 1


def test_a_start_in_another_folder_keeps_the_keys_until_told_not_to(user, small):
    added = user.run("keys", "add", "ada")
    assert "No running server reads this file" in added
    user.run("start", *small)
    user.run("stop")

    assert f"Keys from {user.project / '.keys'}" in user.run("start", *small, cwd=user.home)
    url = user.status()["url"]
    assert user.complete(url).status_code == 401
    assert user.complete(url, headers=bearer(added.split()[-1])).status_code == 200
    user.run("stop")

    assert "Delete its folder first" in user.run("start", *small, "--no-keys", status=1)
    shutil.rmtree(user.project / ".keys")
    assert "pass --no-keys" in user.run("start", *small, status=1)
    user.run("start", *small, "--no-keys")
    assert user.complete(user.status()["url"]).status_code == 200


def test_a_key_added_in_another_folder_closes_the_running_server_for_good(user, tiny_gguf):
    flags, elsewhere = ("--model", tiny_gguf, "--port", free_port()), user.home
    with running_server(*flags, env=user.env, cwd=user.project) as server:
        assert server.post(prompt="a").status_code == 200
        assert f"{server.url} follows it at once" in user.run("keys", "add", "ada", cwd=elsewhere)
        assert server.post(prompt="a").status_code == 401
        named = user.run("keys", "add", "bob", "--keys-file", "other.json", cwd=elsewhere)
        assert "No running server reads this file" in named
        assert f"--keys-file {user.project / '.keys/keys.json'}" in named
    with running_server(*flags, env=user.env, cwd=elsewhere) as server:
        assert server.post(prompt="a").status_code == 401


def test_the_list_of_workspaces_shows_those_of_a_teams_server(user, small):
    shop, blog, wiki = (user.project / name for name in ("shop", "blog", "wiki"))
    for folder in shop, blog, wiki:
        folder.mkdir()
    user.run("workspace", "add", wiki)
    for name in "ada", "bob":
        user.run("keys", "add", name, "--workspace", "shop")
    user.run("start", *small, "--workspace", blog)
    rows = [line.split("\t") for line in user.run("workspace", "list", cwd=user.home).splitlines()]
    assert [[folder, *keys] for folder, _, *keys in rows] == [
        [str(wiki)],
        [str(blog)],
        [str(shop), "also for the keys ada, bob"],
    ]
    assert "`keys grant` for ada, bob" in user.run("workspace", "remove", shop, status=1)
