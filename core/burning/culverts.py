"""What lets the water through a culvert: a profile that never climbs, and warnings of lines that cannot open a road."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dem.sampling import CellsOfLines, LineSampler
from ..geo.measures import cell_metres
from ..kernels.geometry.shapes import FIRST, OWNER, STOP, Shapes, Z, as_lines
from ..kernels.runs import places_by
from ..kernels.statistics.summaries import lowest_by

BEYOND_METRES, BEYOND_CELLS = 10, 2  # How far the ground behind a higher end is looked at, whichever is more.
ROAD_METRES = 0.5  # That end lies on the road if the ground behind it is so much lower.
PIT_METRES = 2  # A cut has met a false pit if it gets so far below the ground at both ends.
_NO_CELLS = CellsOfLines(np.empty(0, np.int64), np.empty(0), np.empty(0))
_STEP_IN_CELLS = 1e-3  # How far a line goes to drop to a lower cell. It is more than placing can be off by.


class Ramps(NamedTuple):
    """An entry for each path, about the whole culvert that it is a part of."""

    numbers: np.ndarray  # Which culvert that is.
    metres: np.ndarray  # Its length.
    inlets: np.ndarray  # The x and y of its higher end, and of the other.
    outlets: np.ndarray
    inlet_heights: np.ndarray


@dataclass
class Culverts:
    sampler: LineSampler
    ramps: Ramps
    metres_per_height: float

    def kept_from_climbing(self, lines: Shapes, metres: np.ndarray, radii: np.ndarray) -> Shapes:
        """The lines, with further vertices so that none lies above a cell that its culvert has passed.

        `metres` tells how far each vertex is from its inlet, and `radii` has an entry per path.
        """
        paths = lines.paths.copy()
        paths[:, OWNER] = np.arange(len(paths))
        found = self.sampler.cells(Shapes(np.column_stack([lines.points[:, :Z], metres]), paths), radii)
        cells = CellsOfLines(*map(np.concatenate, zip(_NO_CELLS, *found)))
        cells_of_culvert = places_by(self.ramps.numbers[cells.lines])
        step = _STEP_IN_CELLS * float(cell_metres(self.sampler.plan.dem.grid).min())
        lowered = {}
        for path, (first, stop, number) in enumerate(zip(paths[:, FIRST], paths[:, STOP], self.ramps.numbers.tolist())):
            self.sampler.feedback.advance()
            if (own := cells_of_culvert.get(number)) is not None:
                profile = _running_minimum(lines.path(path), metres[first:stop], cells.z[own], cells.heights[own], step)
                lowered[path] = [profile]
        return lines.replaced(lowered)

    def warn(self, lines: Shapes) -> None:
        """For lines that have their final Z."""
        ramps, count = self.ramps, len(lines.paths)
        beyond = max(BEYOND_METRES, BEYOND_CELLS * float(cell_metres(self.sampler.plan.dem.grid).max()))
        shares = np.divide(beyond, ramps.metres, out=np.zeros(count), where=ramps.metres > 0)
        behind = ramps.inlets + (ramps.inlets - ramps.outlets) * shares[:, None]
        pairs = [(ramps.inlets, behind), (ramps.inlets, ramps.inlets), (ramps.outlets, ramps.outlets)]
        probes = as_lines(np.concatenate([np.stack(pair, axis=1) for pair in pairs]))
        behind_inlets, *at_ends = self.sampler.lowest(probes, np.zeros(len(pairs) * count)).reshape(len(pairs), -1)
        lowest = lowest_by(lines.per_vertex(np.arange(count)), lines.points[:, Z], count)

        features = lines.paths[:, OWNER]
        problem = "may end on the road, since the ground behind their higher end is lower"
        cure = "Draw them from stream to stream, or let END_RADIUS reach it."
        self._warn_of(features, ramps.inlet_heights - behind_inlets, ROAD_METRES, problem, cure)
        problem = "are cut far below the ground at both their ends"
        cure = "Look for a false pit beside them. If that is the DEM's mark for missing cells, give it as NODATA."
        self._warn_of(features, np.fmin(*at_ends) - lowest, PIT_METRES, problem, cure)

    def _warn_of(self, features: np.ndarray, heights: np.ndarray, most_metres: float, problem: str, cure: str) -> None:
        metres = np.nan_to_num(heights) * self.metres_per_height
        if count := len(np.unique(features[metres > most_metres])):
            self.sampler.feedback.warn(
                f"{count:,} line(s) of '{self.sampler.name}' {problem}: by {metres.max():.3g} m for feature number "
                f"{features[metres.argmax()] + 1}. {cure}"
            )


def _running_minimum(
    vertices: np.ndarray, metres: np.ndarray, places: np.ndarray, heights: np.ndarray, step: float
) -> np.ndarray:
    """The vertices of a ramp that drops to each lower cell within `step` metres, and stays level until it meets itself.

    The ramp falls as its `metres` grow, whichever way it is drawn. `places` tells where each cell lies along it.
    """
    way = 1 if metres[0] <= metres[-1] else -1
    (x, y, ramp), metres = vertices[::way].T, metres[::way]
    order = np.lexsort([heights, places])
    lows = np.fmin.accumulate(np.append(np.inf, heights[order]))
    is_dip = (lows[1:] < lows[:-1]) & (lows[1:] < np.interp(places[order], metres, ramp))
    if not is_dip.any():
        return vertices
    drops, lows = places[order][is_dip] - step, lows[1:][is_dip]
    meetings = np.interp(-lows, -ramp, metres)
    knots = np.unique(np.concatenate([metres, drops - step, drops, meetings]).clip(metres[0], metres[-1]))
    ceilings = np.append(np.inf, lows)[np.searchsorted(drops, knots, side="right")]
    z = np.minimum(np.interp(knots, metres, ramp), ceilings)
    return np.column_stack([np.interp(knots, metres, x), np.interp(knots, metres, y), z])[::way]
