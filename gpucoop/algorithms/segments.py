"""Ragged segments of a row, given by the offsets at which they start and the last one ends."""

from typing import Any, NamedTuple

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.sources import Integer
from gpucoop.algorithms.tiles import THREADS, Tiling
from gpucoop.errors import InvalidTypeError
from gpucoop.ops.arguments import require, shown


class Segments(NamedTuple):
    offsets: gp.Array
    heads: gp.Array
    """For each item, and for the row's end, whether a segment starts there."""
    is_bad: gp.Array
    """Its one element says that the offsets are wrong, which the device has then reported."""

    @classmethod
    def of(cls, offsets: Any, length: Integer) -> "Segments | None":
        if offsets is None:
            return None
        is_array = isinstance(offsets, gp.Array) and offsets.ndim == 1
        if not is_array or offsets.dtype.is_float or offsets.dtype is gp.bool:
            raise InvalidTypeError(f"offsets is a 1-d array of integers; got {shown(offsets)}")
        require(offsets.shape[0] > 0, "offsets has one more item than there are segments; got none")
        memory = gp.zeros(length + 2, gp.bool)
        segments = cls(offsets, memory[: length + 1], memory[length + 1 :])
        mark_heads[gp.ceil_divide(offsets.shape[0], THREADS), THREADS](segments)
        return segments

    @property
    def count(self) -> Any:
        return self.offsets.shape[0] - 1

    def heads_of(self, tiling: Tiling, start: Integer) -> Any:
        return coop.load(tiling.group(), self.heads, tiling.items, start=start, oob_default=True)

    @gp.func
    def holding(self, place: Integer) -> Any:
        """The number of the segment that holds an item."""
        low, high = 0, self.count
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.offsets[middle] <= place else (low, middle)
        return low


@gp.kernel
def mark_heads(segments: Segments) -> None:
    offsets, i, length = segments.offsets, coop.this_grid().rank(), len(segments.heads) - 1
    if i >= len(offsets):
        return
    own, is_last = offsets[i], i == segments.count
    is_right: Any = (offsets[i - 1] <= own if i else own == 0) and (own == length or not is_last)
    if not is_right:
        segments.is_bad[0] = True
    assert is_right, f"offsets ascend from 0 to the length, {length}; got {own} at {i}"
    if 0 <= own <= length:
        segments.heads[own] = True
