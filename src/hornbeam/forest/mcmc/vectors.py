"""Two operations on eight labelled rows at once that LLVM does not find by itself.

As in `sampling.lanes`, each Python body is the definition, and the compiled body is portable vector IR.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from hornbeam.forest.sampling.lanes import LANES, LANES_TYPE, Call, Lanes, native

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)

# For each 8-bit mask, the positions of its set bits, and after them the rest.
_SET_BITS_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(LANES) & 1, kind="stable").astype(np.uint8)


def _load_labels(call: Call) -> Any:
    """Eight entries of the first argument, from the place that the second gives, widened to 32 bits."""
    kind = ir.VectorType(ir.IntType(call.types[0].dtype.bitwidth), LANES)
    return call.builder.zext(call.builder.load(call.pointer(0, call.scalar(1), kind, LANES), align=1), _INTS)


def _permute(builder: Any, entries: Any, places: Any) -> Any:
    """`entries[places]`. LLVM knows this pattern, and makes it one instruction where the CPU has one."""
    picked = entries.type(None)
    for lane in map(_INT, range(LANES)):
        entry = builder.extract_element(entries, builder.extract_element(places, lane))
        picked = builder.insert_element(picked, entry, lane)
    return picked


def _emit_look_up(call: Call) -> Any:
    builder, labels = call.builder, _load_labels(call)
    if len(call.values) == 3:
        return _permute(builder, call.lanes(2), labels)
    places = builder.and_(labels, _INTS([LANES - 1] * LANES))
    low, high = (_permute(builder, call.lanes(position), places) for position in (2, 3))
    return builder.select(builder.icmp_signed("<", labels, _INTS([LANES] * LANES)), low, high)


@native(LANES_TYPE, _emit_look_up)
def look_up(labels: np.ndarray, start: int, *table: Lanes) -> Lanes:
    """Eight labels' entries in a table of one or two vectors, which must hold them all."""
    return np.concatenate(table)[labels[start : start + LANES]]


def _emit_list_in_range(call: Call) -> Any:
    builder, table_type = call.builder, types.Array(types.uint8, 2, "C")
    offsets = builder.sub(_load_labels(call), call.spread(call.scalar(2, types.int32)))
    is_inside = builder.icmp_unsigned("<", offsets, call.spread(call.scalar(3, types.int32)))
    mask = builder.zext(builder.bitcast(is_inside, ir.IntType(LANES)), ir.IntType(64))
    constant = call.context.make_constant_array(builder, table_type, _SET_BITS_FIRST)
    table = call.context.make_array(table_type)(call.context, builder, constant).data
    entry = builder.gep(builder.bitcast(table, ir.VectorType(ir.IntType(8), LANES).as_pointer()), [mask])
    places = builder.zext(builder.load(entry, align=1), _INTS)
    found = builder.add(places, call.spread(call.scalar(1, types.int32)))
    builder.store(found, call.pointer(4, call.scalar(5), _INTS, LANES), 4)
    return builder.ctpop(mask)


@native(types.int64, _emit_list_in_range)
def list_in_range(labels: np.ndarray, start: int, first: int, span: int, rows: np.ndarray, at: int) -> int:
    """Write from `rows[at]` those of eight rows with `first <= label < first + span`, and count them.

    The places after them, up to `at + 8`, may be overwritten.
    """
    offsets = labels[start : start + LANES].astype(np.int64) - first
    found = start + np.flatnonzero((offsets >= 0) & (offsets < span))
    rows[at : at + len(found)] = found
    return len(found)
