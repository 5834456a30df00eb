"""Small projects on disk, and servers that have indexed them."""

import subprocess
from contextlib import contextmanager

from copilot_proxy.project.files import walk
from tests.quick import too_slow_for_quick
from tests.scripted import serving
from tests.servers import eventually

SETTINGS = """import os


def get_env_flag_or_fallback(name, fallback):
    return os.environ.get(name, fallback) == "1"


VERBOSE = get_env_flag_or_fallback("VERBOSE", "0")
"""


def write(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def found(root):
    return sorted(path for folder in walk(root) for path in folder.files)


def git(folder, *words):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True)


def wait_until_ready(server, count=1):
    def ready():
        found = server.http.get("/workspaces").json()["workspaces"]
        return [each["state"] for each in found] == ["ready"] * count and found

    return eventually(ready)


@contextmanager
def indexed(engine, *roots, **settings):
    too_slow_for_quick("indexing")
    with serving(engine, workspace=roots, **settings) as server:
        wait_until_ready(server, len(roots))
        yield server


def in_editor(prompt, path="app.py", suffix="", *, root=None, **more):
    """Make a request as Copilot does, or with `root` as our language server does."""
    extra = {"context": [f"Path: {path}"] if path else []}
    if root and path:
        extra["absolute_path"] = str(root / path)
    return {"prompt": prompt, "suffix": suffix, "extra": extra, **more}
