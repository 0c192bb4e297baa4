"""The shape that the user wants the table in, checked before any work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .. import choices
from ..feedback import Feedback
from ..parsing import choice
from ..rasters.stack import BandStack
from ..statistics import Statistic
from .grouper import Grouper
from .options import ZonalOptions
from .zones_plan import ZonesPlan


@dataclass(frozen=True)
class Arrangement:
    band_layout: str


def plan_arrangement(
    options: ZonalOptions,
    values: BandStack,
    groupers: Sequence[Grouper],
    zones: ZonesPlan | None,
    statistics: Sequence[Statistic],
    feedback: Feedback,
) -> Arrangement:
    return Arrangement(choice("BAND_LAYOUT", options.band_layout, choices.BAND_LAYOUTS))
