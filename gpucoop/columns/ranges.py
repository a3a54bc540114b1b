"""Some rows of a column, as runs in ascending order."""

from typing import NamedTuple

import numpy as np

from gpucoop.formats.alike import Numbers, counting, starts_of


class Overlaps(NamedTuple):
    """Each piece that a chunk and a range have in common."""

    chunks: Numbers
    ranges: Numbers
    offsets: Numbers
    """Where the piece starts in its chunk."""
    lengths: Numbers
    rows: Numbers
    """Where it starts among the rows of the ranges."""


class Ranges:
    __slots__ = ("_rows", "length", "lengths", "starts", "stops")

    def __init__(self, starts: Numbers, lengths: Numbers) -> None:
        self.starts, self.lengths, self.stops = starts, lengths, starts + lengths
        self._rows, self.length = starts_of(lengths), int(lengths.sum())

    @classmethod
    def of(cls, start: int, length: int) -> "Ranges":
        return cls(np.array([start]), np.array([length]))

    def overlaps(self, starts: Numbers, lengths: Numbers) -> Overlaps:
        """The pieces are in the order of the chunks, and none is empty."""
        stops = starts + lengths
        first = self.stops.searchsorted(starts, "right")
        chunks, places = counting(np.maximum(self.starts.searchsorted(stops) - first, 0))
        ranges, starts = first[chunks] + places, starts[chunks]
        low = np.maximum(starts, self.starts[ranges])
        lengths = np.minimum(stops[chunks], self.stops[ranges]) - low
        rows = low + (self._rows - self.starts)[ranges]
        found = Overlaps(chunks, ranges, low - starts, lengths, rows)
        return found if lengths.all() else Overlaps(*(each[lengths > 0] for each in found))

    def touched(self, starts: Numbers, lengths: Numbers) -> Numbers:
        """The numbers of the chunks that have any of the rows."""
        if len(self.starts) != 1:
            return np.unique(self.overlaps(starts, lengths).chunks)
        low, high = np.maximum(starts, self.starts), np.minimum(starts + lengths, self.stops)
        return np.flatnonzero(low < high)

    def holds(self, starts: Numbers, lengths: Numbers) -> bool:
        """Whether it is one range, in which all of these chunks lie, and none is empty."""
        if len(self.starts) != 1 or not len(starts):
            return False
        return bool(
            ((starts >= self.starts) & (starts + lengths <= self.stops) & (lengths > 0)).all()
        )

    def within(self, inner: "Ranges") -> "Ranges":
        """Some of its rows, given by their numbers among those."""
        found = inner.overlaps(self._rows, self.lengths)
        return Ranges(self.starts[found.chunks] + found.offsets, found.lengths)
