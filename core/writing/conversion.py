"""Any other raster format: the tiles go into a draft overlay, which GDAL then copies."""

from __future__ import annotations

from ..errors import TerraburnError
from ..feedback import Feedback
from .copying import Copy
from .overlay import OverlaySink
from .raster_format import RasterFormat
from .raster_tiles import Workers
from .staging import Stage
from .trial import try_format


class ConvertingSink(OverlaySink):
    """A `RasterSink` for what cannot be written tile by tile."""

    finishing_share = 0.55

    def __init__(self, form: RasterFormat, stage: Stage, workers: Workers, feedback: Feedback) -> None:
        super().__init__(form, stage, workers.lasting_shelf, feedback, is_draft=True)
        self._workers = workers
        self._copy = Copy.of(form, self.path, stage.path, stage, workers.threads)
        is_sure_to_work = self._copy.is_tiff and not form.options
        self._can_keep_crs = is_sure_to_work or try_format(form, stage, feedback)

    def finish(self, share: float) -> None:
        super().finish(share)
        driver = self._form.driver
        self._feedback.phase(f"Writing the {driver} file", share if self._copy.is_tiff else 0.6 * share)
        warnings = self._workers.call(self._copy.write)
        if not self._copy.is_tiff:
            self._feedback.phase(f"Checking the {driver} file", share)
            warnings += self._read_back()
        for warning in warnings:
            self._feedback.warn(f"{self._stage.path.name}: {warning}")

    def _read_back(self) -> list[str]:
        """Returns warnings."""
        findings = self._workers.call(self._copy.read_back)
        if self._can_keep_crs and not findings.keeps_crs:
            raise TerraburnError(f"Cannot write '{self._stage.name}': its CRS does not read back. Check the disk.")
        warnings = []
        if not findings.keeps_crs:
            warnings.append(f"the format {self._form.driver} does not keep the CRS. Assign it when you load the file.")
        if findings.changed_cells:
            warnings.append(f"with these CREATION_OPTIONS, {findings.changed_cells}")
        return warnings
