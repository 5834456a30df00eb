"""`copilot-proxy stats`, against a real HTTP stack."""

import json
import socket
from datetime import date, timedelta

import pytest
from typer.testing import CliRunner

from copilot_proxy.access.keys import add_key, digest
from copilot_proxy.cli import app
from copilot_proxy.errors import SetupError
from copilot_proxy.usage.store import MEASURES, Cell, Store
from tests.quick import too_slow_for_quick
from tests.scripted import ScriptedEngine, serving

TODAY, YESTERDAY = (str(date.today() - timedelta(age)) for age in (0, 1))
COUNTS = {
    (YESTERDAY, "go"): (10, 1, 0, 12, 0, 0),
    (TODAY, "go"): (10, 4, 0, 30, 0, 0),
    (TODAY, "python"): (80, 20, 5, 1200, 7, 3),
}


def stats(url, *flags):
    run = CliRunner().invoke(app, ["stats", "--url", url, *flags], catch_exceptions=False)
    return run.stdout


@pytest.fixture
def team(tmp_path, store_file):
    too_slow_for_quick("a server for each case")
    alice, bob = (add_key(tmp_path / "keys.json", name) for name in ("alice", "bob"))
    for row, counts in COUNTS.items():
        cells = (Cell(digest(alice), *row, measure) for measure in MEASURES)
        Store(store_file).add(dict(zip(cells, counts, strict=True)))
    with serving(ScriptedEngine(), keys_file=tmp_path / "keys.json") as server:
        yield server.url, alice, bob


def test_the_table_sums_by_day_and_by_language(team):
    url, alice, _ = team
    _, *rows, note = filter(None, map(str.split, stats(url, "--api-key", alice).splitlines()))
    assert rows == [
        [YESTERDAY, "10", "1", "10%", "0", "12"],
        [TODAY, "90", "24", "27%", "5", "1,230", "3", "of", "7"],
        ["python", "80", "20", "25%", "5", "1,200", "3", "of", "7"],
        ["go", "20", "5", "25%", "0", "42"],
        ["Total", "100", "25", "25%", "5", "1,242", "3", "of", "7"],
    ]
    assert note[0] == "Inferred:"
    as_json = json.loads(stats(f"{url}/key/{alice}", "--days", "1", "--json"))
    assert [(row["day"], row["shown"]) for row in as_json["days"]] == [(TODAY, 10), (TODAY, 80)]


def test_having_no_counts_no_key_or_too_many_days_is_explained(team):
    url, _, bob = team
    assert stats(url, "--api-key", bob).startswith("No suggestion was shown in the last 30 days.")
    with pytest.raises(SetupError, match="pass --api-key"):
        stats(url)
    with pytest.raises(SetupError, match="less than or equal to 36500"):
        stats(url, "--api-key", bob, "--days", "36501")


def test_with_no_server_it_says_so():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SetupError, match="No answer from"):
            stats(f"127.0.0.1:{closed.getsockname()[1]}")
