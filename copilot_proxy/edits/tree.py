"""Questions about a syntax tree's nodes. The grammars name things alike enough to share them."""

import re
from collections.abc import Iterator

from copilot_proxy.languages.nodes import Node

_FUNCTION = re.compile(r"function|method|lambda|closure|func_literal|constructor")
_BINDS = re.compile(
    r"definition|declarat|parameter|pattern|signature|^assignment$|variant|_item$|^for_|^range_"
    r"|^(?:const|type|var)_spec$|^method_elem$"
)
_USING_FIELDS = {"value", "right", "type", "return_type", "result", "body", "argument", "trait"}


def ancestors(node: Node | None) -> Iterator[Node]:
    """Yield the node, and then each node that holds it."""
    while node:
        yield node
        node = node.parent


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def is_name(node: Node | None) -> bool:
    return node is not None and bool(re.search("identifier|^(?:name|constant)$", node.type))


def is_prose(node: Node | None) -> bool:
    return node is not None and bool(re.search("comment|string", node.type))


def is_definition(name: Node | None) -> bool:
    """Check whether a name is bound here, other than by an import."""
    if not (name and name.parent and is_name(name)):
        return False
    is_own_attribute = text_of(name.parent) == f"self.{text_of(name)}"
    bound = name.parent if is_own_attribute or name.parent.type == "expression_list" else name
    if not (parent := bound.parent) or not _BINDS.search(parent.type):
        return False
    return parent.field_name_for_child(parent.children.index(bound)) not in _USING_FIELDS


def function_around(node: Node | None) -> range | None:
    """Return the lines of the innermost function that holds a node, other than as its name."""
    for outer in ancestors(node):
        has_body = _FUNCTION.search(outer.type) and outer.child_by_field_name("body")
        if has_body and outer.child_by_field_name("name") != node:
            return range(outer.start_point.row, outer.end_point.row + 1)
    return None
