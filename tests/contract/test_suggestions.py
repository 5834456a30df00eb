"""What editors get, from a real model on every engine."""

import pytest


@pytest.mark.parametrize(
    ("prompt", "start"),
    [("import numpy as np\nimport matplotlib.pyp", "lot as plt"), ("import numpy as ", "np")],
)
def test_a_cursor_inside_a_token_is_healed(server, prompt, start):
    assert server.text(prompt=prompt, max_tokens=4).startswith(start)


def test_a_short_token_does_not_win_by_the_other_words_that_it_begins(full_server):
    assert full_server.text(prompt="import nump", max_tokens=1) == "y"


def test_a_crlf_file_gets_the_same_suggestion(server):
    ask = {"prompt": "import math\n\ndef area(w, h", "suffix": "\n\nprint(area(2, 3))\n"}
    text = server.text(**ask)
    assert text.startswith("):\n    ")
    in_crlf = {field: value.replace("\n", "\r\n") for field, value in ask.items()}
    assert server.streamed_text(**in_crlf) == text.replace("\n", "\r\n")


def test_brackets_that_the_editor_closed_are_not_doubled(server):
    line = "print(len(items" + server.text(prompt="print(len(items", suffix="))\n") + "))"
    assert line.count("(") == line.count(")")


def test_a_function_ends_with_nothing_of_the_next(server):
    [choice] = server.complete(prompt="def one():\n    return ", suffix="\n", max_tokens=200)[
        "choices"
    ]
    assert (choice["text"], choice["finish_reason"]) == ("1", "stop")


def test_repetition_is_cut_for_an_editor(server):
    [choice] = server.complete(prompt="log(1)\n" * 4, suffix="", max_tokens=400)["choices"]
    assert (choice["text"].strip(), choice["finish_reason"]) == ("log(1)", "stop")


def test_an_indent_is_not_doubled(full_server):
    assert full_server.text(prompt="def add(a, b):\n    ", suffix="\n")[0].isalpha()


def test_healing_does_fauxpilots_example_no_harm(server):
    healed, as_typed = (server.text(prompt="def hello", raw=raw) for raw in (False, True))
    assert healed[:6] == as_typed[:6] == "_world"


def test_an_editor_gets_the_part_that_the_model_is_sure_of(full_server):
    ask = {"prompt": "total = 0\nfor i in ran", "suffix": "\n", "stop": "\n"}
    whole = full_server.text(**ask)
    assert full_server.text(**ask, extra={"language": "python"}) == "ge(" != whole
    assert full_server.text(**ask, extra={"language": "python"}, min_confidence=0) == whole


def test_a_backend_without_probabilities_says_so_and_cuts_nothing(fastertransformer_server):
    server, ask = fastertransformer_server, {"prompt": "for i in range(", "suffix": "\n"}
    assert server.text(**ask, extra={}, max_tokens=4) == server.text(**ask, max_tokens=4) != ""
    assert server.log.count("no probabilities") == 1
