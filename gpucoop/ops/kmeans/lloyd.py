"""Lloyd's iteration for the estimator, over rows that come in pieces from Python."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

import gpucoop as gp
from gpucoop.builder.lazy import host
from gpucoop.jit.arguments import Const
from gpucoop.jit.routine import Routine
from gpucoop.metrics import COSINE
from gpucoop.ops.batches import ROW_STEP, as_input
from gpucoop.ops.copy import copy_views
from gpucoop.ops.kmeans.points import Points
from gpucoop.ops.kmeans.refilling import FarRows, refill
from gpucoop.ops.kmeans.summing import bytes_per_row, sum_rows
from gpucoop.ops.nearest import nearest
from gpucoop.ops.nearest.arguments import Search
from gpucoop.runtime.calls import Call
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.views import ArrayView

_BYTES_OF_RESULTS = 12  # A row's label, and at times its distance.


@dataclass(frozen=True)
class Piece:
    """Some rows on the device. The fields are those of `Points`, without the batch axis."""

    x: ArrayView
    weights: ArrayView | None = None
    scales: ArrayView | None = None

    def __len__(self) -> int:
        return self.x.shape[0]

    @property
    def arrays(self) -> dict[str, ArrayView]:
        return {name: each for name, each in vars(self).items() if each is not None}

    def cut(self, start: int, count: int) -> "Piece":
        return Piece(**{name: each.sliced(0, start, count) for name, each in self.arrays.items()})


Pieces: TypeAlias = Callable[[], Iterable[Piece]]
"""Goes through the rows in order. Each piece lasts until the next, and none outgrows the first."""

_BATCHED = ("x", "weights", "scales", "labels", "centroids", "sums", "moves", "scores")


def _batched(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: as_input(each, each.ndim) for name, each in arrays.items() if name in _BATCHED}


@Routine
def _one_op(name: Const, fields: dict[str, Any], spherical: Const) -> None:
    host.op(name, **fields | _batched(fields), spherical=spherical)


def run_op(call: Call, name: str, **fields: Any) -> None:
    """Run one op on the arrays of a single problem, which lack the batch axis."""
    spherical = fields.pop("spherical", False)  # Among the fields, it would be a run-time value.
    given = {field: each for field, each in fields.items() if each is not None}
    _one_op.run(call, name, given, spherical)


@Routine
def _sum_rows(points: dict[str, Any], labels: Any, sums: Any, search: Search) -> None:
    sum_rows(Points(**_batched(points)), as_input(labels, 1), as_input(sums, 2), search)


@Routine
def pick_seeds(points: dict[str, Any], seeds: Any, key: int, method: Const, search: Search) -> None:
    from gpucoop.ops.kmeans.seeding import seed

    seed(Points(**_batched(points)), as_input(seeds, 2), key, method, search)


@Routine
def count_labels(labels: Any, counts: Any) -> None:
    """Add to the first of two rows of counts. The second is workspace."""
    gp.algorithms.histogram(labels, counts.shape[1], out=counts[1])
    gp.algorithms.reduce(counts.T, out=counts[0])


def zeros(call: Call, shape: tuple[int, ...], dtype: Any) -> ArrayView:
    call.clear(view := call.allocate(shape, dtype))
    return view


class Lloyd:
    """Lloyd's iteration on one device, which moves the centroids in place.

    Half of the workspace limit is for the search, and a quarter for what a piece needs per row.
    """

    def __init__(self, call: Call, search: Search, pieces: Pieces, centroids: ArrayView) -> None:
        self.centroids, self.is_spherical = centroids, search.metric == COSINE
        self._call, self._search, self._pieces = call, search, pieces

    def assignments(self) -> Iterator[tuple[int, Piece, ArrayView]]:
        """The number of each piece's first row, the piece, and its labels."""
        first, buffer, options = 0, None, self._search.half()._asdict()
        for piece in self._short_pieces():
            buffer = buffer or self._call.allocate((len(piece),), np.int32)
            out = (labels := buffer.sliced(0, 0, len(piece))), None
            nearest.within(self._call)(piece.x, self.centroids, distances=False, out=out, **options)
            yield first, piece, labels
            first += len(piece)

    def _short_pieces(self) -> Iterator[Piece]:
        row_bytes = _BYTES_OF_RESULTS + bytes_per_row(self.centroids.shape[1])
        rows = self._search.workspace_limit // 4 // row_bytes
        most_rows = max(rows - rows % ROW_STEP, ROW_STEP)
        for whole in self._pieces():
            yield from (whole.cut(start, most_rows) for start in range(0, len(whole), most_rows))

    def sums(self) -> ArrayView:
        """For each centroid, the weighted sum of the rows nearest to it, and then their weight."""
        k, features = self.centroids.shape
        sums = zeros(self._call, (k, features + 1), np.float64)
        for _, piece, labels in self.assignments():
            _sum_rows.run(self._call, piece.arrays, labels, sums, self._search)
        return sums

    def farthest(self, count: int) -> FarRows:
        """Up to so many of the rows that lie farthest from their centroids."""
        from gpucoop.ops.kmeans.far_rows import far_rows

        found = FarRows(np.empty((0, self.centroids.shape[1] + 3)), count)
        for piece in self._short_pieces():
            arguments = piece.arrays, self.centroids, min(count, len(piece)), self._search.half()
            table = self._call.read(far_rows.run(self._call, *arguments))
            found = FarRows.combined([found, FarRows(table, count)])
        return found

    def step(self) -> np.ndarray[Any, Any]:
        """Gives the squared moves, with NaN for a cluster that no row could refill."""
        call, sums, centroids = self._call, self.sums(), self.centroids
        if not call.read(sums.sliced(1, centroids.shape[1], 1)).all():
            totals = call.read(sums)
            refill(totals, call.read(centroids), self.farthest, self.is_spherical)
            copy_views(call, sums, view_of(totals))
        moves = call.allocate(centroids.shape[:1], np.float64)
        arrays = {"sums": sums, "centroids": centroids, "moves": moves}
        run_op(call, "kmeans.move", **arrays, spherical=self.is_spherical)
        return call.read(moves)
