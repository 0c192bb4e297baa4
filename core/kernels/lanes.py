"""Eight cells in one step, as LLVM vectors. A loop over a short run spends its time mispredicting where it ends.

Both functions take the cells of a flat array from `start` to before `end`, but at most LANES, and leave out NaN.
They always load LANES cells, so the array must come from `flattened`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from .jit import intrinsic

LANES = 8
_INDEX, _LANE = ir.IntType(64), ir.IntType(32)


def flattened(values: np.ndarray) -> np.ndarray:
    return values.ravel() if values.size >= LANES else np.resize(values, LANES)


@intrinsic
def count_and_sum(_typing: Any, cells: Any, start: Any, end: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, present = _load(context, builder, signature.args[0], *arguments)
        count = builder.zext(builder.ctpop(builder.bitcast(present, ir.IntType(LANES))), _INDEX)
        total = _fold(builder, builder.select(present, values, values.type(0.0)), builder.fadd)
        return context.make_tuple(builder, signature.return_type, [count, total])

    return types.Tuple([types.int64, types.float64])(cells, types.int64, types.int64), generate


@intrinsic
def low_and_high(_typing: Any, cells: Any, start: Any, end: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, present = _load(context, builder, signature.args[0], *arguments)

        def extreme(beats: str, worst: float) -> Any:
            candidates = builder.select(present, values, values.type(worst))
            return _fold(builder, candidates, lambda a, b: builder.select(builder.fcmp_ordered(beats, a, b), a, b))

        return context.make_tuple(builder, signature.return_type, [extreme("<", np.inf), extreme(">", -np.inf)])

    return types.UniTuple(types.float64, 2)(cells, types.int64, types.int64), generate


def _load(context: Any, builder: Any, array_type: Any, cells: Any, start: Any, end: Any) -> tuple[Any, Any]:
    """The lanes as float64, and which of them count. Near the array's end, the load begins before `start`."""
    array = context.make_array(array_type)(context, builder, cells)
    last = builder.sub(array.nitems, _INDEX(LANES))
    first = builder.select(builder.icmp_signed("<", start, last), start, last)
    vector = ir.VectorType(context.get_value_type(array_type.dtype), LANES)
    values = builder.load(builder.bitcast(builder.gep(array.data, [first]), vector.as_pointer()), align=1)
    present, lanes = builder.fcmp_ordered("ord", values, values), _lanes(0, LANES)
    for comparison, bound in ((">=", start), ("<", end)):
        lane = builder.insert_element(lanes, builder.trunc(builder.sub(bound, first), _LANE), _LANE(0))
        everywhere = builder.shuffle_vector(lane, lane, lanes.type(None))
        present = builder.and_(present, builder.icmp_signed(comparison, lanes, everywhere))
    return builder.fpext(values, ir.VectorType(ir.DoubleType(), LANES)), present


def _fold(builder: Any, values: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Half onto half, so that a sum rounds alike on every processor."""
    while half := values.type.count // 2:
        values = combine(*(builder.shuffle_vector(values, values, _lanes(first, half)) for first in (0, half)))
    return builder.extract_element(values, _LANE(0))


def _lanes(first: int, count: int) -> Any:
    return ir.VectorType(_LANE, count)(list(range(first, first + count)))
