from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.engines.tokenizers.base import MAX_RUN, Tokenizer
from tests.scripted import byte_tokenizer


def sentencepiece_like(calls):
    def encode(text):
        calls.append(text)
        return list(b" " + text.encode())

    pieces = [bytes([byte]) for byte in range(256)]
    return Tokenizer(
        encode_plain=encode, pieces=pieces, markers={}, start_ids=(), end_ids=frozenset()
    )


def test_only_the_start_of_a_document_gets_the_added_space():
    tokenizer = sentencepiece_like([])
    assert tokenizer.decode(tokenizer.encode("x")) == b" x"
    assert tokenizer.decode(tokenizer.encode("x", continues=True)) == b"x"


def test_a_long_run_never_reaches_the_library_whole():
    calls, text = [], "a" * 5000 + " " * 5000 + "b"
    tokenizer = sentencepiece_like(calls)
    assert tokenizer.decode(tokenizer.encode(text)) == b" " + text.encode()
    assert max(map(len, calls)) <= 2 * MAX_RUN + 1


@given(text=st.text("ap y\n(é", min_size=1, max_size=5))
def test_agreeing_tokens_equal_a_search_of_them_all(smollm2_tokenizer, text):
    typed, pieces = text.encode(), enumerate(smollm2_tokenizer.pieces)
    expected = [i for i, p in pieces if p and (p.startswith(typed) or typed.startswith(p))]
    assert sorted(smollm2_tokenizer.ids_agreeing_with(typed)) == expected


@given(
    text=st.lists(st.sampled_from(["a b", "def", " ", "  ", "\n", "'s", "1", "é", "):"])).map(
        "".join
    )
)
def test_remembering_parts_changes_no_id(smollm2_tokenizer, text):
    assert smollm2_tokenizer.encode(text) == smollm2_tokenizer.encode_plain(text)
    long_text = "import os\n" * 110 + text
    assert smollm2_tokenizer.encode(long_text) == smollm2_tokenizer.encode_plain(long_text)


def test_a_keystroke_tokenizes_only_its_own_line():
    calls, text = [], "".join(f"import module_{number}\n" for number in range(50))
    tokenizer = sentencepiece_like(calls)
    tokenizer.encode(text + "from os")
    calls.clear()
    assert tokenizer.decode(tokenizer.encode(text + "from os.")) == f" {text}from os.".encode()
    assert sum(map(len, calls)) < 10


def test_a_programs_text_may_spell_control_tokens():
    tokenizer = byte_tokenizer("<a>", "<a>b")
    text = "<a>b<a>é<|endoftext|>"
    assert tokenizer.encode_with_controls(text) == [258, 257, *"é".encode(), 256]
    assert tokenizer.spell(tokenizer.encode_with_controls(text)) == text.encode()
    assert replace(tokenizer, markers={}).encode_with_controls(text) == list(text.encode())


def test_forgetting_keeps_no_text():
    asked = []
    tokenizer = replace(byte_tokenizer(), encode_plain=lambda text: asked.append(text) or [0])
    text = "x" * 600 + "a b\n" + "y" * 600 + "c d\n"
    tokenizer.encode(text)
    asked.clear()
    tokenizer.encode(text)
    assert not asked
    tokenizer.forget()
    tokenizer.encode(text)
    assert "".join(asked) == text
