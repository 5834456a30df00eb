import pytest

from tests.clients.lsp_client import language_server, span, typed
from tests.scripted import ScriptedEngine, serving

pytestmark = pytest.mark.usefixtures("not_quick")

NOTEBOOK = "file:///project/study.ipynb"
MARKERS = "<fim_prefix>", "<fim_suffix>", "<fim_middle>"


def cell(name):
    return f"vscode-notebook-cell:/project/study.ipynb#{name}%3D"


def test_cells_are_one_file_in_the_notebooks_order():
    engine = ScriptedEngine("1", markers=MARKERS)
    syncs = {"capabilities": {"notebookDocument": {"synchronization": {}}}}
    with serving(engine) as server, language_server(server.url, initialize=syncs) as editor:

        def change(**cells):
            notebook = {"uri": NOTEBOOK, "version": 1}
            editor.notify(
                "notebookDocument/didChange", notebookDocument=notebook, change={"cells": cells}
            )

        assert editor.capabilities["notebookDocumentSync"]
        cells = [{"kind": 1 if name == "m" else 2, "document": cell(name)} for name in "zmba"]
        editor.notify(
            "notebookDocument/didOpen",
            notebookDocument={"uri": NOTEBOOK, "notebookType": "j", "version": 0, "cells": cells},
            cellTextDocuments=[
                editor.document(cell("a"), "plot(y)"),
                editor.document(cell("b"), "#\f\ny = 0"),
                editor.document(cell("m"), "Double it.\n\nTwice.", "markdown"),
                editor.document(cell("z"), "x = 1\r\n"),
            ],
        )
        edit = {"range": span(1, 4, 5), "text": "2 * "}
        change(textContent=[{"document": {"uri": cell("b"), "version": 1}, "changes": [edit]}])
        assert editor.items(cell("b"), 1, 8)[0]["range"] == span(1, 8, 8)
        before, after = typed(engine).split("«<fim_suffix>»")
        assert before.endswith("x = 1\n\n# Double it.\n#\n# Twice.\n\n#\f\n")
        assert after == "\n\nplot(y)«<fim_middle>»y = 2 * "

        change(structure={"array": {"start": 0, "deleteCount": 4, "cells": cells[::-1]}})
        editor.items(cell("b"), 1, 8)
        before, after = typed(engine).split("«<fim_suffix>»")
        assert ("plot(y)" in before, "x = 1" in after) == (True, True)


def test_without_notebook_sync_no_cell_overwrites_another(engine, editor):
    editor.open(cell("a"), "apple_count = count_apples()")
    editor.open(cell("b"), "berry_count = count_berries()")
    editor.open(cell("c"), "total = apple_count + berry_count + ")
    editor.items(cell("c"), 0, 36)
    assert "count_apples()" in typed(engine)
    assert "count_berries()" in typed(engine)
    assert typed(engine).endswith("\ntotal = apple_count + berry_count + ")
