"""Terraburn's engine, usable without QGIS. numba is imported only once a run's input has been checked."""

try:
    from osgeo import gdal_array  # noqa: F401
except ImportError as error:
    from .installation import GDAL_HINT

    raise ImportError(f"{GDAL_HINT} ({error})") from error

from .burning.api import burn, burn_features
from .burning.short_tools import flatten_lakes, open_culverts, raise_levees
from .dem.edit import BurnSummary
from .depressions.api import remove_depressions
from .depressions.report import DepressionSummary
from .errors import Cancelled, TerraburnError
from .flow.api import route_flow
from .flow.run import FlowSummary
from .rivers.api import burn_rivers
from .rivers.report import RiverSummary
from .storage.api import storage_curves
from .surfaces.api import burn_surface
from .tables.table import Table
from .zonal.api import zonal_statistics

__all__ = [
    "BurnSummary",
    "Cancelled",
    "DepressionSummary",
    "FlowSummary",
    "RiverSummary",
    "Table",
    "TerraburnError",
    "burn",
    "burn_features",
    "burn_rivers",
    "burn_surface",
    "flatten_lakes",
    "open_culverts",
    "raise_levees",
    "remove_depressions",
    "route_flow",
    "storage_curves",
    "zonal_statistics",
]
