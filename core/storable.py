"""The classes that a checkpoint may hold. Reading one makes objects of these classes and of no others."""

from __future__ import annotations

from typing import TypeVar

Kind = TypeVar("Kind", bound=type)

STORABLE: dict[str, type] = {}


def storable(kind: Kind) -> Kind:
    """Mark a dataclass, named tuple or enumeration that is part of what tasks return."""
    STORABLE[kind.__name__] = kind
    return kind
