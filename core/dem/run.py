"""Starting a job on a DEM: its staged outputs, a sink for each raster, and the runner of its passes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from ..engine.checkpoint import open_workspace
from ..engine.runner import Runner, start_runner
from ..features.source import Features, FeatureSource
from ..feedback import Feedback
from ..gdal_utils import writing
from ..outputs.sink import RasterSink, open_sink
from ..outputs.staging import Destination, Stage
from ..rasters.file_changes import refusing_changes
from ..scratch import remove_folder
from ..spill import SpilledLists
from ..tables.columns import Contents
from ..tables.table import Table
from ..tables.write import write_table
from .plan import DemPlan, RasterOutput, WantedTable

MOST_BYTES_IN_MEMORY = 2**22  # Of each kind of thing that is kept for all tiles.


@dataclass
class DemRun:
    """A job under way. It stays with the run's own thread."""

    plan: DemPlan
    stages: Sequence[Stage]
    sinks: Sequence[RasterSink]  # One for each raster.
    scratch: Path  # For the files that the passes need.
    scratch_name: str  # What a message about those calls their place.
    runner: Runner
    feedback: Feedback
    cleanup: ExitStack

    def stage_of(self, destination: Destination) -> Stage:
        """Where to write one of the plan's outputs."""
        return next(stage for stage in self.stages if stage.destination is destination)

    def read(self, source: FeatureSource, fields: Sequence[str]) -> Features:
        """A whole layer, as the current phase. A checkpoint then holds only as long as that stays the same."""
        features = source.read(fields, self.feedback)
        self.runner.checkpoint.depend_on(features)
        return features

    def new_lists(self) -> SpilledLists:
        """They last as long as the run."""
        return self.cleanup.enter_context(closing(SpilledLists(self.scratch, self.scratch_name, MOST_BYTES_IN_MEMORY)))

    def write(self, wanted: WantedTable, table: Contents) -> None:
        """To its file, if it has one."""
        if wanted.destination:
            write_table(self.stage_of(wanted.destination), table, self.feedback)

    def table(self, contents: Contents | None) -> Table | None:
        """For a summary."""
        return Table(contents, self.plan.input_files, self.feedback.warnings) if contents else None


@contextmanager
def start_run(
    plan: DemPlan,
    rasters: Sequence[RasterOutput],
    tile_shape: tuple[int, int],
    scheduler: object,
    feedback: Feedback,
    attempt: int = 0,
) -> Iterator[DemRun]:
    """If the block ends well and no input raster has changed, all outputs are moved into place; otherwise none is.

    The rasters are written in tiles of `tile_shape`. `attempt` is that of `open_workspace`.
    """
    destinations = [*(raster.destination for raster in rasters), *plan.other_outputs]
    with open_workspace(plan, destinations, feedback, attempt) as place, ExitStack() as cleanup:
        stages, checkpoint, shared_folders = place
        checkpoint.depend_on([raster.format.band for raster in rasters])
        for source in plan.sources:
            cleanup.callback(source.close)
        scratch, scratch_name = (stages[0].scratch, stages[0].name) if stages else _temporary_folder(cleanup)
        raster_stages = stages[: len(rasters)]
        folders = [str(folder) for folder in dict.fromkeys([scratch, *(stage.scratch for stage in raster_stages)])]
        folders += shared_folders
        runner = cleanup.enter_context(
            start_runner(plan.threads, scheduler, plan.sources, plan.tiling, folders, checkpoint, feedback)
        )
        with refusing_changes(plan.sources), ExitStack() as opened:
            sinks = [
                opened.enter_context(open_sink(raster.format, stage, tile_shape, runner, feedback))
                for raster, stage in zip(rasters, raster_stages)
            ]
            yield DemRun(plan, stages, sinks, scratch, scratch_name, runner, feedback, opened)
        feedback.finish()


def _temporary_folder(cleanup: ExitStack) -> tuple[Path, str]:
    """For a run that writes no file, with its name for messages. Other users cannot read it."""
    with writing(gettempdir()):
        folder = Path(mkdtemp(prefix="terraburn-"))
    cleanup.callback(remove_folder, folder)
    return folder, gettempdir()
