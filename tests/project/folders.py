"""Small projects on disk, and servers that have indexed them."""

from contextlib import contextmanager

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


def in_editor(prompt, path="app.py", suffix="", **more):
    context = [f"Path: {path}"] if path else []
    return {"prompt": prompt, "suffix": suffix, "extra": {"context": context}, **more}
