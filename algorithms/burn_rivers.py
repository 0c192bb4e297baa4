"""terraburn:burnrivers"""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from .. import core
from ..core.rivers.plan import plan_river_burn
from .dem import BurnJob
from .parameters import tr
from .styles import Styler, in_equal_steps


class BurnRivers(BurnJob):
    function = core.burn_rivers
    plan = plan_river_burn
    number_outputs: ClassVar[Mapping[str, str]] = {
        **BurnJob.number_outputs,
        "REVERSED_LINES": "Lines reversed",
        "BLOCKED_PLACES": "Places where a river is blocked",
    }

    def name(self) -> str:
        return "burnrivers"

    def displayName(self) -> str:
        return tr("Burn rivers into DEM")

    def tags(self) -> list[str]:
        return tr(
            "river,stream,stream burning,carve,breach,hydro-enforce,condition,drainage,downhill,agree,channel,profile"
        ).split(",")

    def shortDescription(self) -> str:
        return tr("Makes a network of rivers run downhill in a DEM.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Changes a DEM along a network of lines, so that no step down a river goes up. The lines may be in any "
            "CRS and drawn in either direction, and they join wherever they share a cell.</p>"
            "<p><b>Make streams drain:</b> pick the DEM and the streams, and run. Only what is in the way is cut.</p>"
            "<p><b>A noisy DEM:</b> method <i>Fit</i> fills a false pit, instead of digging out the river below it.</p>"
            "<p><b>Dig a channel:</b> give a depth, a width, a bank width and a side slope.</p>"
            "<p><b>Check the result:</b> ask for the chart, which lists the deepest cuts, and the change of height.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )

    def table_style(self, name: str, table: core.Table) -> Styler | None:
        return in_equal_steps(table, "max_cut", with_arrows=True) if name == "REGIONS" else None

    def layer_names(self, result: object) -> dict[str, str]:
        return super().layer_names(result) | {"PROFILE": f"{self.features[0].name}_profile"}
