"""What an editor has typed and deleted is counted, with or without a workspace."""

import pytest

from tests.project.folders import indexed, write
from tests.scripted import ScriptedEngine, serving

TOP, BOTTOM = "import shop\nrate = shop.rate()\n", "print(total)\n"
SAVED = f"{TOP}total = add(price, tax)\n{BOTTOM}"


@pytest.fixture(scope="module")
def engine():
    return ScriptedEngine("x", mixes_counts=True)


@pytest.fixture(scope="module")
def server(engine):
    with serving(engine) as server:
        yield server


@pytest.fixture
def ask(server, engine, request):
    """Returns the typed text, the deleted text and that of other files, as they are counted."""

    def ask(buffer, path="a.py", editor=request.node.name, server=server, **extra):
        prompt, suffix = buffer.split("▮")
        extra["context"] = [f"Path: {path}"]
        body = {"prompt": prompt, "suffix": suffix, "extra": extra, "temperature": 1}
        headers = {"X-Editor-Id": editor} if editor else {}
        server.http.post("/v1/completions", json=body, headers=headers).raise_for_status()
        counts = engine.jobs[-1].counts
        corpora = *counts.nearby[1:], counts.others[0]
        return tuple(engine.model.tokenizer.decode(corpus.ids).decode() for corpus in corpora)

    return ask


def test_edits_are_followed_from_line_to_line_and_into_another_file(ask):
    assert ask(f"{SAVED}▮") == ("", "", "")
    assert ask(f"{TOP}total = add(▮)\n{BOTTOM}")[:2] == ("", "price, tax\n")
    ask(f"{TOP}total = add(cost▮)\n{BOTTOM}")
    edited = SAVED.replace("price, tax", "cost")
    assert ask("x = ▮", "b.py") == ("total = add(cost)\n", "total = add(price, tax)\n", edited)


def test_the_first_deletion_is_known_from_the_saved_file(ask, engine, tmp_path):
    with indexed(engine, write(tmp_path, {"a.py": SAVED})) as server:
        buffer, path = f"{TOP}total = add(▮)\n{BOTTOM}", str(tmp_path / "a.py")
        assert ask(buffer, server=server, absolute_path=path)[1] == "price, tax\n"


def test_a_window_that_slides_is_no_edit(ask):
    lines = [f"line_{number} = {number}\n" for number in range(12)]
    ask("".join(lines[:10]) + "▮\n" + "".join(lines[10:]))
    assert ask("".join(lines[2:11]) + "▮\n" + lines[11])[:2] == ("", "")


@pytest.mark.parametrize(
    ("path", "editor", "line"),
    [
        (".env", "one", "PLAIN = hunter2"),
        ("a.py", "two", 'PASSWORD = "hunter2-example"'),
        ("a.py", "", "plain = hunter2"),  # several people may be behind one address
    ],
)
def test_no_secret_and_nobody_elses_text_reaches_another_file(ask, path, editor, line):
    ask(f"{SAVED}▮", path, editor)
    ask(f"{SAVED}{line}\n▮", path, editor)
    assert "hunter2" not in "".join(ask("x = ▮", "b.py", editor))
