"""The parameters that the jobs on a DEM have in common."""

from __future__ import annotations

from ..parameters import Band, Choice, Features, GdalOptions, Number, Raster, RasterOutput, ReportOutput
from ..parsing import number


def _nodata(given: object) -> float | None:
    text = str(given).strip().lower()
    if text == "nan":  # NaN is missing anyway.
        return None
    return float(text) if text in ("inf", "+inf", "-inf") else number("NODATA", given)


DEM = Raster("DEM", "The elevations. The file is not changed.")
BAND = Band("DEM band", "The band to burn. The output has only this one.", of="input", after="input")
NODATA = Number(
    "Further nodata value of the DEM",
    "A DEM value to treat as missing, such as a collar of 0. It becomes the output's nodata if the DEM declares none.",
    after="band",
    check=_nodata,
)
DATA_TYPE = Choice(
    "Output data type",
    "<b>auto</b>: the DEM's type, or a float type if that would round a depth or an offset. Integer types round "
    "heights to the nearest value. A result that does not fit the type is an error.",
    "auto",
    is_advanced=True,
    choices={
        "same": "Same as the DEM",
        "float32": "Float32",
        "float64": "Float64",
        "auto": "Automatic: the DEM's, unless it would round a depth",
    },
)
CREATION_OPTIONS = GdalOptions(
    "Creation options",
    "GDAL options, like COMPRESS=ZSTD|PREDICTOR=3. By default the output is tiled, with the DEM's lossless codec.",
    is_advanced=True,
)
Z_UNIT_CHOICES = (
    "<b>auto</b>: the band's unit, or else that of the vertical CRS, or else metres, unless the CRS is in feet. "
    "<b>us-ft</b> is the US survey foot."
)
Z_UNIT = Choice(
    "Unit of the DEM's heights",
    "It turns volumes into cubic metres, and slopes into heights. The Z of features with a vertical CRS is converted "
    f"to it. {Z_UNIT_CHOICES}",
    "auto",
    is_advanced=True,
    choices={
        "auto": "Automatic: as the DEM declares",
        "m": "Metres",
        "ft": "Feet",
        "us-ft": "US survey feet",
        "cm": "Centimetres",
    },
)
APPLY = Choice(
    "Change cells",
    "<b>always</b>: in both directions. <b>lower</b>: never raise a cell. <b>raise</b>: never lower one.",
    "always",
    choices={"always": "Always, up or down", "lower": "Lower them only", "raise": "Raise them only"},
)
SINKS = Features(
    "Sinks",
    "Points, lines or polygons where water leaves the surface: swallow holes, drains and closed lakes. Each cell that "
    "they touch is an outlet.",
    must_be_valid=False,
)
HOLES = Choice(
    "Holes in the DEM",
    "Missing cells that do not connect with the DEM's edge, such as a lake without lidar returns. <b>cross</b>: level "
    "water at the height of its lowest neighbour. <b>drain</b>: an outlet, as in most other tools.",
    "cross",
    is_advanced=True,
    choices={"cross": "Cross: level water", "drain": "Drain: an outlet"},
)
BURNED_DEM = RasterOutput(
    "Burned DEM",
    "A .vrt is fastest: it holds only the changed tiles, laid over the DEM. A name ending in .cog.tif gives a COG.",
)
CHANGE = RasterOutput(
    "Change of height",
    "The new height less the old one, so cuts are negative. It is nodata where nothing changed or a missing cell was "
    "filled.",
)


def regions_report(geometry: str, contents: str, telling: str = "max_cut") -> ReportOutput:
    advice = f"Sort it by {telling} to find what went wrong. A GeoPackage keeps its other layers."
    return ReportOutput("Report of regions", f"{contents} {advice}", geometry=geometry)
