"""Which of a tree's dictionaries fit in a block's shared memory."""

from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Column, Dictionary, length_of

BUDGET = 36 * 1024
"""The bytes for all dictionaries of a tree: 4096 values of 64 bits, with their validity."""


def _dictionaries(column: Column) -> list[Dictionary]:
    """The encoded ones that every row goes through."""
    found = (node for node in trees.aligned(column) if isinstance(node, Dictionary))
    return [each for each in found if trees.is_encoded(each.values)]


def capacity_of(dictionary: Dictionary) -> int | None:
    count = None if trees.has_fields(dictionary.values) else length_of(dictionary.values)
    return max(count, 1) if isinstance(count, int) else dictionary.at_most


def fitting(column: Column) -> list[Dictionary]:
    chosen: list[Dictionary] = []
    free = BUDGET
    for each in _dictionaries(column):
        size = (capacity_of(each) or BUDGET + 1) * (
            each.dtype.itemsize + trees.has_nulls(each.values)
        )
        if size <= free:
            chosen, free = [*chosen, each], free - size
    return chosen


def cached_values(column: Column) -> int:
    return sum(capacity_of(each) or 0 for each in fitting(column))


def left_out(column: Column) -> list[Dictionary]:
    """The encoded dictionaries that would be decoded again for each row."""
    cached = set(map(id, fitting(column)))
    return [each for each in _dictionaries(column) if id(each) not in cached]
