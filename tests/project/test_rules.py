"""Which files may be read: git's rules, our ignore file, and what git must never be let do."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from copilot_proxy.access.readable import BY_US, SECRET, why_left_out, why_private
from tests.project.folders import found, git, write

NAMES = "a.py", "b.log", "c d.py", "é.py", ":e", "#f", "out"
FOLDERS = "src", "out", "lib"
PARTS = *FOLDERS, "a.py", "*.py", "*.log", "*", "**", "?.py", "[a-b].*", "c\\ d.py", "é.py", "\\#f"


def random_rules(chance):
    def rule():
        pattern = "/".join(chance.choices(PARTS, k=chance.choice([1, 1, 1, 2, 3])))
        start = chance.choice(["", "", "", "!", "!", "/", "!/", "#"])
        return start + pattern + chance.choice(["", "", "/", " "])

    return chance.choice(["\n", "\r\n"]).join(rule() for _ in range(chance.randint(0, 4)))


def random_tree(chance, folder="", depth=3):
    subfolders = chance.sample(FOLDERS, chance.randint(1, 2) if depth else 0)
    files = {folder + name: "x" for name in chance.sample(NAMES, 4) if name not in subfolders}
    files[f"{folder}.gitignore"] = random_rules(chance)
    for name in subfolders:
        files |= random_tree(chance, f"{folder}{name}/", depth - 1)
    return files


def listed_by_git(root):
    for path in git(root, "ls-files", "-zco", "--exclude-standard").split("\0")[:-1]:
        if path.endswith("/"):  # a nested repository
            yield from (path + inner for inner in listed_by_git(root / path))
        elif not path.endswith(".gitignore"):
            yield path


@pytest.mark.parametrize("seed", range(40))
def test_the_files_are_those_that_git_lists(tmp_path, seed, monkeypatch):
    chance = random.Random(seed)
    files = random_tree(chance)
    write(tmp_path, files)
    paths = sorted(path for path in files if not path.endswith(".gitignore"))
    write(tmp_path / os.environ["XDG_CONFIG_HOME"], {"git/ignore": random_rules(chance)})
    nested = (tmp_path / chance.choice(paths)).parent
    for top in tmp_path, nested:
        git(top, "init", "-q")
        write(top, {".git/info/exclude": random_rules(chance)})
    roots = tmp_path, (tmp_path / chance.choice(paths)).parent
    expected = [sorted(listed_by_git(root)) for root in roots]
    assert [found(root) for root in roots] == expected
    for path in chance.sample(paths, 2):
        assert (why_left_out(tmp_path / path, tmp_path) is None) == (path in expected[0])
    with monkeypatch.context() as without_git:
        without_git.setenv("PATH", "")
        assert [found(root) for root in roots] == expected

    outer = [path for path in paths if nested not in (tmp_path / path).parents]
    git(tmp_path, "update-index", "--add", "--", *outer[::3])
    assert found(tmp_path) == sorted(listed_by_git(tmp_path))


@pytest.mark.parametrize("is_repository", [True, False])
@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("*\n!*/\n!*.py\n", ["b/c.py", "top.py"]),
        ("# fichiers générés\nb/\n".encode("latin-1"), ["top.py"]),
        ("\ufeffb/  \r\n\r\n", ["top.py"]),
    ],
)
def test_allow_lists_and_files_as_users_save_them(tmp_path, is_repository, rules, expected):
    write(tmp_path, {".gitignore": rules, "top.py": "x", "b/c.py": "x", "b/notes.txt": "x"})
    if is_repository:
        git(tmp_path, "init", "-q")
    assert found(tmp_path) == expected


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("", ["a.py"]),
        ("\ufeffa.py\r\n", []),
        ("!build/b.py", ["a.py", "build/b.py"]),
        ("!build/", ["a.py", "build/b.py", "build/c.py"]),
        ("!.tools/\n!secrets.yaml", [".tools/d.py", "a.py", "secrets.yaml"]),
        ("*\n!*/\n!*.py\n!*.yaml", ["a.py"]),
    ],
)
def test_our_ignore_file_has_the_last_word(tmp_path, rules, expected):
    paths = "a.py", "build/b.py", "build/c.py", ".tools/d.py", "node_modules/e.py", "secrets.yaml"
    write(tmp_path, {".gitignore": "build/", ".copilot-proxy-ignore": rules})
    git(write(tmp_path, dict.fromkeys(paths, "x")), "init", "-q")
    assert found(tmp_path) == expected
    assert sorted(path for path in paths if not why_left_out(tmp_path / path, tmp_path)) == expected


def test_only_secrets_and_what_our_ignore_file_names_are_private(tmp_path):
    write(tmp_path, {".gitignore": "build/", ".copilot-proxy-ignore": "private/"})
    paths = "private/deep/rates.py", ".env", "build/a.py"
    assert [why_private(tmp_path / path) for path in paths] == [BY_US, SECRET, None]
    assert found(write(tmp_path, {paths[0]: "x"}) / "private/deep") == []


def test_a_file_outside_the_folder_is_judged_by_its_whole_path(tmp_path):
    assert why_left_out(tmp_path / "credentials/bank.py", tmp_path / "app") == SECRET
    assert why_left_out(tmp_path / "library/bank.py", tmp_path / "app") is None


def test_a_work_tree_shares_its_repositorys_rules_and_is_not_indexed_twice(tmp_path):
    write(tmp_path, {"a.py": "x", ".tool.toml": "x"})
    for command in "init -q", "add .", "commit -qm one", "worktree add -q second":
        git(tmp_path, *command.split())
    write(tmp_path, {".git/info/exclude": "notes.py", "second/notes.py": "x", ".history": "x"})
    assert found(tmp_path) == found(tmp_path / "second") == [".tool.toml", "a.py"]


def test_no_command_that_a_repository_configures_is_run(tmp_path):
    root, mark = write(tmp_path / "root", {"a.py": "x", "b.py": "x"}), tmp_path / "ran"
    write(root, {".gitignore": "b.py", ".gitattributes": "* filter=mine"})
    git(root, "init", "-q")
    git(root, "add", "a.py")
    for setting in "core.fsmonitor", "core.pager", "filter.mine.clean":
        git(root, "config", setting, f"touch '{mark}'; cat")
    assert (found(root), mark.exists()) == (["a.py"], False)
    subprocess.run(["git", "ls-files"], cwd=root, input=b"", capture_output=True, check=True)
    assert mark.exists()  # so plain git would have


UNREADABLE = """
import sys
from pathlib import Path
from copilot_proxy.config.workspaces import why_unfit
from copilot_proxy.project.indexer import list_left_out, walk
root = Path(sys.argv[1])
print([path for folder in walk(root) for path in folder.files], list_left_out(root))
print(why_unfit(root / "volume/inner"), list_left_out(root / "volume/inner"))
"""


def test_an_unreadable_folder_leaves_out_only_itself(tmp_path):
    # Root reads any folder, unless it gives up its capabilities.
    lowered = [] if os.getuid() else ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    if lowered and not shutil.which("setpriv"):
        pytest.skip("needs setpriv when run as root")
    write(tmp_path, {"a.py": "x", "volume/inner/b.py": "x"})
    (tmp_path / "volume").chmod(0)
    said = subprocess.check_output(
        [*lowered, sys.executable, "-c", UNREADABLE, tmp_path], text=True
    )
    (tmp_path / "volume").chmod(0o700)
    assert said == "['a.py'] [('volume/', 'unreadable')]\nNone [('./', 'unreadable')]\n"
