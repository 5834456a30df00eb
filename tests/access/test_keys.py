import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from copilot_proxy.access import keys as keys_module
from copilot_proxy.access.keyring import Keyring
from copilot_proxy.access.keys import add_key, digest, read_keys, revoke_key
from copilot_proxy.cli import app
from copilot_proxy.config.sources import DEFAULT_KEYS_FILE
from copilot_proxy.errors import SetupError, Unauthorized
from tests.servers import clean_environment


def test_add_list_and_revoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", clean_environment())

    def keys(*arguments):
        return CliRunner().invoke(app, ["keys", *arguments], catch_exceptions=False)

    added = keys("add", "zoë")
    secret = added.output.splitlines()[-1]
    assert added.stdout == f"{secret}\n"
    stored = DEFAULT_KEYS_FILE.read_text("utf-8")
    assert secret not in stored
    assert json.loads(stored)["keys"][0]["sha256"] == digest(secret)

    keys("add", "ci", "--rate-limit", "60")
    first, second = keys("list").stdout.splitlines()
    assert first.startswith("zoë ")
    assert second.endswith("60 requests a minute")
    for folder in "shop", "my blog":
        (tmp_path / folder).mkdir()
    keys("grant", "ci", "--workspace", "shop", "--workspace", "my blog", "--workspace", "./shop")
    assert keys("list").stdout.splitlines()[2:] == [
        f"     draws on {tmp_path.resolve() / folder}" for folder in ("shop", "my blog")
    ]
    with pytest.raises(SetupError, match="typo is not a folder"):
        keys("add", "eve", "--workspace", "typo")
    keys("revoke", "zoë")
    assert [key.name for key in read_keys(DEFAULT_KEYS_FILE)] == ["ci"]


@pytest.mark.parametrize("name", ["", "a b", "a\n", "-a", "\x1b[2J", "a" * 65, "taken"])
def test_a_bad_name_changes_nothing(keys_file, name):
    add_key(keys_file, "taken")
    before = keys_file.read_bytes()
    with pytest.raises(SetupError, match="name"):
        add_key(keys_file, name)
    assert keys_file.read_bytes() == before


def test_revoking_an_unknown_name_is_an_error(keys_file):
    add_key(keys_file, "alice")
    with pytest.raises(SetupError, match="no key named 'bob'"):
        revoke_key(keys_file, "bob")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"version": 1, "keys": [', "damaged"),
        (b'{"version": 1, "keys": [{"name": "a"}]}', "keys.0.sha256"),
        (b'{"keys": []}', "damaged .version"),
        (b"\xff\xfe", "not UTF-8"),
        (b'{"version": 3, "groups": []}', "newer copilot-proxy"),
    ],
)
def test_a_file_that_cannot_be_read_is_not_overwritten(keys_file, content, cause):
    keys_file.write_bytes(content)
    with pytest.raises(SetupError, match=cause):
        add_key(keys_file, "alice")
    assert keys_file.read_bytes() == content


def test_a_write_that_fails_leaves_the_old_file(keys_file, monkeypatch):
    add_key(keys_file, "alice")

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(SetupError, match="No space left"):
        add_key(keys_file, "bob")
    assert [key.name for key in read_keys(keys_file)] == ["alice"]


def test_keys_added_at_once_are_all_kept(keys_file):
    with ThreadPoolExecutor(6) as pool:
        secrets = list(pool.map(lambda n: add_key(keys_file, f"user{n}"), range(6)))
    assert {key.sha256 for key in read_keys(keys_file)} == set(map(digest, secrets))


def test_a_link_and_the_files_permissions_survive(keys_file, tmp_path):
    add_key(keys_file, "alice")
    keys_file.chmod(0o640)
    (tmp_path / "link").symlink_to(keys_file)
    add_key(tmp_path / "link", "bob")
    assert len(read_keys(keys_file)) == 2
    assert keys_file.stat().st_mode & 0o777 == 0o640


def test_the_default_file_locks_a_running_server_and_its_loss_unlocks_nothing(tmp_path):
    path = tmp_path / DEFAULT_KEYS_FILE
    keyring = Keyring(path, is_required=False)
    assert not keyring.is_required
    secret = add_key(path, "alice")
    assert keyring.is_required
    assert keyring.identify([secret]).key_name == "alice"
    with pytest.raises(Unauthorized):
        keyring.identify([digest(secret)])

    path.unlink()
    with pytest.raises(SetupError, match="no keys file"):
        Keyring(path, is_required=False)
    path.parent.rename(tmp_path / "elsewhere")
    assert keyring.is_required


class Admin:
    """Runs `keys` on one file, beside a server's view of it, and can move the clock on."""

    def __init__(self, path, monkeypatch):
        self.path, self._monkeypatch = path, monkeypatch
        self.first = self.keys("add", "ada", "--rate-limit", "9", "--workspace", str(path.parent))
        self.keyring = Keyring(path, is_required=True)

    def keys(self, *arguments):
        words = ["keys", *arguments, "--keys-file", str(self.path)]
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout.strip()

    def set_clock(self, moment):
        self._monkeypatch.setattr(keys_module, "_now", lambda: moment)

    def wait(self, **span):
        self.set_clock(datetime.now(UTC) + timedelta(**span))

    def works(self, secret):
        try:
            return self.keyring.identify([secret]).key_name == "ada"
        except Unauthorized:
            return False


@pytest.fixture
def admin(keys_file, monkeypatch):
    return Admin(keys_file, monkeypatch)


def test_a_rotation_ends_the_old_key_at_once_and_changes_nothing_else(admin):
    before = admin.keyring.identify([admin.first])
    secrets = [admin.first, admin.keys("rotate", "ada"), admin.keys("rotate", "ada")]
    assert list(map(admin.works, secrets)) == [False, False, True]
    assert admin.keyring.identify(secrets) == before


def test_an_old_key_lasts_for_its_grace_which_no_later_rotation_lengthens(admin):
    secrets = [admin.first, *(admin.keys("rotate", "ada", "--grace", g) for g in ("1h", "2d"))]
    assert list(map(admin.works, secrets)) == [True, True, True]
    assert admin.keys("list").count("an older key works until") == 2
    admin.wait(minutes=61)
    assert list(map(admin.works, secrets)) == [False, True, True]
    assert admin.keys("list").count("an older key works until") == 1
    secrets.append(admin.keys("rotate", "ada"))
    assert list(map(admin.works, secrets)) == [False, False, False, True]


def test_revoking_or_expiry_ends_a_grace_period_too(admin):
    admin.keys("expire", "ada", "30m")
    secrets = [admin.first, admin.keys("rotate", "ada", "--grace", "7d")]
    admin.wait(minutes=31)
    assert not any(map(admin.works, secrets))
    admin.keys("expire", "ada", "never")
    assert all(map(admin.works, secrets))
    admin.keys("revoke", "ada")
    assert not any(map(admin.works, secrets))


def test_a_key_works_to_the_end_of_its_last_day_and_then_says_why_not(admin):
    secret = admin.keys("add", "bob", "--expires", "2999-03-01")
    admin.set_clock(datetime(2999, 3, 1, 23, 59).astimezone())
    assert admin.keyring.identify([secret]).key_name == "bob"
    assert "expires 2999-03-01 23:59" in admin.keys("list")
    admin.set_clock(datetime(2999, 3, 2).astimezone())
    with pytest.raises(Unauthorized, match="has expired"):
        admin.keyring.identify([secret])
    assert "EXPIRED 2999-03-01" in admin.keys("list")
    with pytest.raises(SetupError, match="keys expire bob WHEN"):
        admin.keys("rotate", "bob")


@pytest.mark.parametrize(
    "when", ["", "7", "0d", "1.5h", "2020-01-01", "2999-02-30", "9" * 20 + "d"]
)
def test_a_bad_time_changes_nothing(admin, when):
    before = admin.path.read_bytes()
    for words in ("add", "bob", "--expires"), ("expire", "ada"), ("rotate", "ada", "--grace"):
        with pytest.raises(SetupError, match=r"neither a date|not in the future"):
            admin.keys(*words, when)
    assert admin.path.read_bytes() == before
