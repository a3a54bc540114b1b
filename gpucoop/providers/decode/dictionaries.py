"""A block decodes small dictionaries into shared memory, once for all of its rows."""

from dataclasses import replace
from typing import Any

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import shared_array
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.dtypes import int32
from gpucoop.builder.syntax.functions import func
from gpucoop.encodings.base import Column, Slice
from gpucoop.encodings.dictionaries import capacity_of, fitting
from gpucoop.encodings.sources import plain_column


def in_shared_memory(column: Column) -> Column:
    """The whole block calls this."""
    cached = set(map(id, fitting(column)))

    def rewrite(node: Any) -> Any:
        changes = {name: rewrite(child) for name, child in node.inputs().items()}
        if id(node) in cached:
            changes["values"] = _decoded(node.values, capacity_of(node))
        return replace(node, **changes)

    result: Column = rewrite(column)
    if cached:
        this_block().sync()
    return result


@func
def _decoded(values: Column, capacity: Any) -> Column:
    block, count = this_block(), values.num_rows
    data = shared_array(capacity, values.dtype)
    flags = shared_array(capacity, dtypes.bool) if values.has_nulls else None
    for number in range(block.rank(), int32(count), block.count()):
        data[number], is_valid = values.row_at(number)
        if flags is not None:
            flags[number] = is_valid
    return Slice(values.dtype, plain_column(data, flags), 0, count)
