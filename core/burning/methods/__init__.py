"""The burn methods. To add one, write a subclass of `Method` in a file of its own, and list it here."""

from __future__ import annotations

from .constant import Constant
from .ends import BetweenEnds
from .method import Method, Parameter
from .relative import Relative
from .statistic import ByStatistic
from .z import FromZ

_METHODS: list[Method] = [ByStatistic(), Constant(), Relative(), FromZ(), BetweenEnds()]  # The first is the default.

FEATURE_METHODS = {method.name: method for method in _METHODS}
MASK_METHODS = {method.name: method for method in _METHODS if not method.needs_z}


def methods_using(parameter: Parameter) -> str:
    """Their names, for a message."""
    return " or ".join(f"'{name}'" for name, method in FEATURE_METHODS.items() if parameter in method.uses)
