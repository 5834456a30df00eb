"""An editor's folder joins the list of workspaces only if the user says so."""

import pytest

from copilot_proxy.access.keys import add_key
from copilot_proxy.config.workspaces import add_workspace, read_workspaces, remove_workspace
from tests.clients.lsp_client import language_server
from tests.scripted import serving

pytestmark = pytest.mark.usefixtures("not_quick")

QUESTION = "window/showMessageRequest"


@pytest.fixture
def project(new_user, tmp_path):
    folder = tmp_path / "my shop"
    (folder / "src").mkdir(parents=True)
    return folder


def questions(server, folder, *flags, answer=None, **how):
    with language_server(server.url, *flags, root=folder.as_uri(), **how) as editor:
        for name in "a.py", "b.py":
            editor.open(name, "x = ")
            assert editor.items(name, 0, 4)  # the question holds nothing up
        for question in editor.sent(QUESTION):
            editor.send({"id": question["id"], "result": answer and {"title": answer}})
        editor.items("a.py", 0, 4)
        return [question["params"]["message"] for question in editor.sent(QUESTION)]


def test_a_yes_lists_the_folder_and_removing_it_brings_no_new_question(server, project):
    [question] = questions(server, project, answer="Index it")
    assert str(project) in question
    assert read_workspaces() == [project]
    remove_workspace(project)
    assert questions(server, project) == []


def test_a_dismissal_is_no_answer_and_a_command_overrules_a_no(server, project):
    assert len(questions(server, project, answer=None)) == 1
    assert len(questions(server, project, answer="No")) == 1
    assert questions(server, project, answer="Index it") == []
    with language_server(server.url, root=project.as_uri()) as editor:
        editor.run("index", "untitled:1")
        assert (editor.messages, read_workspaces()) == (["Not indexed: Open a folder first."], [])
        editor.run("index", editor.uri("src/a.py"))
    assert read_workspaces() == [project]


def test_nothing_is_asked_where_a_yes_would_be_unsafe_or_useless(server, project):
    untrusted = {"initializationOptions": {"isTrusted": False}}
    assert questions(server, project, initialize=untrusted) == []
    assert questions(server, project, HOME=project) == []
    assert questions(server, project, "--api-key", "any") == []
    add_workspace(project)
    assert questions(server, project / "src") == []


def test_an_editor_that_cannot_ask_is_told_the_command(server, project):
    with language_server(server.url, root=project.as_uri()) as helix:
        helix.open("a.py", "")
        error = {"code": -32601, "message": "Method not found"}
        helix.send({"id": helix.wait_for(QUESTION)["id"], "error": error})
        assert "workspace add ." in helix.wait_for("window/showMessage")["params"]["message"]
    assert read_workspaces() == []


def test_nothing_is_asked_for_a_server_that_wants_a_key(engine, project, tmp_path):
    add_key(tmp_path / "keys.json", "alice")
    with (
        serving(engine, keys_file=tmp_path / "keys.json") as server,
        language_server(server.url, root=project.as_uri()) as editor,
    ):
        editor.open("a.py", "x = ")
        assert editor.items("a.py", 0, 4) == editor.items("a.py", 0, 4) == []
        editor.run("index", project.as_uri())
    assert editor.sent(QUESTION) == read_workspaces() == []
    assert "whoever runs it chooses" in editor.messages[-1]
