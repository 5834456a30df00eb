import json
import subprocess

import pytest

from copilot_proxy.clients.bench.commits.repository import MAX_LINES, choose_commits
from copilot_proxy.config.folders import config_folder, state_folder
from copilot_proxy.errors import SetupError
from tests.servers import COMMAND, clean_environment

CART = "def total_price(items):\n    return sum(item.price for item in items)\n"
TILL = "from cart import total_price\n\n\ndef charge(order):\n    return total_price(order.items)\n"


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    return subprocess.check_output([*command, *arguments], text=True).strip()


def commit(folder, files):
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Change")
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture
def shop(tmp_path):
    folder = tmp_path / "shop"
    git(tmp_path, "init", "--quiet", folder)
    commit(folder, {"cart.py": CART, "till.py": TILL})
    return folder


def chosen(folder, count=10, **options):
    return choose_commits(folder, count, **{"seed": 0, "since": None, "max_keys": None} | options)


def bench(*arguments):
    command = [*COMMAND, "bench", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment())


def test_only_small_changes_of_existing_source_files_are_chosen(shop):
    commit(shop, {"new.py": "x = 1\n"})
    commit(shop, {"notes.txt": "Prose\n"})
    commit(shop, {"new.py": "x = 1\n" + "y = 2\n" * (MAX_LINES + 1)})
    small = commit(shop, {"cart.py": CART + "TAX = 0\n", "notes.txt": "More\n" * 100})
    longer = commit(shop, {"till.py": TILL + "y = 2\n" * MAX_LINES})
    assert [each.sha for each in chosen(shop)] == [small, longer]
    [short] = chosen(shop, max_keys=100)
    assert (short.before, short.keys_by_hand) == ({"cart.py": CART}, 4 + len("\nTAX = 0"))


def test_a_bom_and_crlf_are_no_edits(shop):
    commit(shop, {"cart.py": "\ufeff" + (CART + "TAX = 0").replace("\n", "\r\n")})
    assert chosen(shop)[0].after == {"cart.py": CART + "TAX = 0\n"}


def test_a_folder_with_no_such_commit_is_refused(shop, tmp_path):
    with pytest.raises(SetupError, match="has no commit that changes at most 40 lines"):
        chosen(shop)
    with pytest.raises(SetupError, match="not a git repository"):
        chosen(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--commits", ".", "--trace", "all"], "--trace does not go with --commits"),
        (["--samples", "3"], "--samples needs --commits"),
    ],
)
def test_an_option_of_the_other_benchmark_is_refused(arguments, message):
    result = bench(*arguments)
    assert result.returncode
    assert message in result.stderr


def test_a_rename_across_two_files_through_real_processes(shop, smollm2_gguf):
    files = {"cart.py": CART, "till.py": TILL}
    commit(shop, {name: text.replace("total_price", "total_cost") for name, text in files.items()})
    (shop / "cart.py").write_text("unsaved work\n")
    before = {path: path.read_bytes() for path in shop.rglob("*") if path.is_file()}

    result = bench("--commits", shop, "--model", smollm2_gguf, "--json")

    assert result.returncode == 0, result.stderr
    got = json.loads(result.stdout)["results"]["commits"]
    assert (got["later_edits"], got["offered"], got["offers_right"]) == (2, 1, 1)
    assert got["ghost_median_ms"] > 0
    assert {path: path.read_bytes() for path in shop.rglob("*") if path.is_file()} == before
    assert not config_folder().exists()
    assert not state_folder().exists()
