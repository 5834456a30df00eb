"""With no --url, the language server finds the user's server, or starts it."""

import socket

import pytest

from copilot_proxy.config.folders import config_folder
from copilot_proxy.editor_setups.setups import own_program
from tests.clients.lsp_client import language_server

pytestmark = pytest.mark.usefixtures("not_quick")

MESSAGE = "window/showMessage"


def test_it_starts_a_server_that_takes_nothing_from_the_open_project(own_server, tmp_path):
    project = tmp_path / "project"
    (project / "copilot_proxy").mkdir(parents=True)
    for module in "copilot_proxy/__init__.py", "uvicorn.py", "sitecustomize.py":
        (project / module).write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    how = {"root": project.as_uri(), "cwd": project, "command": [own_program()]}
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        url = f"http://127.0.0.1:{upstream.getsockname()[1]}"
        settings = {"COPILOT_PROXY_ENGINE": "openai", "COPILOT_PROXY_UPSTREAM": url}
        (project / ".env").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        # Tools such as direnv also put a project's settings in the editor's environment.
        with language_server(None, **how, **settings) as editor:
            editor.wait_for(MESSAGE, 2)
            assert editor.messages[0].startswith("Starting copilot-proxy on this machine.")
            assert editor.messages[1].startswith("Suggestions come from 127.0.0.1:")
            editor.open("a.py", "import pandas as pd\nimport n")
            assert editor.items("a.py", 1, 8)[0]["insertText"] == "umpy as np"
        upstream.setblocking(False)
        with pytest.raises(BlockingIOError):
            upstream.accept()
    assert not (tmp_path / "imported").exists()

    with language_server(None, **how) as editor:
        editor.open("a.py", "import pandas as pd\nimport n")
        assert editor.items("a.py", 1, 8)
        assert editor.messages == []
        assert own_server("stop").returncode == 0
        assert editor.items("a.py", 1, 8) == []
        assert "copilot-proxy start" in editor.messages[0]
        assert own_server("status").returncode != 0


def test_a_start_that_fails_gives_its_cause(new_user):
    (config_folder() / ".env").write_text("COPILOT_PROXY_PORT=0\nCOPILOT_PROXY_MODEL=/no/m.gguf\n")
    with language_server(None) as editor:
        editor.wait_for(MESSAGE, 2)
        editor.open("a.py", "x = ")
        assert editor.items("a.py", 0, 4) == []
    assert len(editor.messages) == 2
    assert "There is no model at /no/m.gguf" in editor.messages[1]
