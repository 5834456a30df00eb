"""What reaches an engine, for whom, as the disk and the editor change. The engine is scripted."""

import shutil
import sqlite3
import stat
from functools import partial

import pytest

from copilot_proxy.config.workspaces import add_workspace, index_path, remove_workspace
from tests.project.folders import SETTINGS, git, in_editor, indexed, wait_until_ready, write
from tests.quick import too_slow_for_quick
from tests.scripted import ScriptedEngine, serving
from tests.servers import eventually

TYPED = "import settings\n\nDEBUG = settings.get_env"
TRACE = "/playground/completions"


def files_used(server, body, editor="a"):
    reply = server.http.post(TRACE, json=body, headers={"X-Editor-Id": editor})
    return [each["path"] for each in reply.raise_for_status().json()["trace"]["project_files"]]


def counted(server, engine, body, editor="a"):
    """All the text that a job's counts are made of."""
    files_used(server, body | {"temperature": 1}, editor)  # never answered from memory
    counts = engine.jobs[-1].counts
    corpora = (counts.nearby[0], counts.own, *counts.others) if counts else ()
    return "".join(engine.model.tokenizer.decode(corpus.ids).decode() for corpus in corpora)


@pytest.fixture
def in_project(tmp_path):
    return partial(in_editor, root=tmp_path)


@pytest.fixture
def engine():
    return ScriptedEngine("x", mixes_counts=True)


def test_the_index_follows_saves_renames_rules_and_branches(tmp_path, in_project, engine):
    def becomes(*paths):
        eventually(lambda: sorted(files_used(server, in_project("x = "))) == sorted(paths))

    write(tmp_path, {"src/a.py": "first = 1\n"})
    for command in "init -b one", "add .", "commit -m one", "switch -c two":
        git(tmp_path, *command.split())
    with indexed(engine, tmp_path) as server:
        write(tmp_path, {"src/a.py": "second = 2\n"})
        eventually(lambda: counted(server, engine, in_project("x = ")) == "second = 2\n")
        (tmp_path / "src/a.py").rename(tmp_path / "src/b.py")
        becomes("src/b.py")
        (tmp_path / "src").rename(tmp_path / "lib")
        many = {f"lib/deep/{number}.py": "x\n" for number in range(60)}
        write(tmp_path, many)
        becomes("lib/b.py", *many)
        for command in "add .", "commit -m two", "switch one":
            git(tmp_path, *command.split())
        becomes("src/a.py")
        # A folder that is made anew needs a new watch.
        shutil.rmtree(tmp_path / "src")
        write(tmp_path, {"src/c.py": "x\n"})
        becomes("src/c.py")
        write(tmp_path, {"src/d.py": "x\n"})
        becomes("src/c.py", "src/d.py")
        write(tmp_path, {".gitignore": "c.py"})
        becomes("src/d.py")


@pytest.mark.parametrize("path", ["settings.py", ""])
def test_the_editors_text_outranks_the_disks_for_that_editor_alone(
    tmp_path, in_project, engine, path
):
    deleted = 'VERBOSE = get_env_flag_or_fallback("VERBOSE", "0")\n'
    edited = in_project(SETTINGS.replace(deleted, "UNSAVED = 1\n"), path)
    with indexed(engine, write(tmp_path, {"settings.py": SETTINGS})) as server:
        assert "VERBOSE" not in counted(server, engine, edited)
        in_another_file = counted(server, engine, in_project(TYPED))
        assert ("UNSAVED" in in_another_file, "VERBOSE" in in_another_file) == (True, False)
        assert counted(server, engine, in_project(TYPED), editor="b") == SETTINGS
        assert not any(b"UNSAVED" in f.read_bytes() for f in index_path(tmp_path).parent.iterdir())
        write(tmp_path, {"settings.py": "SAVED = 2\n"})
        eventually(lambda: counted(server, engine, in_project(TYPED)) == "SAVED = 2\n")


def test_secrets_enter_neither_counts_nor_the_stored_index(tmp_path, in_project, engine):
    files = {
        "app.yaml": "db:\n  password: hunter2-example\n",
        "run.sh": "export DB_PASSWORD=hunter2-example\n",
        "db.py": 'PASSWORD = "hunter2-example"\n',
        "other.yaml": "db:\n  host: localhost\n",
    }
    with indexed(engine, write(tmp_path, files)) as server:
        seen = counted(server, engine, in_project("db:\n  pass", "new.yaml"))
        assert ("hunter2" in seen, 'PASSWORD = ""' in seen) == (False, True)
        unsaved = in_project("db:\n  ", "other.yaml", "\n  password: hunter2-example\n")
        assert "hunter2" not in counted(server, engine, unsaved)
        assert "hunter2" not in counted(server, engine, in_project("db:\n  pass", "new.yaml"))
        stored = [index_path(tmp_path).parent, *index_path(tmp_path).parent.iterdir()]
        assert not any(b"hunter2" in file.read_bytes() for file in stored[1:])
        assert {stat.S_IMODE(file.stat().st_mode) & 0o077 for file in stored} == {0}


SHOP = "total = price_of(cart) + shipping_for(cart)\nprint(f'You owe {total} in all')\n"
BLOG = "html = render(post, with_comments=True)\nprint(html, end='', flush=True)\n"
COMMONPLACE = """# Copyright 2026 Example Ltd. Licensed under the Apache License, Version 2.0.
from collections.abc import Iterator, Mapping, Sequence, Callable, Collection
def main():
if __name__ == "__main__":
"""


@pytest.mark.parametrize("others", [[], ["blog"]])
def test_a_request_draws_on_a_workspace_only_with_evidence(tmp_path, engine, others):
    shop = write(tmp_path / "shop", {"main.py": SHOP, "cart/items.py": COMMONPLACE})
    write(tmp_path / "blog", {"main.py": BLOG, "posts.py": "in_blog = 1\n"})
    both = ["cart/items.py", "main.py"]
    cases = [
        (in_editor("x", str(shop / "main.py")), ["cart/items.py"]),
        (in_editor("x", "new/file.py", root=shop), both),
        (in_editor(SHOP, "main.py"), ["cart/items.py"]),
        (in_editor(SHOP, "C:\\code\\shop\\main.py"), ["cart/items.py"]),
        (in_editor(SHOP, "copy.py"), both),
        (in_editor(SHOP, ""), ["cart/items.py"]),
        (in_editor(BLOG, "main.py"), ["posts.py"] if others else []),
        (in_editor("x", "main.py", nwo="someone/shop"), []),
        (in_editor("x", "cart/new.py"), []),
        (in_editor(COMMONPLACE, "cart/items.py"), []),
        (in_editor("x", ""), []),
        (in_editor("x", "main.py", root=tmp_path / "shop-2"), []),
        (in_editor("x", "../private/main.py", root=shop), []),
        (in_editor('"a" OR b* NEAR(', "'\"\0%"), []),
    ]
    with indexed(engine, shop, *(tmp_path / name for name in others)) as server:
        used = [sorted(files_used(server, body, str(n))) for n, (body, _) in enumerate(cases)]
    assert used == [expected for _, expected in cases]


def test_a_new_file_keeps_the_workspace_that_its_repository_was_shown_to_be(tmp_path, engine):
    with indexed(engine, write(tmp_path, {"main.py": SHOP})) as server:
        files_used(server, in_editor(SHOP, "main.py", nwo="shop"))
        assert files_used(server, in_editor("x", "new.py", nwo="shop")) == ["main.py"]
        assert files_used(server, in_editor("x", "new.py", nwo="blog")) == []


def test_in_a_large_project_the_related_files_are_the_ones_counted(
    tmp_path, in_project, engine, monkeypatch
):
    monkeypatch.setattr("copilot_proxy.project.counting.MAX_BYTES", 60)
    files = {f"app/page_{number}.py": "padding = 1234567890\n" for number in range(20)}
    files |= {
        "z/tax/rates.py": "STANDARD = 20\n",
        "y/rates.py": "",
        "z/vat.py": "def add_vat(): 0\n",
    }
    with indexed(engine, write(tmp_path, files)) as server:
        typed = in_project("from z.tax import rates\n\nadd_vat(", "app/page_5.py")
        used = files_used(server, typed)
    assert used == ["z/vat.py", "z/tax/rates.py", "app/page_4.py", "app/page_6.py"]


def test_another_engine_is_shown_similar_code_and_its_prompt_keeps_its_start(tmp_path, in_project):
    engine = ScriptedEngine("x")
    files = {"settings.py": SETTINGS, "report.py": "def print_report(rows):\n    pass\n"}
    typed = "import settings\n\nDEBUG = settings.get_env_flag_or_fallback()\n"

    def seen(text):
        server.text(**in_project(text, temperature=1))
        return engine.prompt_seen()

    with indexed(engine, write(tmp_path, files)) as server:
        first = seen(typed)
        assert first.startswith("# settings.py\n# import os\n")
        assert engine.jobs[-1].counts is None
        assert seen(typed + "print_report(\n").startswith(first)
        assert seen(typed + "pass\n" * 25 + "print_report(rows\n").startswith("# report.py\n")
        (tmp_path / "settings.py").unlink()
        eventually(lambda: "environ" not in seen(typed))
        server.text(prompt="print_report(rows")
        assert engine.prompt_seen() == "print_report(rows"


def _overwrite(path):
    path.write_bytes(b"not a database" * 999)


def _tear(path):
    data = path.read_bytes()
    path.write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))


def _run(statement):
    def damage(path):
        db = sqlite3.connect(path, isolation_level=None)
        db.execute(statement)
        db.close()

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        _overwrite,
        _tear,
        _run("PRAGMA user_version = 0"),
        _run("UPDATE tokens SET ids = x'ffffff7f'"),
    ],
)
def test_a_damaged_or_older_index_is_built_again(tmp_path, in_project, engine, damage):
    with indexed(engine, write(tmp_path, {"settings.py": SETTINGS})):
        pass
    damage(index_path(tmp_path))
    with indexed(engine, tmp_path) as server:
        eventually(lambda: counted(server, engine, in_project(TYPED)) == SETTINGS)


def test_a_stored_index_is_reopened_and_only_changes_are_read(tmp_path, in_project, engine):
    with indexed(engine, write(tmp_path, {"settings.py": SETTINGS, "gone.py": "gone = 1\n"})):
        pass
    _run("UPDATE tokens SET ids = x'41000000'")(index_path(tmp_path))
    (tmp_path / "gone.py").rename(tmp_path / "new.py")
    with indexed(engine, tmp_path) as server:
        assert counted(server, engine, in_project(TYPED)) == "Agone = 1\n"


def test_a_running_server_follows_the_list(tmp_path, in_project, engine):
    too_slow_for_quick("indexing")
    with serving(engine) as server:
        add_workspace(write(tmp_path, {"settings.py": SETTINGS, "logo.png": b"\xff"}))
        [described] = wait_until_ready(server)
        assert (described["files"], described["left_out"]) == (1, {"binary, or not UTF-8": 1})
        assert files_used(server, in_project(TYPED)) == ["settings.py"]
        remove_workspace(tmp_path)
        eventually(lambda: not files_used(server, in_project(TYPED)))
    assert not index_path(tmp_path).parent.exists()
