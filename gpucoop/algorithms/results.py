"""Makes the results of an algorithm, or lets it write to `out`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gpucoop as gp
from gpucoop import coop, host
from gpucoop.algorithms.arguments import checked_out
from gpucoop.algorithms.sources import Form, Integer
from gpucoop.algorithms.tiles import THREADS


@contextmanager
def results(
    out: Any, form: Form, shape: Sequence[Integer], *read: Any, is_bad: gp.Array | None = None
) -> Iterator[tuple[Any, tuple[gp.Array, ...]]]:
    """Gives the user's results, and 2-d arrays whose contents are in those afterwards.

    `read` has the arguments, which `out` may overlap. If the device sets `is_bad`, `out` stays.
    """
    if out is None:
        arrays = [gp.empty(shape, dtype) for dtype in form.dtypes]
        yield form.pack(arrays), tuple(map(host.as_rows, arrays))
        return
    rows, buffered = [], []
    for array in checked_out(out, form, shape):
        can_write = is_bad is None and _is_apart(array, read)
        if not can_write or (view := host.as_rows(array, copy=False)) is None:
            view = host.as_rows(buffer := gp.empty_like(array))
            buffered.append((array, buffer))
        rows.append(view)
    yield out, tuple(rows)
    for array, buffer in buffered:
        if is_bad is not None:
            launch = restore[gp.ceil_divide(buffer.size, THREADS), THREADS]
            launch(host.as_rows(buffer), host.as_rows(array), is_bad)
        array[()] = buffer


def _is_apart(array: gp.Array, other: Any) -> bool:
    if isinstance(other, tuple):
        return all(_is_apart(array, each) for each in other)
    return not isinstance(other, gp.Array) or host.guard(host.overlap(array, other) == 0)


@gp.kernel
def restore(buffer: gp.Array, old: gp.Array, is_bad: gp.Array) -> None:
    place = coop.this_grid().rank()
    if is_bad[0] and place < buffer.size:
        buffer[divmod(place, buffer.shape[1])] = old[divmod(place, buffer.shape[1])]
