"""terraburn:burnsurface"""

from __future__ import annotations

from .. import core
from ..core.surfaces.plan import plan_surface_burn
from .dem import BurnJob
from .parameters import tr


class BurnSurface(BurnJob):
    function = core.burn_surface
    plan = plan_surface_burn
    task = "riverbed"

    def name(self) -> str:
        return "burnsurface"

    def displayName(self) -> str:
        return tr("Burn surface into DEM")

    def tags(self) -> list[str]:
        return tr(
            "bathymetry,survey,sounding,cross section,contour,river bed,lake bed,channel,design,breakline,tin,"
            "interpolate,merge,patch,blend"
        ).split(",")

    def shortDescription(self) -> str:
        return tr("Puts a surveyed bed or a design into a DEM.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Replaces a part of a DEM by a raster, or by a surface through surveyed points and lines.</p>"
            "<p><b>Give a lake its bed:</b> pick the soundings or contours as the survey, and the lake as the area. If "
            "they are depths, say so.</p>"
            "<p><b>Give a river its bed:</b> pick the cross sections as the survey, the river between its banks as the "
            "area, and a centre line.</p>"
            "<p><b>Put in a raster:</b> pick it as the surface. A blend of a few metres leaves no step at its edge.</p>"
            "<p><b>Check the datum:</b> the log says how far the surface's edge lies from the DEM.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )
