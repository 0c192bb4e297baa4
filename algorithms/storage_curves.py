"""terraburn:storagecurves"""

from __future__ import annotations

import os
from typing import Any

from qgis.core import QgsProcessingContext

from .. import core
from ..core.feedback import Feedback
from ..core.storage.plan import plan_storage
from .dem import DemJob
from .parameters import Keywords, Parameters, tr


class StorageCurves(DemJob):
    function = core.storage_curves
    plan = plan_storage
    task = "riverbed"

    def name(self) -> str:
        return "storagecurves"

    def displayName(self) -> str:
        return tr("Storage curves")

    def tags(self) -> list[str]:
        return tr(
            "stage,storage,volume,area,elevation,capacity,hypsometry,reservoir,pond,lake,dam,basin,detention"
        ).split(",")

    def shortDescription(self) -> str:
        return tr("Says what area and volume a basin holds at each level.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Makes a table of the flooded area and the volume at each level, for each zone.</p>"
            "<p><b>Measure ponds or reservoirs:</b> pick the DEM, and a polygon round each. The levels go from its "
            "lowest cell to where it would spill.</p>"
            "<p><b>Find the basins first:</b> take the depressions of <i>Remove depressions from DEM</i> as zones.</p>"
            "<p><b>Measure a lake:</b> a DEM shows only its water, so run <i>Burn surface into DEM</i> first.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )

    def output_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        keywords = super().output_keywords(parameters, context)
        self._chart = str(keywords["chart"])
        return keywords | {"output": self._tables["OUTPUT"].path}

    def layer_names(self, result: object) -> dict[str, str]:
        return {"OUTPUT": f"{self.features[0].name if self.features else self.dem_name}_storage"}

    def results(self, result: core.Table, context: QgsProcessingContext, feedback: Feedback) -> dict[str, Any]:
        results = {"OUTPUT": self._tables["OUTPUT"].deliver(result, context, feedback)}
        feedback.note(tr("The table has {:,} row(s).").format(len(result)))
        return results | ({"CHART": os.path.expanduser(self._chart)} if self._chart else {})
