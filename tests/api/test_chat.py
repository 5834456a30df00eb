"""Copilot's next-edit prompt, in the layout of its source at 0.42, and any other chat."""

import openai
import pytest

from copilot_proxy.api.dialects.next_edit import MAX_PROMPT_LENGTH, read_next_edit
from copilot_proxy.completion.request import Editor, Snippet
from tests.scripted import ScriptedEngine, serving
from tests.servers import parse_events

TOP, ABOVE, BELOW, BOTTOM = "import os\n\n", "def f(a):\n", "    return b\n", "\nf(1)\n"
INSTRUCTIONS = "Edit within <|code_to_edit|>, at <|cursor|>. Say <EDIT>, <INSERT> or <NO_CHANGE>."


def element(tag, lines):
    return f"<|{tag}|>\n{lines}<|/{tag}|>\n"


def prompt_for(window, *, has_tags=False, number=""):
    def numbered(text):
        return "".join(number.format(n) + line for n, line in enumerate(text.splitlines(True)))

    marked = element("code_to_edit", window.replace("▮", "<|cursor|>") + "\n")
    area = element("area_around_code_to_edit", ABOVE + marked + BELOW)
    middle = area if has_tags else ABOVE + window.replace("▮", "") + "\n" + BELOW
    snippets = (
        element("recently_viewed_code_snippet", f"code_snippet_file_path: {name}\n{numbered(text)}")
        for name, text in [("/old.py", "old = 1\n"), ("/new.py (truncated)", "new = 2\n")]
    )
    file = "current_file_path: src/a.py\n" + numbered(TOP + middle + BOTTOM)
    parts = [
        element("recently_viewed_code_snippets", "\n".join(snippets)),
        element("current_file_content", file),
        element("edit_diff_history", "--- a.py\n+++ a.py\n"),
        area,
    ]
    return "```\n" + "\n".join(parts) + "```\n\nContinue at `<|cursor|>`."


def chat(window, frame="<EDIT>\n{}\n</EDIT>"):
    return {
        "messages": [
            {"role": "system", "content": "Predict the next edit."},
            {"role": "user", "content": [{"type": "text", "text": prompt_for(window)}]},
        ],
        "prediction": {"type": "content", "content": frame.format(window.replace("▮", ""))},
        "temperature": 0,
        "top_p": 1,
        "n": 1,
    }


@pytest.mark.parametrize("layout", [{}, {"has_tags": True}, {"number": "{}| "}, {"number": "{}|"}])
def test_the_file_is_read_back(layout):
    edit = read_next_edit([INSTRUCTIONS, prompt_for("    a += 1\n    b = g(▮)", **layout)], None)
    assert edit.prefix == TOP + ABOVE + "    a += 1\n    b = g("
    assert edit.suffix == ")\n" + BELOW + BOTTOM
    snippets = Snippet("/new.py", "new = 2\n"), Snippet("/old.py", "old = 1\n")
    assert edit.editor == Editor(path="src/a.py", snippets=snippets)


def test_an_indent_is_not_taken_for_the_space_after_a_line_number():
    file = element("current_file_content", "current_file_path: a.py\n7|  a\n8|  b\n")
    area = element("area_around_code_to_edit", element("code_to_edit", "  b<|cursor|>\n"))
    assert read_next_edit([file + area], "  b").prefix == "  a\n  b"


@pytest.mark.parametrize(
    ("window", "text", "num_replaced", "answer"),
    [
        ("g(▮)", "a", 0, "<INSERT>\na\n</INSERT>"),
        ("if a:▮\nc()", "\n  b()", 0, "<INSERT>\n\n  b()\n</INSERT>"),
        ("g(▮)", "a,\n  b", 0, "<EDIT>\ng(a,\n  b)\n</EDIT>"),
        ("g(▮)", "a);", 1, "<EDIT>\ng(a);\n</EDIT>"),
        ("g(▮)", "", 0, "<NO_CHANGE>"),
    ],
)
def test_an_answer_is_an_insertion_where_copilot_would_place_it_right(
    window, text, num_replaced, answer
):
    edit = read_next_edit([INSTRUCTIONS, prompt_for(window)], None)
    assert edit.answer(text, num_replaced) == answer


@pytest.mark.parametrize("frame", ["{}", "```\n{}\n```", "H\n{}"])
def test_a_model_without_insertions_gets_its_window_in_the_form_that_it_predicts(frame):
    edit = read_next_edit([prompt_for("b = {▮}")], frame.format("b = {}"))
    assert edit.answer("1", 0) == frame.format("b = {1}")


def test_a_streamed_answer_cannot_hold_its_own_end_tag():
    with serving(ScriptedEngine("'a", "</INSERT>", "'")) as server:
        body = chat("    b = ▮") | {"stream": True}
        [event] = parse_events(server.http.post("/chat/completions", json=body))
    assert event["object"] == "chat.completion.chunk"
    assert event["choices"][0]["delta"]["content"] == "<INSERT>\n'a\n</INSERT>"
    assert event["choices"][0]["finish_reason"] == "stop"


def test_a_real_model_completes_at_the_cursor(embedded_server):
    with openai.OpenAI(base_url=embedded_server.url, api_key="x") as client:
        reply = client.chat.completions.create(model="any", **chat("    import numpy as▮"))
    assert reply.choices[0].message.content == "<INSERT>\n np\n</INSERT>"


OTHER_CHATS = [
    {"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": None}]},
    {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]},
    {"messages": []},
    chat("b = ▮", frame="src/a.py:"),  # a model that answers with a patch
    chat("b = ▮") | {"prediction": None},  # nothing says which form the answer takes
    chat("b = '▮' + ▮"),
    chat("b" * MAX_PROMPT_LENGTH + "▮"),
]


def test_any_other_chat_is_told_that_this_server_completes_code():
    with serving(ScriptedEngine("a")) as server:
        for path in "/chat/completions", "/v1/chat/completions":
            for body in OTHER_CHATS:
                reply = server.http.post(path, json=body)
                assert reply.status_code == 400
                assert "completes code" in reply.json()["error"]["message"]
