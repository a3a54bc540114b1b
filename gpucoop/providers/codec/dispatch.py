"""Finds the chunk of a `codec.dispatch` that has a row, and branches on that chunk's tree."""

from collections.abc import Callable
from typing import Any, TypeVar

from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.codec.records import bound
from gpucoop.builder.codec.trees import Column, Dispatch
from gpucoop.builder.dtypes import int32, uint32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, cast
from gpucoop.dialects.codec.chunks import STOP, TREE

Result = TypeVar("Result")


@func
def chunk_of(column: Dispatch, row: Value) -> Value:
    """The directory has about an entry for each chunk, so the search seldom takes a second step."""
    entry = row >> (column.shift & 63)
    low, high = uint32(column.directory[entry]), uint32(column.directory[entry + 1])
    while low < high:
        middle = low + (high - low >> 1)
        is_before = column.table[middle, STOP].view(row.dtype) <= row
        low, high = select(is_before, middle + 1, low), select(is_before, high, middle)
    return cast(low, uint32)


def with_tree(
    column: Dispatch, record: Array, use: Callable[[Column], Result], branch: Callable[..., Any]
) -> Result:
    """What `use` gives for the tree of the record's chunk. `branch` is as `control.cond`."""
    number = int32(record[TREE])

    def among(low: int, high: int) -> Any:
        if high - low == 1:
            return use(bound(column.trees[low], record))
        middle = (low + high) // 2
        return branch(number < middle, lambda: among(low, middle), lambda: among(middle, high))

    result: Result = among(0, len(column.trees))
    return result
