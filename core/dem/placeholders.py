"""The heights that cannot be meant.

Tools write a placeholder where they have no height: 0 for a layer that was drawn in 2D, and 0 or a nodata value for a
vertex that was draped beyond a DEM. But 0 is also the sea, so a placeholder counts as meant if the terrain agrees.
Where it does not, a 0 may still be a design, and only the user can tell.
"""

from __future__ import annotations

from ..rasters.band import Band
from ..rasters.nodata import FILL_VALUES

PLACEHOLDERS = (0, -999, *FILL_VALUES)
HIGHEST = 1e8  # No terrain reaches this, even in millimetres.
# A placeholder agrees with a height that differs by no more than these: in the DEM's units, and as a share of itself.
AGREEMENT, RELATIVE_AGREEMENT = 2, 0.1


def placeholders_for(dem: Band) -> list[float]:
    """The usual ones, and the DEM's own nodata value."""
    return [*PLACEHOLDERS, *([] if dem.nodata is None else [dem.nodata * dem.scale + dem.offset])]
