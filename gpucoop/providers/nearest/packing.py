"""Packs long, misaligned rows before a search, which would load each of them many times."""

from typing import Any, NamedTuple

from gpucoop.builder import host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.dtypes import DType
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer
from gpucoop.dialects.arrays import facts_of
from gpucoop.dialects.attributes import value_of
from gpucoop.dialects.facts import Facts
from gpucoop.dialects.tile.searches import NearestOp
from gpucoop.metrics import LEAST_WORKSPACE_LIMIT
from gpucoop.providers.copy.normal_form import emit_copy
from gpucoop.providers.nearest.base import Problem
from gpucoop.rounding import ceil_divide
from gpucoop.target import SECTOR_BYTES, WIDEST_ACCESS_BYTES

_MOST_BYTES = 2**30
"""The largest buffer whose strides are sure to fit 32 bits."""


class Buffer(NamedTuple):
    """The size of the buffer for a piece of x. Each row starts at a sector."""

    batches: Integer
    rows: Integer
    row_bytes: Integer

    @staticmethod
    def room(x: Array, limit: Integer) -> Integer:
        """How many rows fit in half of the workspace."""
        return math.minimum((limit - LEAST_WORKSPACE_LIMIT) // 2, _MOST_BYTES) // packed_row_bytes(
            x, x.dtype
        )

    @classmethod
    def of(cls, x: Array, limit: Integer) -> "Buffer":
        room, rows = math.maximum(cls.room(x, limit), 1), math.maximum(x.shape[1], 1)
        return cls(
            math.clamp(room // rows, 1, x.shape[0]),
            math.minimum(rows, room),
            packed_row_bytes(x, x.dtype),
        )

    @property
    def bytes(self) -> Integer:
        return self.batches * self.rows * self.row_bytes


def packed_row_bytes(x: Array, dtype: DType) -> Integer:
    """What a row of x takes in this type, if each starts at a sector."""
    return math.maximum(ceil_divide(x.shape[2] * dtype.itemsize, SECTOR_BYTES), 1) * SECTOR_BYTES


def search_in_pieces(op: NearestOp, problem: Problem) -> None:
    """Packs x a piece at a time, and emits a new op with the same provider for each."""
    size, limit = Buffer.of(problem.x, problem.workspace_limit), problem.workspace_limit
    left_out = "packs_rows", "dense_rows", "refused"
    options = {name: value_of(each) for name, each in op.attributes.items() if name not in left_out}
    options["workspace"] = math.maximum(limit - size.bytes, LEAST_WORKSPACE_LIMIT)
    _search_each(problem, size, options | {"metric": problem.metric})


@func
def _search_each(problem: Problem, size: Buffer, options: dict[str, Any]) -> None:
    x, centroids, (labels, distances, _) = problem.x, problem.centroids, problem.outputs
    pitch = size.row_bytes // x.dtype.itemsize
    buffer = host.allocate((size.batches, size.rows, pitch), x.dtype)
    facts = Facts(WIDEST_ACCESS_BYTES, facts_of(x.ssa).small)
    for batch in range(0, x.shape[0], size.batches):
        # A lone x serves every batch at once, and lone centroids every piece.
        batches = slice(batch, select(x.shape[0] == 1, labels.shape[0], batch + size.batches))
        own = centroids[select(centroids.shape[0] == 1, 0, batch) : batches.stop]
        for row in range(0, x.shape[1], size.rows):
            piece = x[batches, row : row + size.rows]
            packed = host.view(buffer, piece.shape, (size.rows * pitch, pitch, 1), facts=facts)
            emit_copy(packed, piece)
            part = batches, slice(row, row + size.rows)
            results = {
                "labels": labels[part],
                "distances": None if distances is None else distances[part],
            }
            host.op("tile.nearest", x=packed, centroids=own, **results, **options)
