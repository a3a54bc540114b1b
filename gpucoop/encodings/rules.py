"""Common rules of what is safe to decode. They serve plain numbers and run-time ones alike."""

from typing import Any, TypeAlias

from gpucoop.rounding import ceil_divide
from gpucoop.trees import INDEX_ROWS

Rule: TypeAlias = tuple[Any, ...]
"""A condition, and then the parts of the message for when it is false."""


def within(number: Any, most: Any) -> Any:
    return (number >= 0) & (number <= most)


def at_least(given: Any, needed: Any, things: str) -> Rule:
    return given >= needed, "its rows take ", needed, f" {things}; got ", given


def covers(index: Any, rows: Any) -> Rule:
    return at_least(index.shape[0], ceil_divide(rows, INDEX_ROWS) + 1, "entries of an index")


def equally_long(node: Any, first: str, second: str) -> Rule:
    a, b = (getattr(node, name).num_rows for name in (first, second))
    return a == b, f"`{first}` and `{second}` have the same length; got ", a, " and ", b


def has_values(node: Any) -> Rule:
    return (node.values.num_rows > 0) | (node.num_rows == 0), "it has rows and no values"
