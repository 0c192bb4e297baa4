"""Finding things in the tree that `gdal.ParseXMLString` returns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from osgeo import gdal

Node = list[Any]  # GDAL's own form: the node's type, its name or text, and then its children.


def name_of(element: Node) -> str:
    return str(element[1])


def elements_in(node: Node) -> Iterator[Node]:
    """The elements below a node, at any depth, in the order of the document."""
    for element in _children(node, gdal.CXT_Element):
        yield element
        yield from elements_in(element)


def text_of(node: Node) -> str:
    return "".join(text[1] for text in _children(node, gdal.CXT_Text))


def attribute(element: Node, name: str) -> str:
    """Empty if the element has no such attribute."""
    return "".join(text_of(child) for child in _children(element, gdal.CXT_Attribute) if child[1] == name)


def _children(node: Node, node_type: int) -> list[Node]:
    return [child for child in node[2:] if child[0] == node_type]
