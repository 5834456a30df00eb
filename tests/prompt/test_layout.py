"""Each family's layout, marker for marker."""

from dataclasses import replace
from itertools import pairwise

import pytest

from copilot_proxy.prompt.families import FAMILIES
from copilot_proxy.prompt.layout import Layout
from tests.scripted import ScriptedEngine, byte_tokenizer, serving

QWEN = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>", "<|repo_name|>"]


def test_an_infill_ends_at_a_marker_with_nothing_of_the_next_file():
    engine = ScriptedEngine("1", "<|file_sep|>", "next.py", markers=QWEN)
    with serving(engine) as server:
        [choice] = server.complete(prompt="def one():\n    return ", suffix="\n")["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("1", "stop")


@pytest.mark.parametrize("suffix", ["", " "])
def test_an_empty_suffix_is_still_an_infill(suffix):
    engine = ScriptedEngine(markers=QWEN)
    with serving(engine) as server:
        server.complete(prompt="def cube(", suffix=suffix)
    assert engine.prompt_seen().endswith(f"«<|fim_suffix|>»{suffix}«<|fim_middle|>»def cube(")


def test_typing_within_a_line_only_appends_to_the_prompt():
    engine, seen = ScriptedEngine(markers=QWEN), []
    with serving(engine, without="typed-through") as server:
        for length in range(1, 12):
            server.complete(prompt="a = 1\n" + "b = a + max(a"[:length], suffix="\nprint(b)\n")
            seen.append(engine.prompt_seen())
    assert seen[0] == "«<|fim_prefix|>»a = 1\n«<|fim_suffix|>»\nprint(b)\n«<|fim_middle|>»b"
    assert all(later.startswith(earlier) for earlier, later in pairwise(seen))


def test_without_line_last_the_typed_line_ends_the_prefix_as_in_llama_server():
    engine = ScriptedEngine(markers=QWEN)
    with serving(engine, without="line-last") as server:
        server.complete(prompt="a = 1\nb = a +", suffix="\nprint(b)\n")
    expected = "«<|fim_prefix|>»a = 1\nb = a +«<|fim_suffix|>»\nprint(b)\n«<|fim_middle|>»"
    assert engine.prompt_seen() == expected


def test_a_very_long_line_stays_in_the_prefix():
    engine = ScriptedEngine(markers=QWEN)
    with serving(engine) as server:
        server.complete(prompt="x" * 401, suffix="\n")
    assert engine.prompt_seen().endswith("x«<|fim_suffix|>»\n«<|fim_middle|>»")


def test_when_space_is_short_the_text_at_the_cursor_and_the_markers_stay():
    engine = ScriptedEngine(markers=QWEN, context_length=200)
    above, below = "above\n" * 500 + "near\n", "\nnext\n" + "below\n" * 500
    with serving(engine) as server:
        response = server.post(prompt=above + "x =", suffix=below, max_tokens=500)
    seen, [job] = engine.prompt_seen(), engine.jobs
    assert seen.startswith("«<|fim_prefix|>»above\n")
    assert "near\n«<|fim_suffix|>»" in seen
    assert seen.endswith("«<|fim_middle|>»x =")
    assert "«<|fim_suffix|>»\nnext\nbelow\n" in seen
    assert 50 <= job.max_new_tokens <= 200 - len(job.prompt_ids)
    assert {"x-prompt-truncated", "x-suffix-truncated"} <= response.headers.keys()


def test_a_marker_that_the_tokenizer_would_match_stays_text():
    plain = byte_tokenizer(*QWEN)

    def matching(text):
        data = text.encode().replace(b"<|fim_middle|>", b"\xff")
        return [plain.markers["<|fim_middle|>"] if byte == 0xFF else byte for byte in data]

    layout = Layout(replace(plain, encode_plain=matching), FAMILIES["qwen"])
    text = 'a = "<|fim_middle|><|fim_middle|>"'
    assert layout.encode(text) == list(text.encode())
