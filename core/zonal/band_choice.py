"""BANDS: which bands of each raster a zonal run reads."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import TerraburnError
from ..feedback import Feedback
from ..parsing import band_numbers
from ..rasters.source import RasterSource
from .naming import WEIGHTS_MARK, by_raster


class BandChoice:
    """A title stands for every raster that has it, and a mark like #1 for one raster, for which it wins."""

    def __init__(self, given: object, value_titles: Sequence[str], other_names: Sequence[str]) -> None:
        """`other_names` are the titles and marks of the groupers and the weights."""
        self._value_keys = {title.lower() for title in value_titles}
        self._entries = by_raster("BANDS", given, [*value_titles, *other_names])

    def of_values(self, title: str, source: RasterSource) -> list[int] | None:
        """None for all bands."""
        entry = self._entries.get(title.lower())
        return None if entry is None else band_numbers(f"BANDS of '{title}'", entry, len(source.bands))

    def only_one(self, title: str, mark: str, source: RasterSource, feedback: Feedback) -> int:
        """The band of a grouper or of the weights."""
        by_mark, by_title = self._entries.get(mark), self._entries.get(title.lower())
        is_also_values = title.lower() in self._value_keys
        if by_mark is not None and by_title is not None and not is_also_values:
            raise TerraburnError(f"BANDS names '{title}' twice, also as {mark}. Keep one of them.")
        if by_mark is None and is_also_values and self._suits_only_values(title, source):
            by_title = None
        entry = by_title if by_mark is None else by_mark
        role = "the weights" if mark == WEIGHTS_MARK else "the labels"
        if entry is None:
            if _count_without_alpha(source) > 1:
                feedback.warn(
                    f"'{title}' has {len(source.bands):,} bands, and the first is taken for {role}. Choose one with "
                    f"BANDS, like {mark if is_also_values else title}=1."
                )
            return 1
        numbers = band_numbers(f"BANDS of '{title}'", entry, len(source.bands))
        if len(numbers) > 1:
            raise TerraburnError(
                f"BANDS gives '{title}' {len(numbers):,} bands, but {role} come from one. Choose one, like "
                f"{mark}={numbers[0]}."
            )
        return numbers[0]

    def _suits_only_values(self, title: str, source: RasterSource) -> bool:
        """Whether a title that a value raster has too is given anything but one of this raster's bands."""
        try:
            return len(self.of_values(title, source) or ()) != 1
        except TerraburnError:  # If it does not suit the value raster either, that is reported there.
            return True


def _count_without_alpha(source: RasterSource) -> int:
    return len(source.bands) - bool(source.file and source.file.has_alpha)
