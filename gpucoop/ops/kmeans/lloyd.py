"""Lloyd's iteration for the estimator, over rows that come in pieces from Python."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

import gpucoop as gp
from gpucoop.builder.dtypes import float64
from gpucoop.builder.lazy import host
from gpucoop.jit.arguments import Const
from gpucoop.jit.routine import Routine
from gpucoop.metrics import LEAST_WORKSPACE_LIMIT
from gpucoop.ops.batches import as_input
from gpucoop.ops.copy import copy_views
from gpucoop.ops.kmeans.summing import SORT_BYTES_PER_ROW, add_rows
from gpucoop.ops.nearest import nearest
from gpucoop.ops.nearest.arguments import Search
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import ArrayView

_BYTES_PER_ROW = 4 + SORT_BYTES_PER_ROW  # With its label.
_ROW_STEP = 16
"""A piece of a multiple of this many rows leaves the next as aligned as the first."""


@dataclass(frozen=True)
class Piece:
    """Some rows on the device."""

    x: ArrayView
    weights: ArrayView | None = None

    def __len__(self) -> int:
        return self.x.shape[0]

    def cut(self, start: int, count: int) -> "Piece":
        return Piece(
            self.x.sliced(0, start, count), self.weights and self.weights.sliced(0, start, count)
        )


Pieces: TypeAlias = Callable[[], Iterable[Piece]]
"""Goes through the rows in order. Each piece lasts until the next, and none outgrows the first."""

_BATCHED = ("x", "weights", "labels", "centroids", "seeds", "moves", "scores")


@Routine
def _one_op(name: Const, fields: dict[str, Any]) -> None:
    batched = {n: as_input(each, each.ndim) for n, each in fields.items() if n in _BATCHED}
    host.op(name, **fields | batched)


def run_op(call: Call, name: str, **fields: Any) -> None:
    """Run one op on the arrays of a single problem, which lack the batch axis."""
    _one_op.run(call, name, {field: each for field, each in fields.items() if each is not None})


@Routine
def _new_sums(centroids: Any) -> Any:
    return host.op("kmeans.new_sums", (float64, 4), centroids=as_input(centroids, 2))[0]


@Routine
def _add_rows(points: dict[str, Any], labels: Any, sums: Any, workspace: int) -> None:
    batched = {name: as_input(each, each.ndim) for name, each in points.items()}
    add_rows(batched, as_input(labels, 1), sums.shape[2], sums, workspace)


@Routine
def count_labels(labels: Any, counts: Any) -> None:
    """Add to the first of two rows of counts. The second is workspace."""
    gp.algorithms.histogram(labels, counts.shape[1], out=counts[1])
    gp.algorithms.reduce(counts.T, out=counts[0])


def zeros(call: Call, shape: tuple[int, ...], dtype: Any) -> ArrayView:
    call.clear(view := call.allocate(shape, dtype))
    return view


def assign(call: Call, search: Search, x: ArrayView, centroids: ArrayView, out: ArrayView) -> None:
    nearest.within(call)(x, centroids, distances=False, out=(out, None), **search._asdict())


class Lloyd:
    """Lloyd's iteration on one device, which moves the centroids in place.

    Half of the workspace limit is for the search, and a quarter for what a piece needs per row.
    Rows that are narrower than the centroids are converted, a piece at a time.
    """

    def __init__(self, call: Call, search: Search, pieces: Pieces, centroids: ArrayView) -> None:
        self.centroids = centroids
        self._call, self._pieces = call, pieces
        self._piece_bytes = search.workspace_limit // 4
        half = max(search.workspace_limit // 2, LEAST_WORKSPACE_LIMIT)
        self._search = search._replace(workspace_limit=half)
        self._fingerprint: int | None = None

    def assignments(self) -> Iterator[tuple[int, Piece, ArrayView]]:
        """The number of each piece's first row, the piece, and its labels."""
        first, buffer = 0, None
        for piece in self._short_pieces():
            buffer = buffer or self._call.allocate((len(piece),), np.int32)
            labels = buffer.sliced(0, 0, len(piece))
            assign(self._call, self._search, piece.x, self.centroids, labels)
            yield first, piece, labels
            first += len(piece)

    def _short_pieces(self) -> Iterator[Piece]:
        features, element, buffer = self.centroids.shape[1], self.centroids.dtype, None
        for whole in self._pieces():
            is_narrow = whole.x.dtype != element
            rows = self._piece_bytes // (_BYTES_PER_ROW + is_narrow * features * element.itemsize)
            most_rows = max(rows - rows % _ROW_STEP, _ROW_STEP)
            for start in range(0, len(whole), most_rows):
                piece = whole.cut(start, most_rows)
                if is_narrow:
                    buffer = buffer or self._call.allocate(piece.x.shape, element)
                    copy_views(self._call, wide := buffer.sliced(0, 0, len(piece)), piece.x, "safe")
                    piece = Piece(wide, piece.weights)
                yield piece

    def sums(self) -> tuple[ArrayView, ArrayView]:
        """The sums of the rows nearest to each centroid, and a fingerprint of the labels."""
        call = self._call
        sums, fingerprint = _new_sums.run(call, self.centroids), zeros(call, (1,), np.int64)
        for first, piece, labels in self.assignments():
            points = {name: each for name, each in vars(piece).items() if each is not None}
            _add_rows.run(call, points, labels, sums, self._piece_bytes)
            run_op(call, "kmeans.fingerprint", labels=labels, first=first, total=fingerprint)
        return sums, fingerprint

    def step(self) -> tuple[np.ndarray[Any, Any], bool]:
        """Gives the squared moves, NaN for an empty cluster, and whether no label has changed.

        Atomics add in any order, so the centroids of equal labels need not be equal to the bit.
        """
        call, (sums, total) = self._call, self.sums()
        moves = call.allocate(self.centroids.shape[:1], np.float64)
        run_op(call, "kmeans.move", sums=sums, centroids=self.centroids, moves=moves)
        previous, self._fingerprint = self._fingerprint, call.read(total).item()
        return call.read(moves), previous == self._fingerprint
