"""POST /v1/next-edit."""

import pytest

from copilot_proxy.access.keys import add_key
from copilot_proxy.api.edits import MAX_FILES, MAX_REFUSED, MAX_SNAPSHOTS, MAX_TEXT_LENGTH
from tests.scripted import ScriptedEngine, serving
from tests.servers import bearer, eventually

BEFORE = "def total_price(items):\n    return sum(items)\n"
AFTER = "def total_price(rows):\n    return sum(items)\n"
TILL = "def charge(order):\n    return total_price(order.items)\n"


def body(before=BEFORE, after=AFTER, path="cart.py", **fields):
    history = [{"path": path, "text": before}]
    return {"path": path, "text": after, "line": 0, "history": history, **fields}


def edit(server, fields, **options):
    response = server.http.post("/v1/next-edit", json=fields, **options)
    assert response.status_code == 200, response.text
    return response.json()["edit"]


@pytest.fixture(scope="module")
def server():
    with serving(ScriptedEngine(), disable_language=["ruby"]) as server:
        yield server


def test_the_offer_is_whole_lines(server):
    offer = edit(server, body())
    assert 0.5 < offer.pop("confidence") <= 1
    assert offer.pop("id")
    assert offer == {
        "path": "cart.py",
        "line": 1,
        "old": "    return sum(items)\n",
        "new": "    return sum(rows)\n",
        "source": "rename",
    }


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_bom_and_other_line_ends_give_the_same_offer(server, line_end):
    before, after = ("\ufeff" + text.replace("\n", line_end) for text in (BEFORE, AFTER))
    assert edit(server, body(before, after)) == edit(server, body())


def test_a_last_line_keeps_its_lack_of_a_line_feed(server):
    assert edit(server, body(BEFORE.rstrip(), AFTER.rstrip()))["new"] == "    return sum(rows)"


def test_a_refused_offer_does_not_return_though_its_line_moves(server):
    refused = [edit(server, body())["id"]]
    moved = {"before": f"import a\n{BEFORE}", "after": f"import a\n{AFTER}", "min_confidence": 0}
    assert edit(server, body(**moved))
    assert edit(server, body(**moved, refused=refused)) is None


@pytest.mark.parametrize(
    "fields", [{"history": []}, {"text": BEFORE}, {"min_confidence": 1}, {"language": "ruby"}]
)
def test_nothing_is_offered(server, fields):
    assert edit(server, body() | fields) is None


@pytest.mark.parametrize(
    "fields",
    [
        {"path": ""},
        {"line": -1},
        {"line": 3},
        {"text": "x" * (MAX_TEXT_LENGTH + 1)},
        {"history": [{"path": "unknown.py", "text": ""}]},
        {"history": [{"path": "cart.py", "text": ""}] * (MAX_SNAPSHOTS + 1)},
        {"files": [{"path": "a.py", "text": ""}] * (MAX_FILES + 1)},
        {"refused": ["a"] * (MAX_REFUSED + 1)},
        {"min_confidence": 2},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_bad_input_is_refused_by_name(server, fields):
    response = server.http.post("/v1/next-edit", json=body() | fields)
    assert (response.status_code, [response.json()["error"]["param"]]) == (400, list(fields))


def renamed_function(path):
    return body(BEFORE, BEFORE.replace("total_price", "total_cost"), str(path), other_files=True)


def test_another_open_file_is_edited_only_if_the_client_asks(server):
    fields = renamed_function("cart.py") | {"files": [{"path": "till.py", "text": TILL}]}
    assert edit(server, fields)["path"] == "till.py"
    assert edit(server, fields | {"other_files": False}) is None


def test_only_the_readable_files_of_the_callers_own_workspaces_are_drawn_on(tmp_path):
    shop, keys = tmp_path / "shop", tmp_path / "keys.json"
    shop.mkdir()
    files = {"cart.py": BEFORE, "till.py": TILL, "private.py": TILL}
    for name, text in (files | {".copilot-proxy-ignore": "private.py\n"}).items():
        (shop / name).write_text(text)
    given = bearer(add_key(keys, "ann", workspaces=[shop]))
    other = bearer(add_key(keys, "bob"))
    fields = renamed_function(shop / "cart.py") | {"min_confidence": 0}
    with serving(ScriptedEngine(), keys_file=keys) as server:
        offer = eventually(lambda: edit(server, fields, headers=given))
        assert offer["path"] == str(shop / "till.py")
        assert edit(server, fields | {"refused": [offer["id"]]}, headers=given) is None
        assert edit(server, fields, headers=other) is None


def trained(*script):
    return ScriptedEngine(*script, name="sweep-next-edit-1.5b", logprobs=False)


def test_a_model_that_is_trained_for_edits_is_asked_in_the_background():
    engine = trained("width = 2\nheight = 4\n")
    with serving(engine) as server:
        offer = edit(server, body("width = 1\nheight = 2\n", "width = 2\nheight = 2\n", "/u/a.py"))
    assert (offer["line"], offer["new"], offer["source"]) == (1, "height = 4\n", "model")
    assert engine.prompt_seen().endswith(
        "<|file_sep|>original/a.py\nwidth = 1\nheight = 2\n"
        "<|file_sep|>current/a.py\nwidth = 2\nheight = 2\n<|file_sep|>updated/a.py\n"
    )
    assert engine.jobs[-1].is_background


@pytest.mark.parametrize(
    ("before", "after"),
    [("a = 1\nb\n", "a = 2\nb\n"), ("a = 1\nb\n", "b\n"), ("b\n", "new()\nb\n")],
    ids=["change", "deletion", "insertion"],
)
def test_a_model_that_undoes_the_users_edit_is_not_heard(before, after):
    engine = trained(before)
    with serving(engine) as server:
        assert edit(server, body(before, after)) is None
    assert engine.jobs
