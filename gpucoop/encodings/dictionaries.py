"""Which of a tree's dictionaries fit in a block's shared memory."""

from gpucoop.encodings.base import Column
from gpucoop.encodings.lookups import Dictionary

BUDGET = 36 * 1024
"""The bytes for all dictionaries of a tree: 4096 values of 64 bits, with their validity."""


def _dictionaries(column: Column) -> list[Dictionary]:
    """The encoded ones that every row goes through."""
    found = (node for node in column.aligned() if isinstance(node, Dictionary))
    return [each for each in found if each.values.is_encoded]


def capacity_of(dictionary: Dictionary) -> int | None:
    count = None if dictionary.values.has_fields else dictionary.values.num_rows
    return max(count, 1) if isinstance(count, int) else dictionary.at_most


def fitting(column: Column) -> list[Dictionary]:
    chosen: list[Dictionary] = []
    free = BUDGET
    for each in _dictionaries(column):
        size = (capacity_of(each) or BUDGET + 1) * (each.dtype.itemsize + each.values.has_nulls)
        if size <= free:
            chosen, free = [*chosen, each], free - size
    return chosen


def cached_values(column: Column) -> int:
    return sum(capacity_of(each) or 0 for each in fitting(column))


def left_out(column: Column) -> list[Dictionary]:
    """The encoded dictionaries that would be decoded again for each row."""
    cached = set(map(id, fitting(column)))
    return [each for each in _dictionaries(column) if id(each) not in cached]
