"""A block decodes small dictionaries into shared memory, once for all of its rows."""

from dataclasses import replace
from typing import Any

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import shared_array
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Column, Dictionary, length_of
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.dtypes import int32
from gpucoop.builder.syntax.functions import func
from gpucoop.providers.codec.rows import row_at

BUDGET = 36 * 1024
"""The bytes for all dictionaries of a tree: 4096 values of 64 bits, with their validity."""


def _dictionaries(column: Column) -> list[Dictionary]:
    """The encoded ones that every row goes through."""
    found = (node for node in trees.aligned(column) if isinstance(node, Dictionary))
    return [each for each in found if trees.is_encoded(each.values)]


def _capacity(dictionary: Dictionary) -> int | None:
    count = None if trees.has_fields(dictionary.values) else length_of(dictionary.values)
    return max(count, 1) if isinstance(count, int) else dictionary.at_most


def _cached(column: Column) -> list[Dictionary]:
    chosen: list[Dictionary] = []
    free = BUDGET
    for each in _dictionaries(column):
        size = (_capacity(each) or BUDGET + 1) * (
            each.dtype.itemsize + trees.has_nulls(each.values)
        )
        if size <= free:
            chosen, free = [*chosen, each], free - size
    return chosen


def cached_values(column: Column) -> int:
    return sum(_capacity(each) or 0 for each in _cached(column))


def left_out(column: Column) -> list[Dictionary]:
    """The encoded dictionaries that would be decoded again for each row."""
    cached = set(map(id, _cached(column)))
    return [each for each in _dictionaries(column) if id(each) not in cached]


def in_shared_memory(column: Column) -> Column:
    """The whole block calls this."""
    cached = set(map(id, _cached(column)))

    def rewrite(node: Any) -> Any:
        changes = {name: rewrite(child) for name, child in node.inputs().items()}
        if id(node) in cached:
            changes["values"] = _decoded(node.values, _capacity(node))
        return replace(node, **changes)

    result: Column = rewrite(column)
    if cached:
        this_block().sync()
    return result


@func
def _decoded(values: Column, capacity: Any) -> Column:
    block, count = this_block(), length_of(values)
    data = shared_array(capacity, values.dtype)
    flags = shared_array(capacity, dtypes.bool) if trees.has_nulls(values) else None
    for number in range(block.rank(), int32(count), block.count()):
        data[number], is_valid = row_at(values, number)
        if flags is not None:
            flags[number] = is_valid
    return trees.Slice(values.dtype, trees.plain_column(data, flags), 0, count)
