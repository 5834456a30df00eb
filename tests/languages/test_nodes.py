from pathlib import Path

import pytest
from tree_sitter import Parser

from copilot_proxy.languages.grammars import load_grammar
from copilot_proxy.languages.nodes import parse

SAMPLES = Path(__file__).parents[1] / "trim/samples"


def facts(node):
    def place(other):
        return other and (other.type, tuple(other.start_point), tuple(other.end_point))

    relatives = node.parent, node.prev_named_sibling, node.next_named_sibling
    return (
        [*map(place, [node, *relatives, node.child_by_field_name("name"), *node.named_children])],
        [node.field_name_for_child(number) for number in range(len(node.children))],
        (node.text, node.is_extra, node.parent and node.parent.children.index(node)),
    )


@pytest.mark.parametrize("grammar", ["python", "javascript"])
def test_the_copy_answers_as_tree_sitter_does_at_every_character(grammar):
    text = (SAMPLES / f"{grammar}.txt").read_text("utf-8") + "é = f(a, (\n"
    roots = parse(grammar, text), Parser(load_grammar(grammar)).parse(text.encode()).root_node
    for row, line in enumerate(text.encode().split(b"\n")):
        for column in range(len(line)):
            span = (row, column), (row, column + 1)
            ours, theirs = (facts(root.descendant_for_point_range(*span)) for root in roots)
            assert ours == theirs


def test_a_text_that_kills_the_parser_spares_the_next():
    parse("yaml", "- " * 1000 + "a\n")  # past the scanner's kilobyte
    assert parse("yaml", "- a\n").type == "stream"
