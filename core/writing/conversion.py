"""Any other raster format: the tiles go into a draft overlay, which GDAL then copies."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Protocol

from osgeo import gdal

from ..errors import Cancelled
from ..feedback import Advance, Feedback
from ..guard import close, collected_warnings, gdal_progress, guarded
from . import readback
from .creation_options import as_list
from .overlay import OverlaySink
from .raster_format import RasterFormat
from .staging import Stage

BLOCK_SHAPE = (512, 512)


class Workers(Protocol):
    """What a sink must know of the runner. On a cluster, the copy is made by a worker, near the data."""

    threads: int
    is_local: bool

    def call(self, task: Callable[[Advance], list[str]]) -> list[str]: ...


class ConvertingSink(OverlaySink):
    """A `RasterSink` for what cannot be written tile by tile."""

    finishing_share = 0.55

    def __init__(self, form: RasterFormat, stage: Stage, workers: Workers, feedback: Feedback) -> None:
        super().__init__(form, stage, is_draft=True)
        self._workers, self._feedback = workers, feedback

    def finish(self, share: float) -> None:
        super().finish(share)
        form, stage = self._form, self._stage
        is_checked = form.driver not in readback.FAITHFUL_DRIVERS
        self._feedback.phase(f"Writing the {form.driver} file", 0.6 * share if is_checked else share)
        options = _copy_options(form, self._workers.threads)
        warnings = self._workers.call(partial(_copy, self.path, stage, form.driver, options))
        if is_checked and stage.path.exists():  # Publishing reports a missing file.
            self._feedback.phase(f"Checking the {form.driver} file", share)
            warnings += self._workers.call(partial(readback.check, self.path, stage.path, bool(form.options)))
        for warning in warnings:
            self._feedback.warn(f"{stage.path.name}: {warning}")


def _copy_options(form: RasterFormat, threads: int) -> Mapping[str, str]:
    """The user's creation options, over defaults that are fast and lose nothing."""
    users = form.options
    if form.driver == "GTiff":
        return {"NUM_THREADS": str(threads), **form.geotiff_options(BLOCK_SHAPE, users)}
    if form.driver == "COG":
        codec = form.codec["COMPRESS"].replace("PACKBITS", "DEFLATE")  # A COG cannot have PACKBITS.
        defaults = {"NUM_THREADS": str(threads), "BIGTIFF": "IF_SAFER", "COMPRESS": codec}
        if "PREDICTOR" in form.codec and "COMPRESS" not in users:
            defaults["PREDICTOR"] = "YES"
        return {**defaults, **users}
    if form.driver == "JP2OpenJPEG" and "QUALITY" not in users:
        return {"REVERSIBLE": "YES", "QUALITY": "100", **users}
    return users


def _copy(draft: Path, stage: Stage, driver: str, options: Mapping[str, str], advance: Advance) -> list[str]:
    """Copy the draft into the output's format, and return GDAL's warnings."""

    def advance_unless_over(fraction: float) -> None:
        if not stage.scratch.exists():  # How a cluster's worker learns that the run is over.
            raise Cancelled
        advance(fraction)

    cure = "Check the disk, and that the format can hold this DATA_TYPE, this grid and these CREATION_OPTIONS."
    with (
        guarded(f"write '{stage.name}' as {driver}", cure),
        gdal_progress(advance_unless_over) as callback,
        collected_warnings() as warnings,
        gdal.Open(str(draft)) as source,
    ):
        create_copy = gdal.GetDriverByName(driver).CreateCopy
        copy = create_copy(str(stage.path), source, strict=True, options=as_list(options), callback=callback)
        if copy is not None:
            close(copy)
    return warnings
