"""WIDTH, checked against the shapes that the zones turn out to have."""

from __future__ import annotations

import numpy as np

from ..earth import crs
from ..earth.grid import Grid
from ..errors import TerraburnError
from ..feedback import Feedback
from ..kernels.shapes import MARGIN, OPEN, OWNER, PART, Shapes, X, Y
from ..kernels.summaries import occurring

_METRES_AROUND_THE_EARTH = 4e7
_MOST_OF_THE_WAY_TO_A_POLE = 0.25  # A disc that reaches so far comes out about 0.4% too small.


def with_radii(
    own: Shapes, widths: np.ndarray, field: str | None, name: str, feedback: Feedback
) -> tuple[Shapes, np.ndarray]:
    """The shapes without the features that lack a width which they need, and half the width of each feature."""
    is_open = own.paths[:, PART] == OPEN
    has_lines = occurring(own.paths[is_open, OWNER], len(widths))
    has_wide_polygons = occurring(own.paths[~is_open, OWNER], len(widths)) & (widths > 0)
    if has_wide_polygons.any() and not has_lines.any():
        raise TerraburnError(
            f"WIDTH widens only lines and points, and '{name}' has only polygons. Buffer them first, or set WIDTH to 0."
        )
    if has_wide_polygons.any():
        feedback.warn(
            f"WIDTH widens only lines and points, so the polygons of {has_wide_polygons.sum():,} feature(s) of "
            f"'{name}' are taken as they are. To widen those too, buffer them first."
        )
    is_skipped = has_lines & np.isnan(widths)
    if is_skipped.any():
        origin = "" if field is None else f" in '{field}'"
        feedback.warn(
            f"{is_skipped.sum():,} feature(s) of '{name}' got no cells because their WIDTH is NULL, the first being "
            f"number {is_skipped.argmax() + 1}{origin}. With 0 they take the cells that they pass through."
        )
        own = own.of_owners(~is_skipped)
    return own, np.where(has_lines & ~is_skipped, widths / 2, 0.0)


def refuse_nearing_a_pole(placed: Shapes, radii: np.ndarray, grid: Grid, name: str) -> None:
    """On latitude and longitude, an outline is bent too much near a pole to give true shares."""
    full_turn = crs.full_turn(grid.crs)
    if not full_turn or not radii.any():
        return
    wide = placed.where(placed.paths[:, MARGIN] > 0)
    owners = wide.per_vertex(wide.paths[:, OWNER])
    _, latitudes = grid.to_map(wide.points[:, X], wide.points[:, Y])
    metres_to_pole = (1 / 4 - np.abs(latitudes) / full_turn) * _METRES_AROUND_THE_EARTH
    reaching = owners[radii[owners] > _MOST_OF_THE_WAY_TO_A_POLE * metres_to_pole]
    if len(reaching):
        raise TerraburnError(
            f"With its WIDTH, feature number {reaching[0] + 1} of '{name}' reaches over a quarter of the way to a "
            "pole, so CELL_RULE 'fraction' cannot find its shares on latitude and longitude. Use a raster in a "
            "projected CRS, or a smaller WIDTH."
        )
