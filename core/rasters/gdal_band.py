"""One band of a GDAL dataset: its description, and what marks its missing cells."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from osgeo import gdal

from ..earth.grid import Window
from ..errors import TerraburnError
from ..parsing import Number
from .band import Band, buffer_type, either
from .band_position import tagged_position
from .cf.packing import outside_valid_range, true_scale, with_invalid
from .layer import Layer
from .valueset import fit

_COLOURS = (gdal.GCI_RedBand, gdal.GCI_GreenBand, gdal.GCI_BlueBand)


@dataclass(frozen=True)
class GdalBand:
    band: Band
    has_mask: bool
    alpha: int | None  # The number of the alpha band.
    gaps_are_missing: bool  # Whether the value that GDAL fills the gaps of a sparse file or mosaic with is missing.

    @staticmethod
    def of(dataset: gdal.Dataset, number: int, layer: Layer, nodata: float | None, fills_are_missing: bool) -> GdalBand:
        """`nodata` is one more missing value."""
        theirs = dataset.GetRasterBand(number)
        # GDAL's mask ignores an alpha band beside a nodata value or of a float type, so alpha is read directly.
        flags = theirs.GetMaskFlags()
        has_mask = flags != gdal.GMF_NODATA and not (flags & (gdal.GMF_ALL_VALID | gdal.GMF_ALPHA))
        alpha = _alpha_band(dataset, number)

        position = tagged_position(dataset, number)
        scale, offset = theirs.GetScale() or 1.0, theirs.GetOffset() or 0.0
        attributes = {**dataset.GetMetadata(), **theirs.GetMetadata()} if scale > 1 or _is_hdf(dataset) else {}
        tag = theirs.GetNoDataValue()
        band = Band(
            number,
            _dtype(dataset, number),
            scale=true_scale(scale, offset, attributes),
            offset=offset,
            unit=theirs.GetUnitType(),
            description=theirs.GetDescription() or position.text,
            nodata_tag=tag,
            also_missing=() if nodata is None else ((nodata, nodata),),
            is_masked=has_mask or alpha is not None,
            time=position.time,
            fills_are_missing=fills_are_missing,
            is_colour=theirs.GetColorInterpretation() in _COLOURS and _is_picture(dataset),
        )
        if _is_hdf(dataset):  # Other formats may have the same tags, but from a file whose values were different.
            band = with_invalid(band, outside_valid_range(attributes, band))
        band = layer.applied_to(band)
        return GdalBand(band, has_mask, alpha, gaps_are_missing=_is_missing(band, 0 if tag is None else tag))

    def read_masked(self, dataset: gdal.Dataset, window: Window) -> np.ndarray | None:
        """The cells that the mask or the alpha band hides; None if there are none."""
        masks = []
        if self.has_mask:
            masks.append(dataset.GetRasterBand(self.band.number).GetMaskBand())
        if self.alpha is not None:
            masks.append(dataset.GetRasterBand(self.alpha))
        return either(mask.ReadAsArray(*window.gdal) == 0 for mask in masks)

    def is_gap(self, dataset: gdal.Dataset, window: Window) -> bool:
        """Whether GDAL knows that nothing is stored in the window."""
        theirs = dataset.GetRasterBand(self.band.number)
        stop_at = gdal.GDAL_DATA_COVERAGE_STATUS_DATA
        status, _ = theirs.GetDataCoverageStatus(*window.gdal, stop_at)
        return bool(status == gdal.GDAL_DATA_COVERAGE_STATUS_EMPTY)

    def may_have_gap(self, dataset: gdal.Dataset, window: Window) -> bool:
        """Whether `is_gap` could hold for any part of the window."""
        gap = gdal.GDAL_DATA_COVERAGE_STATUS_EMPTY
        status, _ = dataset.GetRasterBand(self.band.number).GetDataCoverageStatus(*window.gdal, gap)
        return bool(status != gdal.GDAL_DATA_COVERAGE_STATUS_DATA)


def _dtype(dataset: gdal.Dataset, number: int) -> np.dtype:
    data_type = dataset.GetRasterBand(number).DataType
    name = gdal.GetDataTypeName(data_type)
    if gdal.DataTypeIsComplex(data_type):
        raise TerraburnError(
            f"Band {number} of '{dataset.GetDescription()}' holds complex numbers ({name}), which have no "
            "order. Extract the real part or the amplitude first."
        )
    return np.dtype("uint8" if name == "Byte" else name.lower())


def _is_hdf(dataset: gdal.Dataset) -> bool:
    return dataset.GetDriver().ShortName in ("HDF4Image", "HDF5Image")


def _is_picture(dataset: gdal.Dataset) -> bool:
    """A band that was taken out of a picture keeps its colour, and may well hold heights."""
    firsts = (dataset.GetRasterBand(number) for number in range(1, min(dataset.RasterCount, 4) + 1))
    return set(_COLOURS) <= {band.GetColorInterpretation() for band in firsts}


def _alpha_band(dataset: gdal.Dataset, number: int) -> int | None:
    last = int(dataset.RasterCount)
    is_alpha = dataset.GetRasterBand(last).GetColorInterpretation() == gdal.GCI_AlphaBand
    return last if is_alpha and last != number else None


def _is_missing(band: Band, stored: Number) -> bool:
    if math.isnan(stored):
        return band.dtype.kind == "f"
    held = fit((stored, stored), band.dtype)
    return held is not None and bool(band.missing_values.contains(np.array(held, buffer_type(band.dtype))).all())
