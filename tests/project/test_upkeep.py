"""A running workspace forgets what is removed, follows rules anywhere, and outlives faults."""

import os
import shutil
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import pytest

from copilot_proxy.config.workspaces import index_path
from copilot_proxy.errors import EngineUnavailable
from copilot_proxy.project import indexer, watching
from copilot_proxy.project.vocabulary import Vocabulary
from copilot_proxy.project.workspace import Workspace
from tests.project.folders import git, write
from tests.quick import too_slow_for_quick
from tests.scripted import ScriptedEngine
from tests.servers import eventually


@pytest.fixture
def start(monkeypatch):
    too_slow_for_quick("indexing")
    monkeypatch.setattr(indexer, "UPKEEP_SECONDS", 0.5)
    with ExitStack() as running:

        def start(root, tokenizer=None):
            workspace = running.enter_context(closing(Workspace(root)))
            workspace.vocabulary = Vocabulary(tokenizer or ScriptedEngine().model.tokenizer)
            eventually(lambda: workspace.is_ready)
            return workspace

        yield start


def is_stored(root, word):
    return any(word.encode() in file.read_bytes() for file in index_path(root).parent.iterdir())


def has(workspace, name):
    with workspace.reading() as index:
        return bool(index.named(name))


def test_edited_ignored_and_deleted_text_is_in_none_of_our_files(tmp_path, start):
    # No two words begin alike: the word index stores only what differs from the previous word.
    words = {"edited.py": "aardvark", "ignored.py": "bandicoot", "deep/deleted.py": "capybara"}
    others = {f"{number}.py": f"kept_{number} = 1\n" * 50 for number in range(40)}
    start(write(tmp_path, others | {path: f"{word} = 1\n" * 50 for path, word in words.items()}))
    assert all(is_stored(tmp_path, word) for word in words.values())
    write(tmp_path, {"edited.py": "dormouse = 1\n"})
    eventually(lambda: is_stored(tmp_path, "dormouse") and not is_stored(tmp_path, "aardvark"))
    shutil.rmtree(write(tmp_path, {".gitignore": "ignored.py"}) / "deep")
    eventually(lambda: not any(is_stored(tmp_path, word) for word in words.values()))
    assert is_stored(tmp_path, "kept_7")


def test_an_index_goes_with_its_folder_and_those_of_the_first_format_go_at_once(tmp_path, start):
    old = write(index_path(tmp_path / "other").parent, {"index.sqlite-wal": "removed text"})
    workspace = start(write(tmp_path / "shop", {"a.py": "x"}))
    assert not any(old.iterdir())
    shutil.rmtree(workspace.root)
    workspace.close()
    assert not index_path(workspace.root).parent.exists()


def test_rules_outside_the_folder_are_followed(tmp_path, start):
    root = write(tmp_path / "app", {f"{name}.py": "x" for name in "abcde"})
    git(tmp_path, "init", "-q")
    workspace, config = start(root), Path(os.environ["XDG_CONFIG_HOME"])
    files = tmp_path / ".gitignore", tmp_path / ".git/info/exclude", config / "git/ignore"
    for name, file in zip(("a.py", "b.py", "c.py"), files, strict=True):
        assert has(workspace, name)
        write(file.parent, {file.name: name})
        eventually(lambda name=name: not has(workspace, name))
    git(tmp_path, "config", "core.excludesFile", write(config, {"other": "d.py"}) / "other")
    eventually(lambda: has(workspace, "c.py") and not has(workspace, "d.py"))


def test_two_servers_on_one_workspace_both_see_each_save(tmp_path, start):
    both = [start(write(tmp_path, {"a.py": "x"})) for _ in range(2)]
    for name in "b.py", "c.py", "d.py":
        before = {workspace: workspace.version for workspace in both}
        write(tmp_path, {name: "x"})
        eventually(lambda was=before: all(each.version > was[each] for each in both))
        eventually(lambda name=name: all(each.is_ready and has(each, name) for each in both))


def test_tokenizing_goes_on_when_the_engine_is_back(tmp_path, start):
    tokenizer, failures = ScriptedEngine().model.tokenizer, [EngineUnavailable("It is away.")]
    encode = tokenizer.encode_plain

    def encode_once_back(text):
        if failures:
            raise failures.pop()
        return encode(text)

    tokenizer = replace(tokenizer, encode_plain=encode_once_back)
    assert start(write(tmp_path, {"a.py": "x"}), tokenizer).progress().num_indexed == 1
    assert not failures


def test_a_folder_that_cannot_be_watched_is_reported_and_read(tmp_path, start, monkeypatch, caplog):
    def over_the_limit(*_, ignore_permission_denied, **__):
        assert not ignore_permission_denied
        raise OSError("OS file watch limit reached")
        yield

    monkeypatch.setattr(watching, "watch", over_the_limit)
    monkeypatch.setattr(watching, "UNWATCHED_SECONDS", 1)
    workspace = start(write(tmp_path, {"a.py": "x"}))
    write(tmp_path, {"b.py": "x"})
    eventually(lambda: has(workspace, "b.py"))
    assert "watch limit reached" in caplog.text
