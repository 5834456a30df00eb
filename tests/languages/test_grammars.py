import pytest
from tree_sitter import Parser

from copilot_proxy.languages.grammars import grammar_for, grammar_name

SAMPLES = {
    "a.sh": "if a; then b; fi",
    "a.c": "int *a = 0;",
    "a.cs": "class A { int B => 1; }",
    "a.hpp": "template <class T> struct A {};",
    "a.css": "a { color: #333; }",
    "a.go": "package a",
    "a.vue": "<p v-if='a'>b</p>",
    "A.java": "class A extends B {}",
    "a.jsx": "a = <b />;",
    "a.json": '{"a": [1]}',
    "a.kt": "fun a() = 1",
    "a.lua": "local a = {}",
    "src/Makefile": "a: b\n\tc",
    "a.md": "# A",
    "a.php": "<?php echo $a;",
    "A.PY": "def a(): pass",
    "a.rb": "def a\nend",
    "a.rs": "fn a<'b>() {}",
    "a.sql": "SELECT a FROM b;",
    "a.swift": "func a() -> Int { 1 }",
    "a.toml": "[a]\nb = 1",
    "a.tsx": "const a: B = <b />;",
    "a.ts": "const a = <B>b;",
    "a.xml": "<a><b/></a>",
    "C:\\a.b\\c.yml": "a:\n  - b",
}


@pytest.mark.parametrize(("path", "text"), SAMPLES.items())
def test_a_files_grammar_reads_it(path, text):
    assert not Parser(grammar_for(path)).parse(f"{text}\n".encode()).root_node.has_error


@pytest.mark.parametrize("path", ["", "notes.txt", "a.py/LICENSE"])
def test_other_files_have_none(path):
    assert grammar_for(path) is None


def test_the_editors_word_counts_before_the_extension():
    assert grammar_name("a.h", "C") == "c"
    assert grammar_name("a.h", "unheard-of") == "cpp"
