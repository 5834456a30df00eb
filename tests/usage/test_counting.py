"""Use is counted through the real HTTP stack, and kept."""

import json
import sqlite3
import threading
from contextlib import closing
from datetime import date, timedelta

import pytest

from copilot_proxy.access.keys import add_key
from copilot_proxy.api.stats import MAX_EVENT_BYTES
from copilot_proxy.usage import keeper
from copilot_proxy.usage.store import MEASURES, VERSION, Cell, Store
from tests.quick import too_slow_for_quick
from tests.scripted import ScriptedEngine, serving
from tests.servers import bearer

FILE, GHOST = "zebra = ", "sum(values)"
PYTHON = {"language": "python"}


def counting(**settings):
    too_slow_for_quick("a server for each case")
    return serving(ScriptedEngine("sum", "(values)"), **settings)


def suggest(server, prompt=FILE, headers=None):
    body = {"prompt": prompt, "extra": PYTHON}
    return server.http.post("/v1/completions", json=body, headers=headers).json()["id"]


def report(server, id_, path="/v1/events", headers=None, **more):
    event = {"type": "select", "completion_id": id_, "choice_index": 0, **more}
    assert server.http.post(path, json=event, headers=headers).status_code == 200


def counts(server, **options):
    rows = server.http.get("/v1/stats", **options).json()["days"]
    return [tuple(row[measure] for measure in MEASURES[:4]) for row in rows]


@pytest.mark.parametrize(
    "body",
    [
        lambda prefix: {"prompt": prefix, "extra": PYTHON, "stream": True},
        lambda prefix: {"prompt": prefix, "suffix": "\n"},
        lambda prefix: {"segments": {"prefix": prefix}},
        lambda prefix: {"prompt": f"<|fim_prefix|>{prefix}<|fim_suffix|>\n<|fim_middle|>"},
    ],
    ids=["copilot", "suffix", "tabby", "markers"],
)
def test_acceptance_is_inferred_in_each_dialect(body):
    with counting() as server:
        for prefix in FILE, f"{FILE}{GHOST}\ny = ":
            server.http.post("/v1/completions", json=body(prefix))
        assert counts(server) == [(2, 1, 1, 11)]


def test_thinking_ahead_and_measuring_are_not_use():
    with counting() as server:
        suggest(server)
        suggest(server, FILE + GHOST, {"X-Copilot-Speculative": "true"})
        suggest(server, FILE + GHOST, {"X-Count-Use": "false"})
        server.http.post("/infill", json={"input_prefix": FILE + GHOST, "input_suffix": "\n"})
        server.post(prompt=FILE + GHOST)
        assert counts(server) == [(1, 0, 0, 0)]


def test_a_streams_id_and_tabbys_one_line_are_understood():
    with serving(ScriptedEngine("a = 1\n", "    b = 2")) as server:
        stream = server.post(prompt="def f():\n    ", extra=PYTHON, stream=True).text
        assert "b = 2" in stream
        report(server, json.loads(stream.split("\n")[0][6:])["id"], "/v1/events?select_kind=line")
        assert counts(server) == [(1, 1, 0, 5)]


def test_each_key_has_its_own_counts_and_events_spend_no_allowance(tmp_path):
    file = tmp_path / "keys.json"
    alice, bob = add_key(file, "alice"), add_key(file, "bob")
    with counting(keys_file=file, rate_limit=1) as server:
        id_ = suggest(server, headers=bearer(alice))
        for stranger in bearer(bob), bearer("wrong"), None:
            report(server, id_, headers=stranger)
        assert counts(server, headers=bearer(alice)) == [(1, 0, 0, 0)]
        report(server, id_, f"/key/{alice}/v1/events")
        assert counts(server, headers=bearer(alice)) == [(1, 1, 0, 11)]
        assert counts(server, headers=bearer(bob)) == []
        assert server.http.get("/v1/stats").status_code == 401
    with counting(keys_file=file) as server:
        assert [len(counts(server, headers=bearer(key))) for key in (alice, bob)] == [1, 0]


def test_a_malformed_event_is_answered_and_dropped():
    with counting() as server:
        id_ = suggest(server)
        for body in b"", b"[]", b"\xff", b"[" * 2000:
            assert server.http.post("/v1/events", content=body).status_code == 200
        for fault in {"type": "buy"}, {"characters": -1}, {"view_id": "x" * MAX_EVENT_BYTES}:
            report(server, id_, **fault)
        assert counts(server) == [(1, 0, 0, 0)]


def test_counts_and_no_code_outlast_the_server_in_a_file_of_its_owners(store_file):
    with counting() as one, counting() as other:
        report(one, suggest(one))
        suggest(other)
    with counting() as server:
        today = str(date.today())
        row = {"shown": 2, "accepted": 1, "inferred": 0, "characters_saved": 11}
        row |= {"edits_shown": 0, "edits_accepted": 0}
        days = [{"day": today, "language": "python", **row}]
        assert server.http.get("/v1/stats").json() == {"today": today, "days": days}
    assert store_file.stat().st_mode & 0o777 == 0o600
    assert not any(word in store_file.read_bytes() for word in (b"zebra", b"values"))


def test_days_reaches_back(store_file):
    days = [str(date.today() - timedelta(age)) for age in (0, 29, 30)]
    Store(store_file).add({Cell("", day, "go", "shown"): 1 for day in days})
    with counting() as server:
        asked = [{}, {"days": 1}, {"days": 31}]
        assert [len(counts(server, params=params)) for params in asked] == [2, 1, 3]
        for days in 0, 36_501, "week":
            assert server.http.get("/v1/stats", params={"days": days}).status_code == 400


def test_counts_are_saved_while_it_runs_and_no_keystroke_waits_for_that(monkeypatch):
    is_saving, may_save, add = threading.Event(), threading.Event(), Store.add

    def add_slowly(*arguments):
        is_saving.set()
        assert may_save.wait(30)
        add(*arguments)

    monkeypatch.setattr(keeper, "SAVE_AFTER_SECONDS", 0)
    monkeypatch.setattr(Store, "add", add_slowly)
    with counting() as server:
        suggest(server)
        assert is_saving.wait(30)
        suggest(server, "other = ")
        may_save.set()
        assert counts(server) == [(2, 0, 0, 0)]


def block_the_folder(file):
    """Stands for a read-only file system, and unlike a mode it stops root too."""
    file.parent.rmdir()
    file.parent.write_text("")
    return file.parent


def damage(file):
    file.write_text("not a database")
    return file


def make_newer(file):
    with closing(sqlite3.connect(file)) as database:
        database.execute(f"PRAGMA user_version = {VERSION + 1}")
    return file


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(block_the_folder, "Cannot use"), (damage, "not a database"), (make_newer, "needs a newer")],
)
def test_a_store_that_cannot_be_used_is_left_alone_and_said_once(store_file, caplog, spoil, cause):
    store_file.parent.mkdir(parents=True)
    obstacle = spoil(store_file)
    before = obstacle.read_bytes()
    with counting() as server:
        report(server, suggest(server))
        assert counts(server) == [(1, 1, 0, 11)]
        assert "memory" in server.http.get("/v1/stats").json()["warning"]
        assert (obstacle.read_bytes(), caplog.text.count(cause)) == (before, 1)
        obstacle.unlink()
    assert sum(Store(store_file).read("", "").values()) == 13
