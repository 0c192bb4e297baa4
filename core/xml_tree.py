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


def child(node: Node, name: str) -> Node | None:
    """The first element of that name directly below a node."""
    return next((element for element in node[2:] if element[1] == name and element[0] == gdal.CXT_Element), None)


def text_of(node: Node) -> str:
    return "".join(text[1] for text in _children(node, gdal.CXT_Text))


def attribute(element: Node, name: str) -> str:
    """Empty if the element has no such attribute."""
    return "".join(text_of(item) for item in _children(element, gdal.CXT_Attribute) if item[1] == name)


def _children(node: Node, node_type: int) -> list[Node]:
    return [item for item in node[2:] if item[0] == node_type]
