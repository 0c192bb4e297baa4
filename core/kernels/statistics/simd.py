"""Reducing eight cells at once, with vector instructions (SIMD).

Over float32 runs of 1 to 300 cells, a sum is 3 times as fast as scalar code that adds in the same order, and from 5
cells on 1.7 times as fast as a loop that adds from left to right. Extremes are 1.4 times as fast as a loop for runs of
5 cells, whose ends a loop mispredicts, and as much slower for those of 300.

`count_and_sum`, `weighted_sums` and `low_and_high` take flat float32 or float64 arrays and reduce their cells from
`start` to before `end`, but at most LANES of them, leaving out NaN. They always load LANES cells and then mask those
that do not count, so an array must come from `flattened`.

Each is written twice: in plain Python, which is the one to read first, and as LLVM vector instructions, which give the
same bits. The plain one is used when kernels are uncompiled, and when bounds are checked, as a vector's load cannot be.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arithmetic import unsigned
from ..jit import CHECKS_BOUNDS, IS_COMPILED, inlined, intrinsic

LANES = 8


def flattened(values: np.ndarray) -> np.ndarray:
    """The values in row-major order, padded to at least LANES cells."""
    return values.ravel() if values.size >= LANES else np.resize(values, LANES)


@inlined
def plain_count_and_sum(cells: np.ndarray, start: int, end: int) -> tuple[int, float]:
    """The number of values, and their float64 sum."""
    lanes = _plain_load(cells, start, end)
    count = 0
    for lane in range(LANES):
        if math.isnan(lanes[lane]):
            lanes[lane] = 0.0
        else:
            count += 1
    return count, _plain_total(lanes)


@inlined
def plain_weighted_sums(cells: np.ndarray, weights: np.ndarray, start: int, end: int) -> tuple[int, float, float]:
    """Of the cells that have both a value and a weight: their number, their weights, and their weighted values."""
    terms = _plain_load(cells, start, end)
    factors = _plain_load(weights, start, end)
    count = 0
    for lane in range(LANES):
        if math.isnan(terms[lane]) or math.isnan(factors[lane]):
            terms[lane] = 0.0
            factors[lane] = 0.0
        else:
            terms[lane] *= factors[lane]
            count += 1
    return count, _plain_total(factors), _plain_total(terms)


@inlined
def _plain_total(lanes: np.ndarray) -> float:
    """Adding the upper half onto the lower half, in place, fixes the order, so a sum rounds alike on any processor."""
    half = LANES // 2
    while half:
        for lane in range(half):
            lanes[lane] += lanes[half + lane]
        half //= 2
    return lanes[0]


@inlined
def plain_low_and_high(cells: np.ndarray, start: int, end: int) -> tuple[float, float]:
    """The lowest and the highest value as float64; inf and -inf if there is none."""
    lows = _plain_load(cells, start, end)
    highs = _plain_load(cells, start, end)
    for lane in range(LANES):
        if math.isnan(lows[lane]):
            lows[lane] = np.inf
            highs[lane] = -np.inf
    # The order matters here too, since it decides between 0.0 and -0.0.
    half = LANES // 2
    while half:
        for lane in range(half):
            upper = half + lane
            lows[lane] = lows[lane] if lows[lane] < lows[upper] else lows[upper]
            highs[lane] = highs[lane] if highs[lane] > highs[upper] else highs[upper]
        half //= 2
    return lows[0], highs[0]


@inlined
def _plain_load(cells: np.ndarray, start: int, end: int) -> np.ndarray:
    """LANES cells as float64, with NaN for those that do not count.

    Near the array's end the first lane lies before `start`, so that the last lane is still inside the array.
    """
    first = min(start, len(cells) - LANES)
    lanes = np.full(LANES, np.nan)
    for cell in range(start, min(end, start + LANES)):
        lanes[cell - first] = cells[unsigned(cell)]
    return lanes


# numba calls an intrinsic while it compiles, with the types of the arguments. The intrinsic returns its signature and
# a function that writes its instructions. The values in that function stand for registers, and hold no data.


@intrinsic
def _vector_count_and_sum(_typing: Any, cells: Any, start: Any, end: Any) -> Any:
    """As `plain_count_and_sum`."""
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, present = _vector_load(context, builder, signature.args[0], *arguments)
        results = [_vector_count(builder, present), _vector_total(builder, values, present)]
        return context.make_tuple(builder, signature.return_type, results)

    result_type = types.Tuple([types.int64, types.float64])
    return result_type(cells, types.int64, types.int64), generate


@intrinsic
def _vector_weighted_sums(_typing: Any, cells: Any, weights: Any, start: Any, end: Any) -> Any:
    """As `plain_weighted_sums`."""
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        span = arguments[2:]
        values, has_value = _vector_load(context, builder, signature.args[0], arguments[0], *span)
        factors, has_weight = _vector_load(context, builder, signature.args[1], arguments[1], *span)
        present = builder.and_(has_value, has_weight)
        weight = _vector_total(builder, factors, present)
        total = _vector_total(builder, builder.fmul(values, factors), present)
        return context.make_tuple(builder, signature.return_type, [_vector_count(builder, present), weight, total])

    result_type = types.Tuple([types.int64, types.float64, types.float64])
    return result_type(cells, weights, types.int64, types.int64), generate


@intrinsic
def _vector_low_and_high(_typing: Any, cells: Any, start: Any, end: Any) -> Any:
    """As `plain_low_and_high`."""
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def lower(first: Any, second: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", first, second), first, second)

        def higher(first: Any, second: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", first, second), first, second)

        values, present = _vector_load(context, builder, signature.args[0], *arguments)
        lows = builder.select(present, values, values.type(np.inf))
        low = _fold(builder, lows, lower)
        highs = builder.select(present, values, values.type(-np.inf))
        high = _fold(builder, highs, higher)
        return context.make_tuple(builder, signature.return_type, [low, high])

    result_type = types.UniTuple(types.float64, 2)
    return result_type(cells, types.int64, types.int64), generate


def _vector_load(context: Any, builder: Any, array_type: Any, cells: Any, start: Any, end: Any) -> tuple[Any, Any]:
    """The same cells as `_plain_load` takes, as a float64 vector, and a vector of whether each one counts."""
    from numba import float64

    array = context.make_array(array_type)(context, builder, cells)
    latest_first = builder.sub(array.nitems, _integer_type(64)(LANES))
    first = builder.select(builder.icmp_signed("<", start, latest_first), start, latest_first)

    vector_type = _vector_type(context.get_value_type(array_type.dtype), LANES)
    address = builder.bitcast(builder.gep(array.data, [first]), vector_type.as_pointer())
    values = builder.load(address, align=1)  # A run may begin at any cell.

    lanes = _lane_numbers(0, LANES)
    is_number = builder.fcmp_ordered("ord", values, values)
    from_start = builder.icmp_signed(">=", lanes, _in_every_lane(builder, builder.sub(start, first)))
    before_end = builder.icmp_signed("<", lanes, _in_every_lane(builder, builder.sub(end, first)))
    present = builder.and_(builder.and_(is_number, from_start), before_end)
    return builder.fpext(values, _vector_type(context.get_value_type(float64), LANES)), present


def _vector_count(builder: Any, present: Any) -> Any:
    bit_per_lane = builder.bitcast(present, _integer_type(LANES))
    return builder.zext(builder.ctpop(bit_per_lane), _integer_type(64))


def _vector_total(builder: Any, values: Any, present: Any) -> Any:
    terms = builder.select(present, values, values.type(0.0))
    return _fold(builder, terms, builder.fadd)


def _fold(builder: Any, values: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine a vector's lower half with its upper half until one value is left."""
    while values.type.count > 1:
        half = values.type.count // 2
        lower_half = builder.shuffle_vector(values, values, _lane_numbers(0, half))
        upper_half = builder.shuffle_vector(values, values, _lane_numbers(half, half))
        values = combine(lower_half, upper_half)
    return builder.extract_element(values, _integer_type(32)(0))


def _in_every_lane(builder: Any, number: Any) -> Any:
    """An int32 vector of LANES copies of an int64."""
    zeros = _vector_type(_integer_type(32), LANES)([0] * LANES)
    in_lane_zero = builder.insert_element(zeros, builder.trunc(number, _integer_type(32)), _integer_type(32)(0))
    return builder.shuffle_vector(in_lane_zero, in_lane_zero, zeros)


def _lane_numbers(first: int, count: int) -> Any:
    """The constant int32 vector of `count` numbers from `first` up."""
    return _vector_type(_integer_type(32), count)(list(range(first, first + count)))


def _integer_type(bits: int) -> Any:
    from llvmlite import ir

    return ir.IntType(bits)


def _vector_type(element_type: Any, count: int) -> Any:
    from llvmlite import ir

    return ir.VectorType(element_type, count)


_USES_VECTORS = IS_COMPILED and not CHECKS_BOUNDS
count_and_sum = _vector_count_and_sum if _USES_VECTORS else plain_count_and_sum
weighted_sums = _vector_weighted_sums if _USES_VECTORS else plain_weighted_sums
low_and_high = _vector_low_and_high if _USES_VECTORS else plain_low_and_high
