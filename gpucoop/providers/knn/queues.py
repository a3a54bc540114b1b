"""What the search of a sample and its ranking hand to each other, for each query."""

from typing import NamedTuple

from gpucoop.builder import host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import DType, float64, int32
from gpucoop.builder.tiles import accesses
from gpucoop.builder.tiles import arithmetic as tile
from gpucoop.builder.tiles.values import Tile
from gpucoop.builder.values import Integer
from gpucoop.providers.matrices.base import ProblemShape

COUNT, IS_COMPLETE, ARRIVALS = _STATES = range(3)


class Queues(NamedTuple):
    columns: Array
    """The candidates: (batch, query, place)."""
    states: Array
    """(field, batch, query). `IS_COMPLETE` says that the search has missed no candidate."""
    has_long_row: Array
    """Its one element says that no search is complete, as the corpus has a row out of range."""
    bounds: Array
    """The k-th distance in the latest sample, without its root; NaN if that had too few rows."""

    @staticmethod
    def bytes_per_row(capacity: Integer) -> Integer:
        return (capacity + len(_STATES) + 1) * int32.itemsize + float64.itemsize

    @classmethod
    def allocate(cls, size: ProblemShape, capacity: Integer) -> "Queues":
        shape = len(_STATES), size.batches, size.rows
        host.clear(words := host.allocate([shape[0] * shape[1] * shape[2] + 1], int32))
        columns, bounds = (
            host.allocate((*size[:2], capacity), int32),
            host.allocate(size[:2], float64),
        )
        return cls(columns, host.view(words, shape, offset=1), words[:1], bounds)

    def load_bounds(
        self, group: Group, batch: Integer, row: Integer, rows: int, dtype: DType
    ) -> Tile:
        return accesses.load(group, self.bounds[batch].tile(row), (rows, 1)).astype(dtype)

    def expect(self, batch: Integer, row: Integer, limits: Tile) -> None:
        """Notes which of these queries have a limit for their scores, and so will be complete."""
        accesses.store(self.states[IS_COMPLETE, batch].tile(row), tile.map(math.isfinite, limits))

    def append(
        self, batch: Integer, row: Integer, scores: Tile, limits: Tile, first: Integer
    ) -> None:
        own = self.columns[batch, row:], self.states[COUNT, batch, row:]
        tile.enqueue(*own, scores, limits, first)
