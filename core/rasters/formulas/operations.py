"""The operators and functions of formulas, and working out a formula's steps on cells. Arithmetic is in float64."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from enum import IntEnum
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..band import Band, Cells

Value = TypeVar("Value")
RASTER, NUMBER, NULL = "raster", "number", "null"  # The steps that are no operation.
ANY_NUMBER = 10_000  # Of arguments.
STRIP_CELLS = 2**17  # The results in between then stay in the processor's cache. Fewer cost more in calls.
_LARGEST_WHOLE = 2.0**53


class Step(NamedTuple):
    """A formula is a list of these in postfix order, so that nothing that goes through it is recursive."""

    name: str  # RASTER, NUMBER, NULL or a key of OPERATIONS.
    argument: Any = None  # The place of the operand, the number, or how many values the operation takes.


class Kind(IntEnum):
    """What the values of a step are known to be."""

    CONDITION = 0  # 1 or 0.
    WHOLE = 1
    REAL = 2


class Operation(NamedTuple):
    function: Callable[..., Any] | None  # None for those that look at which cells are missing.
    least: Kind  # It gives the widest kind among its arguments, but at least this one,
    most: Kind = Kind.REAL  # and at most this.
    arguments: range = range(2, 3)
    may_fail: bool = False  # Whether finite numbers may give one that is not, which is then missing.
    compares: bool = False
    picks: bool = False  # Whether it gives one of its values, apart from the sign.


def _rounded(numbers: np.ndarray) -> np.ndarray:
    """Halves go away from 0, as in QGIS and in spreadsheets."""
    whole = np.trunc(numbers)
    return whole + np.trunc(2 * (numbers - whole))


def _is_among(numbers: np.ndarray, *choices: float) -> np.ndarray:
    return reduce(np.logical_or, (numbers == choice for choice in choices))


def _bit(numbers: np.ndarray, place: np.ndarray) -> np.ndarray:
    halved = np.floor(numbers / 2**place)
    return halved - 2 * np.floor(halved / 2)


def _of_all(function: np.ufunc, *values: np.ndarray) -> np.ndarray:
    return reduce(function, values)


_ONE, _SEVERAL = range(1, 2), range(2, ANY_NUMBER)
_condition = partial(Operation, least=Kind.CONDITION, most=Kind.CONDITION)
_comparison = partial(_condition, compares=True)
_real = partial(Operation, least=Kind.REAL, arguments=_ONE, may_fail=True)
_whole = partial(Operation, least=Kind.WHOLE, most=Kind.WHOLE, arguments=_ONE)
_choice = partial(Operation, least=Kind.CONDITION, arguments=_SEVERAL, picks=True)
OPERATORS = {
    "+": Operation(np.add, Kind.WHOLE),
    "-": Operation(np.subtract, Kind.WHOLE),
    "*": Operation(np.multiply, Kind.WHOLE),
    "/": Operation(np.divide, Kind.REAL, may_fail=True),
    "%": Operation(np.mod, Kind.WHOLE, may_fail=True),
    "^": Operation(np.power, Kind.REAL, may_fail=True),
    "negative": Operation(np.negative, Kind.WHOLE, picks=True),
    "=": _comparison(np.equal),
    "!=": _comparison(np.not_equal),
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "in": _comparison(_is_among),
    "and": _condition(partial(_of_all, np.logical_and)),
    "or": _condition(partial(_of_all, np.logical_or)),
    "not": _condition(np.logical_not),
}
FUNCTIONS = {
    "if": _choice(None, arguments=range(3, 4)),
    "isnull": _condition(None, arguments=_ONE),
    "coalesce": _choice(None),
    "min": _choice(partial(_of_all, np.minimum)),
    "max": _choice(partial(_of_all, np.maximum)),
    "abs": _choice(np.abs, arguments=_ONE),
    "floor": _whole(np.floor),
    "ceil": _whole(np.ceil),
    "round": _whole(_rounded),
    "bit": _condition(_bit, may_fail=True),
    "sqrt": _real(np.sqrt),
    "exp": _real(np.exp),
    "ln": _real(np.log),
    "log10": _real(np.log10),
    "sin": _real(np.sin),
    "cos": _real(np.cos),
    "atan2": _real(np.arctan2, arguments=range(2, 3)),
    "radians": _real(np.radians),
    "degrees": _real(np.degrees),
}
OPERATIONS = OPERATORS | FUNCTIONS


def fold(
    steps: Sequence[Step], start: Callable[[Step], Value], apply: Callable[[str, list[Value]], Value]
) -> list[Value]:
    """The values that some steps leave. `start` gives those of rasters and numbers, and `apply` those of operations.

    A whole formula leaves one.
    """
    stack: list[Value] = []
    for step in steps:
        if step.name in OPERATIONS:
            stack[-step.argument :] = [apply(step.name, stack[-step.argument :])]
        else:
            stack.append(start(step))
    return stack


def kind_of(steps: Sequence[Step], bands: Sequence[Band]) -> Kind:
    """With these bands as its operands."""

    def start(step: Step) -> Kind:
        if step.name == RASTER:
            band = bands[step.argument]
            return Kind.REAL if band.is_scaled or band.dtype.kind == "f" else Kind.WHOLE
        if step.name == NULL or step.argument in (0, 1):
            return Kind.CONDITION
        return Kind.WHOLE if step.argument.is_integer() else Kind.REAL

    def apply(name: str, kinds: list[Kind]) -> Kind:
        operation = OPERATIONS[name]
        return min(max(operation.least, *kinds[name == "if" :]), operation.most)

    return fold(steps, start, apply)[0]


def is_missing(steps: Sequence[Step], missing_operands: Collection[int]) -> bool:
    """Whether a cell is sure to be missing where these operands are."""

    def apply(name: str, missing: list[bool]) -> bool:
        if name == "if":
            return missing[0] or all(missing[1:])
        return name != "isnull" and (all(missing) if name == "coalesce" else any(missing))

    def start(step: Step) -> bool:
        return step.name == NULL or (step.name == RASTER and step.argument in missing_operands)

    return fold(steps, start, apply)[0]


def rasters_as_numbers(steps: Sequence[Step]) -> set[int]:
    """The places of the steps whose rasters go into the result, and do not only decide a condition."""
    numbered = [Step(RASTER, place) if step.name == RASTER else step for place, step in enumerate(steps)]

    def apply(name: str, places: list[set[int]]) -> set[int]:
        return set() if OPERATIONS[name].most is Kind.CONDITION else set().union(*places[name == "if" :])

    return fold(numbered, lambda step: {step.argument} if step.name == RASTER else set(), apply)[0]


def multiplies(steps: Sequence[Step], operands: Collection[int]) -> bool:
    """Whether the result holds a product of two of these operands."""

    def apply(name: str, factors: list[int]) -> int:
        if name == "/":
            return factors[0] - factors[1]
        return sum(factors) if name == "*" else max(factors)

    return fold(steps, lambda step: int(step.name == RASTER and step.argument in operands), apply)[0] > 1


class _Values(NamedTuple):
    """Of a strip of cells. A scalar stands for all of them."""

    numbers: Any
    missing: Any = None  # None if no cell is.
    band: Band | None = None  # If the numbers are rounded as its cells are.


_NULL = _Values(np.float64(0), np.True_)


def evaluate(
    steps: Sequence[Step], bands: Sequence[Band], operands: Sequence[Cells], dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray | None]:
    """The cells in this type, and which are missing, if any. So is a result that is not finite.

    The last step must be an operation.
    """
    shape = operands[0].stored.shape
    results, missing = np.empty(shape, dtype), None
    rows = max(STRIP_CELLS // shape[1], 1)
    last = steps[-1].name
    with np.errstate(all="ignore"):
        for strip in (slice(top, top + rows) for top in range(0, shape[0], rows)):
            own = [_strip_of(band, cells, strip) for band, cells in zip(bands, operands)]
            arguments = fold(steps[:-1], partial(_started, own), _applied)
            target = results[strip]
            numbers, lacking, _ = _applied(last, arguments, target if dtype == np.float64 else None)
            if numbers is not target:
                target[:] = numbers
            if dtype == np.int64:
                lacking = _either([lacking, _unless(np.abs(numbers) <= _LARGEST_WHOLE)])
            elif dtype == np.float64 and not OPERATIONS[last].may_fail:
                lacking = _either([lacking, _unless(np.isfinite(numbers))])
            if lacking is not None and lacking.any():
                missing = np.zeros(shape, bool) if missing is None else missing
                missing[strip] = lacking
    return results, missing


def rounding_of(steps: Sequence[Step], bands: Sequence[Band]) -> Band | None:
    """The `held_as` of the results, with these bands as the operands."""
    if not OPERATIONS[steps[-1].name].picks:
        return None
    operands = [_Values(np.ones(1), np.zeros(1, bool), band.held_as or band) for band in bands]
    with np.errstate(all="ignore"):
        band = fold(steps, partial(_started, operands), _applied)[0].band
    return Band(1, band.dtype, band.scale, band.offset) if band and _rounding(band) else None


def _rounding(band: Band) -> tuple[object, ...]:
    """Empty if its cells are rounded no more than those of a formula."""
    rounds = band.is_scaled or band.dtype in (np.float16, np.float32)
    return (band.dtype, band.scale, band.offset) if rounds else ()


def _common_band(values: Sequence[_Values]) -> Band | None:
    """One that could hold all of them as they are."""
    band = next((one.band for one in values if one.band), None)

    def fits(one: _Values, band: Band) -> bool:
        if one.band:
            return _rounding(one.band) == _rounding(band)
        return np.ndim(one.numbers) == 0 and band.as_held(np.array([one.numbers], np.float64)) == one.numbers

    return band if band and all(one is _NULL or fits(one, band) for one in values) else None


def _strip_of(band: Band, cells: Cells, strip: slice) -> _Values:
    numbers = band.real(cells.stored[strip]).astype(np.float64, copy=False)
    return _Values(numbers, None if cells.missing is None else cells.missing[strip], band.held_as or band)


def _started(operands: Sequence[_Values], step: Step) -> _Values:
    if step.name == RASTER:
        return operands[step.argument]
    return _NULL if step.name == NULL else _Values(np.float64(step.argument))


def _applied(name: str, values: list[_Values], out: np.ndarray | None = None) -> _Values:
    """It may put the numbers in `out`."""
    operation = OPERATIONS[name]
    if operation.function:
        result = _computed(operation, operation.function, values, out)
    elif name == "isnull":
        result = _Values(np.False_ if values[0].missing is None else values[0].missing)
    elif name == "if":
        result = _chosen(np.asarray(values[0].numbers, bool), values[1], values[2], unless=values[0].missing)
    else:
        result = reduce(lambda one, other: one if one.missing is None else _chosen(one.missing, other, one), values)
    return result._replace(band=_common_band(values[name == "if" :])) if operation.picks else result


def _computed(
    operation: Operation, function: Callable[..., Any], values: list[_Values], out: np.ndarray | None
) -> _Values:
    numbers = [np.asarray(one.numbers, np.float64) for one in values]
    band = next((one.band for one in values if one.band), None) if operation.compares else None
    if band:  # So that a float32 0.7 is not below the number 0.7.
        numbers = [one if one.ndim else band.as_held(one[None])[0] for one in numbers]
    result = function(*numbers, **({"out": out} if isinstance(function, np.ufunc) else {}))
    failed = _unless(np.isfinite(result)) if operation.may_fail else None
    return _Values(result, _either([*(one.missing for one in values), failed]))


def _chosen(condition: Any, chosen: _Values, other: _Values, unless: Any = None) -> _Values:
    """Only the value that is taken can make a cell missing."""
    if other is _NULL:  # As with a mask. Choosing cell by cell would take longer than all the rest.
        return _Values(chosen.numbers, _either([unless, ~condition, chosen.missing]))
    if chosen is _NULL:
        return _chosen(~condition, other, chosen, unless)
    missing = [
        None if one.missing is None else taken & one.missing
        for one, taken in ((chosen, condition), (other, ~condition))
    ]
    return _Values(np.where(condition, chosen.numbers, other.numbers), _either([unless, *missing]))


def _unless(is_sound: Any) -> Any:
    return None if is_sound.all() else ~is_sound


def _either(masks: list[Any]) -> Any:
    present = [mask for mask in masks if mask is not None]
    return reduce(np.logical_or, present) if present else None
