"""OUTLETS: points such as gauges, each of which moves onto the stream that it is meant to be on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..dem.run import DemRun
from ..engine.tiling import Tiling
from ..errors import TerraburnError
from ..features.placing import Placer, shapes_of
from ..features.source import FeatureSource
from ..geo.crs import describe
from ..geo.grid import Window
from ..kernels.flow.directions import MISSING
from ..kernels.geometry.metric import SampledMetric, jacobian_at
from ..kernels.geometry.shapes import FIRST, OWNER, Point, vertex_counts
from ..spill import storable
from .drainage import Drainage

USUAL_SNAP_CELLS = 3
_MOST_NAMED = 5


class Search(NamedTuple):
    """Where one gauge looks for its cell."""

    number: int  # Of its feature, from 0.
    point: np.ndarray  # Its fractional column and row.
    jacobian: np.ndarray
    metres: float
    window: Window  # Around all cells within so many metres.


@storable
class Candidate(NamedTuple):
    """A cell that a gauge could move to. The best one sorts first."""

    is_off_stream: bool
    rank: tuple[float, float]
    cell: int
    metres: float
    area: int


def best_cell(search: Search, drainage: Drainage, areas: np.ndarray, threshold: int) -> Candidate | None:
    """Within a tile: the nearest stream cell, or else that with the most flow. The gauge's own cell is always near."""
    part = search.window.overlap(drainage.window) or drainage.window
    rows, columns = np.mgrid[part.top : part.bottom, part.left : part.right].reshape(2, -1)
    x, y = search.point
    (a, b), (c, d) = search.jacobian
    across, down = columns + 0.5 - x, rows + 0.5 - y
    metres = np.hypot(a * across + b * down, c * across + d * down)
    places = (rows - drainage.outer.top) * drainage.outer.width + columns - drainage.outer.left
    is_near = (metres <= search.metres * (1 + 1e-9)) | ((columns == np.floor(x)) & (rows == np.floor(y)))
    is_open = is_near & (drainage.ways[places] != MISSING)
    is_stream = is_open & (areas[places] >= threshold)
    is_off_stream = not is_stream.any()
    places, metres = (values[is_open if is_off_stream else is_stream] for values in (places, metres))
    if not len(places):
        return None
    first, second = (-areas[places], metres) if is_off_stream else (metres, -areas[places])
    best = np.lexsort((second, first))[0]
    cell = int(drainage.cells_at(places[best]))
    rank = first[best].item(), second[best].item()
    return Candidate(is_off_stream, rank, cell, float(metres[best]), int(areas[places[best]]))


class Snapped(NamedTuple):
    """The gauges that have a cell, in the order of their layer."""

    numbers: np.ndarray
    cells: np.ndarray
    metres: np.ndarray
    areas: np.ndarray


class Gauges:
    """Making one reads the layer, and so refuses a bad one before any cell is read. Belongs to the run's own thread."""

    def __init__(
        self, source: FeatureSource, snap: float | None, metric: SampledMetric, tiling: Tiling, run: DemRun
    ) -> None:
        """`snap` is in metres, or None for USUAL_SNAP_CELLS."""
        self._name, self._feedback = source.name, run.feedback
        run.feedback.phase("Reading the outlets", 0.02)
        self._features = run.read(source, source.attributes)
        self.attributes = self._features.columns
        own = shapes_of(self._features, with_z=False)
        owners = own.paths[:, OWNER]
        if len(wrong := owners[(vertex_counts(own.paths) > 1) | (np.diff(owners, prepend=-1) == 0)]):
            raise TerraburnError(
                f"Feature {self._features.named(wrong[0])} of OUTLETS '{self._name}' is not a single point. Give a "
                "point for each catchment, such as the last vertex of a line."
            )
        self._points = dict(zip(owners.tolist(), own.points.tolist()))
        placed = Placer(self._features, self._name, run.plan.dem.grid, run.feedback).place(own).shapes
        self.searches_of: dict[int, list[Search]] = defaultdict(list)  # By tile.
        for first, number in placed.paths[:, [FIRST, OWNER]].tolist():
            search = _search(number, placed.points[first], snap, metric, tiling.extent)
            for index in tiling.indexes_under(search.window):
                self.searches_of[index].append(search)
        if not self.searches_of:
            raise self._none_on_the_dem()
        self._best: dict[int, Candidate] = {}

    def add(self, index: int, found: Sequence[Candidate | None]) -> None:
        """The `best_cell` of each search of a tile."""
        for search, candidate in zip(self.searches_of.get(index, ()), found):
            if candidate:
                self._best[search.number] = min(candidate, self._best.get(search.number, candidate))

    def snapped(self) -> Snapped:
        """Once all tiles have been added. It warns of the gauges whose catchments are lacking or doubtful."""
        if not self._best:
            raise self._none_on_the_dem()
        numbers = sorted(self._best)
        best = [self._best[number] for number in numbers]
        cells = np.array([one.cell for one in best])
        self.warn_of(
            [number for number in range(len(self._features.geometries)) if number not in self._best],
            "lie beyond the DEM or on missing cells, and so have no catchment",
            "Check their coordinates.",
        )
        self.warn_of(
            [number for number, one in zip(numbers, best) if one.is_off_stream],
            "have no stream within SNAP, so their catchments are smaller than THRESHOLD",
            "If they belong to a stream, move them onto it, or raise SNAP.",
        )
        self.warn_of(
            np.delete(numbers, np.unique(cells, return_index=True)[1]).tolist(),
            "have moved to the same cell as an earlier one, whose id that cell has in BASINS",
            "If they are meant to differ, move them apart, or lower SNAP.",
        )
        metres, areas = np.array([one.metres for one in best]), np.array([one.area for one in best])
        return Snapped(np.array(numbers), cells, metres, areas)

    def warn_of(self, numbers: Sequence[int], problem: str, cure: str) -> None:
        if numbers:
            self._feedback.warn(
                f"{len(numbers):,} feature(s) of OUTLETS '{self._name}' {problem}: {self._named(numbers)}. {cure}"
            )

    def _named(self, numbers: Sequence[int]) -> str:
        def one(number: int) -> str:
            point = self._points.get(number)
            place = "at ({:.10g}, {:.10g})".format(*point) if point else "without a geometry"
            return f"{self._features.named(number)} {place}"

        return ", ".join(map(one, numbers[:_MOST_NAMED])) + (" and more" if len(numbers) > _MOST_NAMED else "")

    def _none_on_the_dem(self) -> TerraburnError:
        if not self._points:
            return TerraburnError(
                f"OUTLETS '{self._name}' has no point. Add some, or leave it empty for the catchments of all reaches."
            )
        return TerraburnError(
            f"No point of OUTLETS '{self._name}' lies on the DEM: {self._named(list(self._points))}. Check that the "
            f"layer is of this area, and that its CRS, {describe(self._features.crs)}, is right."
        )


def _search(number: int, point: np.ndarray, snap: float | None, metric: SampledMetric, extent: Window) -> Search:
    jacobian = np.reshape(jacobian_at(metric, Point(*point.tolist())), (2, 2))
    metres = USUAL_SNAP_CELLS * float(np.linalg.norm(jacobian, axis=0).max()) if snap is None else snap
    reach = metres * np.linalg.norm(np.linalg.inv(jacobian), axis=1) + 1  # In columns and rows.
    corners = np.array([point - reach, point + reach]).clip(-1, [extent.width, extent.height])
    columns, rows = np.floor(corners).T
    return Search(number, point, jacobian, metres, Window.around(rows, columns))
