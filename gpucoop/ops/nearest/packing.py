"""Packs long, misaligned rows before a search, which would load each of them many times."""

from itertools import product

from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.dialects.tile.searches import LEAST_WORKSPACE_LIMIT
from gpucoop.jit.library import Runner
from gpucoop.ops.batches import sliced
from gpucoop.ops.copy import copy_views
from gpucoop.ops.nearest.programs import Search, has_aligned_rows, has_long_rows, run_search
from gpucoop.runtime.views import ArrayView
from gpucoop.target import SECTOR_BYTES

_CENTROIDS_AT_A_TIME = 128


def nearest_views(
    runner: Runner,
    search: Search,
    x: ArrayView,
    centroids: ArrayView,
    labels: ArrayView,
    distances: ArrayView | None,
) -> None:
    """Each array has one batch axis, whose extent may be 1 in an input."""
    buffer = _buffer_for(runner, search, x) if _gains(runner, search, x, centroids) else None
    if buffer is None:
        run_search(runner, search, x, centroids, labels, distances)
        return
    search = search._replace(workspace_limit=search.workspace_limit - buffer.layout.high)
    (batches, rows, _), (total_batches, total_rows, features) = buffer.shape, x.shape
    for batch, row in product(range(0, total_batches, batches), range(0, total_rows, rows)):
        # A lone x serves every batch at once.
        box = batch, batches if total_batches > 1 else labels.shape[0], row, rows
        piece = _cut(x, *box)
        packed = sliced(_cut(buffer, 0, piece.shape[0], 0, piece.shape[1]), 2, 0, features)
        copy_views(runner, packed, piece)
        own = centroids if centroids.shape[0] == 1 else sliced(centroids, 0, *box[:2])
        run_search(
            runner, search, packed, own, _cut(labels, *box), distances and _cut(distances, *box)
        )


def _gains(runner: Runner, search: Search, x: ArrayView, centroids: ArrayView) -> bool:
    is_fused = search.provider != "unfused" and runner.device.target.has_mma
    is_reread = has_long_rows(x) and centroids.shape[1] > _CENTROIDS_AT_A_TIME
    return is_fused and is_reread and not has_aligned_rows(x)


def _buffer_for(runner: Runner, search: Search, x: ArrayView) -> ArrayView | None:
    """It takes up to half of the workspace. None if that holds no row."""
    (batches, rows, features), element = x.shape, x.layout.element
    pitch_bytes = ceil_divide(features * element.itemsize, SECTOR_BYTES) * SECTOR_BYTES
    room = (search.workspace_limit - LEAST_WORKSPACE_LIMIT) // 2 // pitch_bytes
    if not room:
        return None
    shape = min(batches, max(room // rows, 1)), min(rows, room), pitch_bytes // element.itemsize
    return runner.allocate(shape, element)


def _cut(view: ArrayView, batch: int, batches: int, row: int, rows: int) -> ArrayView:
    return sliced(sliced(view, 0, batch, batches), 1, row, rows)
