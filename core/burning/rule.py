"""How a region's cells get their new values, and the warnings of what was set in vain."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from .. import choices
from ..feedback import Feedback
from ..parsing import choice, is_empty, is_zero, number, switch
from ..statistics import STATISTICS, percentile
from .methods import methods_using
from .methods.method import Method, Parameter, Sample
from .options import BurnOptions

DEFAULT_PERCENTILE = 10
_IF_UNUSED = {
    Parameter.FILL_VOIDS: "FILL_VOIDS does nothing with METHOD '{method}': a void has no elevation to lower.",
    Parameter.OFFSET: "OFFSET does nothing with METHOD '{method}'. Take it into {burn_value}.",
    Parameter.BURN_VALUE: "{burn_value} sets no level with METHOD '{method}'. To use it, choose {methods_using_it}.",
}


@dataclass(frozen=True)
class Rule:
    method: Method
    sample: Sample | None  # None if the method measures nothing of the DEM.
    reach: int  # 1 if cells that share only a corner touch, and 0 if they must share a side.
    apply: str
    fill_voids: bool

    @staticmethod
    def parse(options: BurnOptions, methods: Mapping[str, Method], connectivity: object) -> Rule:
        method = methods[choice("METHOD", options.method, methods)]
        name = choice("STATISTIC", options.statistic, choices.BURN_STATISTICS)
        rank = number("PERCENTILE", options.percentile, 0, 100)
        asked = Sample(
            statistic=percentile(rank) if name == "percentile" else STATISTICS[name],
            is_shoreline=choice("SAMPLE", options.sample, choices.SAMPLES) == "shoreline",
        )
        return Rule(
            method,
            method.sample(asked),
            reach=1 if choice("CONNECTIVITY", connectivity, choices.CONNECTIVITIES) == "8" else 0,
            apply=choice("APPLY", options.apply, choices.APPLY),
            fill_voids=switch("FILL_VOIDS", options.fill_voids) and Parameter.FILL_VOIDS in method.uses,
        )

    @property
    def samples_the_shore(self) -> bool:
        return self.sample is not None and self.sample.is_shoreline

    def warn_of_unused(self, options: BurnOptions, burn_name: str, burn_value: object, feedback: Feedback) -> None:
        """A value that was given but has no effect usually means that a choice was left at its default.

        `burn_name` is BURN_VALUE or BURN_VALUES, as the algorithm calls it.
        """
        is_set = {
            Parameter.FILL_VOIDS: switch("FILL_VOIDS", options.fill_voids),
            Parameter.OFFSET: options.offset is not None and not is_zero(options.offset),
            Parameter.BURN_VALUE: not is_empty(burn_value),
        }
        for parameter, warning in _IF_UNUSED.items():
            if is_set[parameter] and parameter not in self.method.uses:
                others = methods_using(parameter)
                feedback.warn(warning.format(method=self.method.name, burn_value=burn_name, methods_using_it=others))

        statistic = choice("STATISTIC", options.statistic, choices.BURN_STATISTICS)
        has_percentile = number("PERCENTILE", options.percentile) != DEFAULT_PERCENTILE
        if Parameter.STATISTIC in self.method.uses and has_percentile and statistic != "percentile":
            feedback.warn(f"PERCENTILE does nothing with STATISTIC '{statistic}'. Choose 'percentile'.")
