"""terraburn:removedepressions"""

from __future__ import annotations

from .. import core
from ..core.depressions.plan import plan_removal
from .dem import EditJob
from .parameters import tr
from .styles import Styler, graduated, in_equal_steps


class RemoveDepressions(EditJob):
    function = core.remove_depressions
    plan = plan_removal

    def name(self) -> str:
        return "removedepressions"

    def displayName(self) -> str:
        return tr("Remove depressions from DEM")

    def tags(self) -> list[str]:
        return tr(
            "depression,pit,sink,fill,fill sinks,breach,least cost,culvert,bluespot,priority-flood,condition,drainage"
        ).split(",")

    def shortDescription(self) -> str:
        return tr("Makes every cell of a DEM drain, and moves as little earth as it can.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Changes a DEM so that water can run from every cell to its edge without going up.</p>"
            "<p><b>Make a DEM drain:</b> pick the DEM, and run. Each pit is cut open or filled, whichever moves less "
            "earth, so roads are cut through and the valleys behind them stay as they are.</p>"
            "<p><b>Find the culverts:</b> ask for the breaches, which are a line for each cut.</p>"
            "<p><b>Map where water ponds:</b> ask for the depressions, with their depths and volumes.</p>"
            "<p><b>Keep a real depression:</b> give swallow holes, drains and closed lakes as sinks.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )

    def table_style(self, name: str, table: core.Table) -> Styler:
        if name == "BREACHES":
            return in_equal_steps(table, "max_cut", with_arrows=True)
        return graduated({title: table[title] for title in table.columns}, "max_depth")

    def layer_names(self, result: object) -> dict[str, str]:
        return super().layer_names(result) | {"OUTPUT": f"{self.dem_name}_drained"}

    def in_words(self, result: core.DepressionSummary) -> str:
        sentences = [tr("Changed {:,} cell(s).").format(result.burned_cells)]
        if result.breaches is not None:
            sentences.append(tr("Reported {:,} breach(es).").format(len(result.breaches)))
        if result.depressions is not None:
            sentences.append(tr("Reported {:,} depression(s).").format(len(result.depressions)))
        return " ".join(sentences)
