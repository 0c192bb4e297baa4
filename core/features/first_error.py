"""Which error a layer gets if it has several faults, so that this does not depend on where its batches end."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import TerraburnError


class FirstError:
    """Of all the errors in checks, it keeps the one that making each check of the whole layer in turn meets first.

    Subjects take their turns in the order in which they are first checked, and the checks of one subject by `step`.
    """

    def __init__(self, *leading: str) -> None:
        """These subjects come before all others."""
        self._turns = {subject: turn for turn, subject in enumerate(leading)}
        self._errors: dict[tuple[int, int], TerraburnError] = {}

    @property
    def is_found(self) -> bool:
        return bool(self._errors)

    @contextmanager
    def checking(self, subject: str, step: int = 0) -> Iterator[None]:
        """An error ends the block, and is held back."""
        turn = self._turns.setdefault(subject, len(self._turns))
        try:
            yield
        except TerraburnError as error:
            self._errors.setdefault((turn, step), error)

    def raise_if_found(self) -> None:
        if self._errors:
            raise self._errors[min(self._errors)]
