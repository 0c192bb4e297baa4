"""What a task is told of the features in its tile: their paths, each with a *record* of its owner and its region.

Records are a structured array, with these fields:

    radius, reach, is_outline    Of the owner, as in `Owners`.
    region                       The number of the region in the whole layer.
    amount, shared               Of the region, as in `TileRegions`.
    bank_width, rise, taper      As in `Slopes`, if any feature of the layer has a bank or a taper.
    height                       The Z of the region's polygons, if the method needs Z. Lines have theirs in vertices.
    chain, network               As in `Joints`, if any lines are joined.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..kernels.shapes import OWNER, Shapes
from .feature_placing import PlacedFeatures
from .feature_sizes import FeatureSizes
from .regions import NOT_SHARED
from .tile_segments import Owners

_OWNER_FIELDS = ("radius", "reach", "is_outline")


class TileFeatures(NamedTuple):
    """A tile's payload. The numbers of its owners only tell them apart."""

    shapes: Shapes
    records: np.ndarray  # An entry per path.

    def select(self, index: np.ndarray) -> TileFeatures:
        """The paths at `index`, in that order."""
        return TileFeatures(self.shapes.select(index), self.records.take(index))

    def only_shared(self) -> TileFeatures:
        return self.select(np.flatnonzero(self.records["shared"] != NOT_SHARED))

    def numbered_locally(self) -> tuple[Shapes, Owners, dict[str, np.ndarray]]:
        """The shapes, their owners, and a column for each field of the regions. Owners and regions count from 0."""
        records = self.records
        paths = self.shapes.paths.copy()
        _, path_of_owner, paths[:, OWNER] = np.unique(paths[:, OWNER], return_index=True, return_inverse=True)
        _, owner_of_region, regions = np.unique(
            records["region"][path_of_owner], return_index=True, return_inverse=True
        )
        owners = Owners(regions, *(records[name][path_of_owner] for name in _OWNER_FIELDS))
        path_of_region = path_of_owner[owner_of_region]
        region_fields = [name for name in records.dtype.names or () if name not in _OWNER_FIELDS]
        of_regions = {name: records[name][path_of_region] for name in region_fields}
        return Shapes(self.shapes.points, paths), owners, of_regions


def records_of(
    placed: PlacedFeatures, sizes: FeatureSizes, with_slopes: bool, shared: np.ndarray, first_region: int
) -> np.ndarray:
    """A record for each owner in a batch. `shared` has an entry per region, and those count from `first_region`."""
    of_regions = {"region": first_region + np.arange(len(shared)), "amount": sizes.amounts, "shared": shared}
    if with_slopes:
        of_regions |= {"bank_width": sizes.bank_widths, "rise": sizes.rises, "taper": sizes.tapers}
    if placed.polygon_heights is not None:
        of_regions["height"] = placed.polygon_heights
    if placed.joints is not None:
        of_regions |= {"chain": placed.joints.chains, "network": placed.joints.networks}

    owners = placed.owners
    columns = dict(zip(_OWNER_FIELDS, (owners.radii, owners.reaches, owners.is_outline)))
    columns |= {name: column[owners.regions] for name, column in of_regions.items()}
    records = np.empty(len(owners.regions), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        records[name] = column
    return records
