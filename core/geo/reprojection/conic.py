"""The Earth on a conic map, such as Albers's or Lambert's: a fan, with a hole at the pole and a wedge behind it.

Other maps are convex enough that a point off the Earth can be moved onto it towards one middle. A fan has no such
middle.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .. import crs
from ..crs import Transformation

_POLE_WIDTH = 1e-6  # PROJ's Albers gives the pole itself for all points within a metre or so of the pole's arc.


class Cone(NamedTuple):
    """Points are complex numbers here, and distances are multiples of the axis."""

    apex: complex
    axis: complex  # From the apex to the equator, along the central meridian.
    half_angle: float
    inner_radius: float
    outer_radius: float

    def nearest_on_earth(self, points: np.ndarray) -> np.ndarray:
        relative = (_as_complex(points) - self.apex) / self.axis
        radii = np.abs(relative).clip(self.inner_radius, self.outer_radius)
        angles = np.angle(relative).clip(-self.half_angle, self.half_angle)
        moved = self.apex + self.axis * radii * np.exp(1j * angles)
        return np.column_stack([moved.real, moved.imag])

    def is_at_pole(self, points: np.ndarray) -> np.ndarray:
        """Whether points lie on the inner or the outer arc of the fan, each of which is one place on Earth."""
        relative = (_as_complex(points) - self.apex) / self.axis
        is_on_inner_arc = np.abs(np.abs(relative) - self.inner_radius) < _POLE_WIDTH
        is_on_outer_arc = np.abs(np.abs(relative) - self.outer_radius) < _POLE_WIDTH
        return (is_on_inner_arc | is_on_outer_arc) & (np.abs(np.angle(relative)) <= self.half_angle)

    def mirrored(self, points: np.ndarray) -> np.ndarray:
        """About the central meridian. On the sides of the wedge, a point and its mirror image are one place."""
        moved = self.apex + self.axis * np.conj((_as_complex(points) - self.apex) / self.axis)
        return np.column_stack([moved.real, moved.imag])


@lru_cache(maxsize=64)
def cone_of(system: str) -> Cone | None:
    """None unless the CRS has straight meridians that fan out from an apex and leave a wedge."""
    lat_lon = crs.lat_lon_of(system)
    if not lat_lon:
        return None
    reference = crs.horizontal(system)
    centre = reference.GetNormProjParm("central_meridian", reference.GetNormProjParm("longitude_of_center", 0))
    longitudes = centre + np.array([-90, 0, 90])
    latitudes = [-30, 0, 30, -90, 90]  # The equator has the index 1, and the poles come last.
    degrees = np.stack(np.meshgrid(longitudes, latitudes, indexing="ij"), axis=-1)
    units_per_degree = (crs.full_turn(lat_lon) or 360) / 360
    west, middle, east = _as_complex(Transformation(lat_lon, system)(degrees * units_per_degree))

    with np.errstate(invalid="ignore", divide="ignore"):
        # Turning about the apex takes the western meridian to the central one, and that to the eastern.
        turn = (east[1] - middle[1]) / (middle[1] - west[1])
        apex = (middle[1] - turn * west[1]) / (1 - turn)
        turned_west = apex + turn**2 * (west[:3] - apex)
        is_fan = np.abs(turned_west - east[:3]).max() < 1e-6 * abs(middle[2] - middle[0])
    half_angle = 2 * abs(np.angle(turn))
    if not is_fan or not 1e-6 < half_angle < np.pi - 1e-6:
        return None
    axis = middle[1] - apex
    poles = np.nan_to_num(np.abs((middle[3:] - apex) / axis), nan=np.inf)
    return Cone(apex, axis, half_angle, poles.min(), poles.max())


def _as_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]
