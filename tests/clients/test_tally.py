"""What the language server counts as taken and kept."""

import pytest

from copilot_proxy.clients.lsp.on_screen import OnScreen
from copilot_proxy.clients.lsp.positions import Sides
from copilot_proxy.clients.lsp.protocol import Change
from copilot_proxy.clients.lsp.proxy import Suggestion
from copilot_proxy.clients.lsp.tally import Tally
from tests.clients.lsp_client import span
from tests.servers import eventually

GHOST = "sum(values)"


class Buffer:
    """It is sent whole at each change, as some editors do."""

    def __init__(self, text="x = ", ghost=GHOST, **how):
        self.text, self.events = text, []
        self.tally = Tally(self.events.append)
        self.tally.shown("a", [Suggestion(ghost, 0, "id", 0)], **how)

    def becomes(self, *texts):
        for text in texts:
            self.tally.changed(Change.narrowed("a", 0, self.text, text))
            self.text = text

    def accept(self, text, identity=("id", 0)):
        self.becomes(text)
        self.tally.accepted(identity)

    @property
    def saved(self):
        return sum(
            {e.completion_id: e.characters for e in self.events if e.type != "view"}.values()
        )


@pytest.mark.parametrize(
    ("later", "saved"),
    [
        ([], 11),
        (["y\nx = sum(values)", "y\nx = sum(values) + 1", "x = sum(values) + 1"], 11),
        (["x = sum(value)"], 10),
        (["x = sum(Values)", "x = sum(alues)", "x = sum(values)"], 10),
        (["x = sum(my_values)", "x = sum(values)"], 11),
        (["x = "], 0),
        (["x = ", "x = s", "x = su"], 0),
        (["x = ", "x = sum(values)"], 11),
        (["# formatted\nx=sum(values)\n"], 11),
    ],
)
def test_only_the_characters_that_stay_are_saved(later, saved):
    buffer = Buffer()
    buffer.accept("x = " + GHOST)
    buffer.becomes(*later)
    assert buffer.saved == saved


def test_typed_text_never_counts_and_parts_add_up():
    buffer = Buffer()
    buffer.becomes("x = s", "x = su", "x = sum")
    assert buffer.saved == 0
    buffer.accept("x = sum(", identity=None)
    buffer.becomes("x = sum(v")
    buffer.accept("x = " + GHOST)
    buffer.tally.accepted(None)  # VS Code tells of the last word twice
    assert buffer.saved == 7


def test_a_key_may_overtake_the_report():
    buffer = Buffer()
    buffer.becomes("x = sum")
    buffer.accept("x = sum(")
    assert buffer.saved == 3


def test_a_text_that_is_undone_and_accepted_again_counts_once():
    buffer = Buffer()
    buffer.accept("x = " + GHOST)
    buffer.becomes("x = ")
    buffer.tally.shown("a", [Suggestion(GHOST, 0, "again", 0)])
    buffer.accept("x = " + GHOST, ("again", 0))
    assert buffer.saved == 11


def test_a_crlf_is_one_character():
    buffer = Buffer(ghost="[\n1]")
    buffer.accept("x = [\r\n1]")
    assert buffer.saved == 4


def test_a_menus_entry_counts_when_it_comes_in_one_change():
    typed, chosen = Buffer(is_in_menu=True), Buffer(is_in_menu=True)
    typed.becomes(*("x = " + GHOST[: end + 1] for end in range(len(GHOST))))
    chosen.becomes("x = s", "x = " + GHOST)
    assert (typed.saved, chosen.saved) == (0, 10)


@pytest.mark.parametrize(
    ("now", "rests"),
    [
        ("f(sum▮)", [("(a), b);", 1)]),
        ("f(sum(▮))", [("a), b);", 2)]),
        ("f(sum(a), b)▮", [(";", 0)]),
        ("f(sum(a), b);▮", []),
        ("f(max▮)", []),
        ("f(sum▮a)", []),
        ("f(sum▮])", []),
    ],
)
def test_the_rest_follows_typing_and_the_editors_own_closers(now, rests):
    screen = OnScreen("a", Sides("f(", ")"), [Suggestion("sum(a), b);", 1, "id", 0)])
    assert [rest[:2] for rest in screen.rests_at("a", Sides(*now.split("▮")))] == rests


def test_an_editor_takes_a_word_and_gets_the_rest_without_the_model(engine, server, editor):
    engine.script = ["alpha, beta);"]
    editor.open("a.c", "f()\n", "c")
    [item] = editor.items("a.c", 0, 2)
    editor.change("a.c", "alpha", range=span(0, 2, 2))
    editor.run("accepted", *item["command"]["arguments"])
    engine.failure = RuntimeError("It must not be asked.")
    assert editor.items("a.c", 0, 7) == [item | {"insertText": ", beta);", "range": span(0, 7, 8)}]
    eventually(lambda: server.http.get("/v1/stats").json()["days"][0]["characters_saved"] == 5)
