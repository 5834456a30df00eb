"""A team's lead reads the figures of each key."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pytest
from typer.testing import CliRunner

from copilot_proxy.access.keys import add_key, digest, revoke_key, rotate_key
from copilot_proxy.cli import app
from copilot_proxy.errors import SetupError
from copilot_proxy.usage.store import Activity, Cell, Store, Wait
from copilot_proxy.usage.team import team_stats
from tests.quick import too_slow_for_quick
from tests.servers import bearer, eventually, running_server

TODAY = date.today()
# The file as version 0.1.0 wrote it.
VERSION_1 = """
    CREATE TABLE counts (
        owner TEXT, day TEXT, language TEXT, measure TEXT, count INTEGER,
        PRIMARY KEY (owner, day, language, measure)
    ) WITHOUT ROWID;
    PRAGMA user_version = 1;
"""


def run(*words, **variables):
    return CliRunner().invoke(app, list(map(str, words)), env=variables, catch_exceptions=False)


def suggest(server, key, **headers):
    body = {"prompt": "def add(a, b):\n    return", "suffix": "\n", "min_confidence": 0}
    reply = server.http.post("/v1/completions", json=body, headers=bearer(key) | headers)
    return reply.raise_for_status().json()


def test_a_team_from_its_first_suggestion_to_a_rotation(tmp_path, store_file, smollm2_gguf):
    too_slow_for_quick("a real server")
    file = tmp_path / "keys.json"
    ada, bob, _, eve = (add_key(file, name) for name in ("ada", "bob", "idle", "eve"))
    store_file.parent.mkdir(parents=True)
    with closing(sqlite3.connect(store_file)) as database, database:
        database.executescript(VERSION_1)
        row = digest(ada), str(TODAY - timedelta(1)), "go", "shown", 1000
        database.execute("INSERT INTO counts VALUES (?, ?, ?, ?, ?)", row)

    with running_server("--model", smollm2_gguf, "--keys-file", file) as server:
        reply = suggest(server, ada)
        saved, ada = len(reply["choices"][0]["text"]), rotate_key(file, "ada")
        event = {"type": "select", "completion_id": reply["id"]}
        server.http.post("/v1/events", json=event, headers=bearer(ada))
        suggest(server, bob, **{"X-Count-Use": "false"})
        suggest(server, eve)
        revoke_key(file, "eve")

        team = json.loads(run("stats", "--team", "--json", COPILOT_PROXY_API_KEY=bob).stdout)
        rows = {**team["keys"], "others": team["other_keys"], "total": team["total"]}
        measures = "shown", "accepted", "characters_saved", "answers"
        assert {name: [row[each] for each in measures] for name, row in rows.items()} == {
            "ada": [1001, 1, saved, 1],
            "bob": [0, 0, 0, 0],
            "idle": [0, 0, 0, 0],
            "others": [1, 0, 0, 1],
            "total": [1002, 1, saved, 2],
        }
        assert [name for name, row in rows.items() if not row["last_use"]] == ["idle"]
        assert rows["ada"]["median_wait_ms"] > 0

        table = run("stats", "--team", "--days", 1, "--url", server.url, COLUMNS="40").stdout
        lines = {line.split()[0]: line.split()[1:] for line in table.splitlines()}
        assert lines["ada"][:6] == [
            "1",
            "1",
            "100%",
            "0",
            str(saved),
            f"{rows['ada']['median_wait_ms']:,}",
        ]
        assert lines["Total"][:3] == ["2", "1", "50%"]

        assert server.http.get("/v1/stats/team", headers=bearer(ada)).status_code == 403
        assert server.http.get("/v1/stats/team").status_code == 401
        with pytest.raises(SetupError, match="Only the server's owner"):
            run("stats", "--team", "--url", f"{server.url}/key/{ada}")
        assert run("stats", "--team", "--api-key", ada).exit_code == 2

        eventually(lambda: run("keys", "list").stdout.count("last used") == 2)
        server.http.headers.update(bearer(bob))
        assert [server.metric("usage", measure=each) for each in measures[:3]] == [2, 1, saved]
    listed = run("keys", "list", "--keys-file", file).stdout.splitlines()
    assert [line.split()[0] for line in listed if "no use recorded" in line] == ["idle"]


def test_the_totals_waits_are_those_of_all_answers_in_the_period():
    today, earlier = str(TODAY), str(TODAY - timedelta(1))
    waits = {Wait("a", today, 100): 18, Wait("b", today, 900): 1, Wait("b", today, 5000): 1}
    activity = Activity(Counter(waits | {Wait("a", earlier, 9000): 50}))
    stats = team_stats({Cell("a", earlier, "go", "shown"): 1}, activity, {"b": "bob"}, TODAY)
    assert (stats.total.median_wait_ms, stats.total.p95_wait_ms, stats.total.shown) == (100, 900, 0)
    assert (stats.keys["bob"].median_wait_ms, stats.keys["bob"].p95_wait_ms) == (900, 5000)
    assert stats.owner.median_wait_ms is None


def test_two_servers_add_their_waits_and_keep_the_later_use(store_file):
    later, wait = datetime(2030, 1, 2, tzinfo=UTC), Wait("a", str(TODAY), 100)
    for moment in later, later - timedelta(1):
        Store(store_file).add({}, Activity(Counter([wait]), {"a": moment}))
    assert Store(store_file).read_activity(str(TODAY)) == Activity(Counter({wait: 2}), {"a": later})
