"""Packs long, misaligned rows before a search, which would load each of them many times."""

from collections.abc import Iterator
from itertools import product

from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.dialects.tile.searches import LEAST_WORKSPACE_LIMIT
from gpucoop.jit.library import Runner
from gpucoop.ops.batches import sliced
from gpucoop.ops.copy import copy_views
from gpucoop.ops.nearest.programs import Search, has_aligned_rows, has_long_rows, search_kind
from gpucoop.runtime.views import ArrayView, Layout, layout_of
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
    views = [x, centroids, labels] + ([] if distances is None else [distances])
    is_reread = has_long_rows(x) and centroids.shape[1] > _CENTROIDS_AT_A_TIME
    if is_reread and not has_aligned_rows(x) and (layout := _buffer_layout(search, x)):
        lean = search._replace(workspace_limit=search.workspace_limit - layout.high)
        _, packed = next(_pieces(views, x.at(0, layout)))
        if runner.provider_of(search_kind(lean, *packed)) != "unfused":
            for piece, packed in _pieces(views, runner.allocate(layout.shape, layout.element)):
                copy_views(runner, packed[0], piece)
                _run(runner, lean, packed)
            return
    _run(runner, search, views)


def _run(runner: Runner, search: Search, views: list[ArrayView]) -> None:
    runner.run(search_kind(search, *views), [search.workspace_limit, *views])


def _buffer_layout(search: Search, x: ArrayView) -> Layout | None:
    """It takes up to half of the workspace. None if that holds no row."""
    (batches, rows, features), element = x.shape, x.layout.element
    pitch_bytes = ceil_divide(features * element.itemsize, SECTOR_BYTES) * SECTOR_BYTES
    room = (search.workspace_limit - LEAST_WORKSPACE_LIMIT) // 2 // pitch_bytes
    shape = min(batches, max(room // rows, 1)), min(rows, room), pitch_bytes // element.itemsize
    return layout_of(element, shape) if room else None


def _pieces(
    views: list[ArrayView], buffer: ArrayView
) -> Iterator[tuple[ArrayView, list[ArrayView]]]:
    """Each piece of x, and the views for its search, with the buffer in its place."""
    x, centroids, *results = views
    (batches, rows, _), (all_batches, all_rows, features) = buffer.shape, x.shape
    for batch, row in product(range(0, all_batches, batches), range(0, all_rows, rows)):
        # A lone x serves every batch at once.
        box = batch, batches if all_batches > 1 else results[0].shape[0], row, rows
        piece = _cut(x, *box)
        packed = sliced(_cut(buffer, 0, piece.shape[0], 0, piece.shape[1]), 2, 0, features)
        own = centroids if centroids.shape[0] == 1 else sliced(centroids, 0, *box[:2])
        yield piece, [packed, own, *(_cut(each, *box) for each in results)]


def _cut(view: ArrayView, batch: int, batches: int, row: int, rows: int) -> ArrayView:
    return sliced(sliced(view, 0, batch, batches), 1, row, rows)
