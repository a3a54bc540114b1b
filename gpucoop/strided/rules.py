"""What makes a copy invalid. The verifier, the running program and `gp.copyto` all ask here."""

from collections.abc import Collection, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucoop.target import MAX_PITCH_BYTES

_MOST_WORK = 100_000
"""The steps after which the search for an overlap, which is NP-complete, is cut off."""
_SOME_ADDRESS = 1 << 62


def shape_problem(
    destination: Sequence[int | None], source: Sequence[int | None], fixed: Collection[int] = ()
) -> str | None:
    """Why the source cannot be broadcast to the destination. None is an unknown extent.

    The `fixed` axes of the source are not broadcast, even if their extent is 1.
    """
    extra = len(source) - len(destination)
    for axis, given in enumerate(source):
        wanted = destination[axis - extra] if axis >= extra else 1
        if given != wanted and None not in (given, wanted) and (given != 1 or axis in fixed):
            shapes = f"{_written(source)} to {_written(destination)}"
            hint = "; only a constant 1 is broadcast" if given == 1 else ""
            return f"cannot copy {shapes}: " + (
                f"axis {axis - extra} has the extent {wanted} in the destination, "
                f"and {given} in the source{hint}"
                if axis >= extra
                else f"the destination lacks axis {axis} of the source, whose extent is {given}"
            )
    return None


def _written(shape: Sequence[int | None]) -> str:
    return str(tuple(shape)).replace("None", "?")


def subset_problem(
    axis: int, offset: int | None, size: int | None, step: int | None, extent: int | None
) -> str | None:
    """Why a slice does not lie in its axis, as far as that can be told from the known numbers."""
    if size is not None and size < 0:
        return f"an extent cannot be negative; got {size} on axis {axis}"
    if not size or offset is None or step is None or extent is None:
        return None
    if not all(0 <= end < extent for end in (offset, offset + (size - 1) * step)):
        steps = "" if step == 1 else f", in steps of {step},"
        return f"{size} elements from {offset} on{steps} do not fit axis {axis} with size {extent}"
    return None


def extents_problem(shape: Sequence[int]) -> str | None:
    for axis, extent in enumerate(shape):
        if extent < 0:
            return subset_problem(axis, None, extent, None, None)
    return None


class Footprint(NamedTuple):
    """The memory of an array. The address, the strides and the size have one unit."""

    address: int
    shape: Sequence[int]
    strides: Sequence[int]
    size: int = 1

    @property
    def bounds(self) -> tuple[int, int]:
        if 0 in self.shape:
            return self.address, self.address
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = (sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
        return self.address + low, self.address + high + self.size

    def as_array(self) -> NDArray[Any]:
        """An array to reason about. Its memory is not there."""
        interface = {
            "data": (_SOME_ADDRESS + self.address, True),
            "shape": tuple(self.shape),
            "strides": tuple(self.strides),
            "typestr": f"|S{self.size}",  # NumPy 2.1.0 crashes on V without a "descr".
            "version": 3,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))


def view_problem(view: Footprint, whole: Footprint) -> str | None:
    """Why a view does not lie between the lowest and the highest element of its array."""
    if problem := extents_problem(view.shape):
        return problem
    (low, high), (start, end) = view.bounds, whole.bounds
    if low == high or (start <= low and high <= end):
        return None
    return (
        f"a view of the shape {tuple(view.shape)} and the strides {tuple(view.strides)} at "
        f"{view.address} does not fit an array of the shape {tuple(whole.shape)} and the strides "
        f"{tuple(whole.strides)}"
    )


def may_overlap(first: Footprint, second: Footprint) -> bool:
    """Whether two arrays share memory. It also holds where the answer is too hard to find."""
    return bool(np.may_share_memory(first.as_array(), second.as_array(), _MOST_WORK))  # type: ignore[arg-type]


def self_overlap_problem(shape: Sequence[int], strides: Sequence[int], size: int = 1) -> str | None:
    """Why a destination would have some memory written twice."""
    if 0 in shape or _is_nested(shape, strides, size):
        return None
    for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
        inner = Footprint(0, shape[axis + 1 :], strides[axis + 1 :], size)
        later = Footprint(stride, (extent - 1, *inner.shape), strides[axis:], size)
        if extent > 1 and may_overlap(inner, later):
            return (
                f"the destination overlaps itself along axis {axis}; it has the shape "
                f"{tuple(shape)} and the strides {tuple(strides)}"
                + ("" if size == 1 else f", in bytes, for elements of {size}")
            )
    return None


def _is_nested(shape: Sequence[int], strides: Sequence[int], reach: int) -> bool:
    """Whether each axis steps over all that the shorter strides reach, as nearly all do."""
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and stride < reach:
            return False
        reach += (extent - 1) * stride
    return True


def pitch_problem(shape: Sequence[int], strides: Sequence[int], size: int) -> str | None:
    """Why the driver would refuse one side of a memcpy, whose last axis has stride 1."""
    if len(shape) < 2:
        return None
    pitch, width = strides[-2] * size, shape[-1] * size
    if not width <= pitch <= MAX_PITCH_BYTES:
        return f"a pitch lies between the width, {width}, and {MAX_PITCH_BYTES} bytes; got {pitch}"
    if len(shape) == 3 and (strides[0] % strides[1] or strides[0] // strides[1] < shape[1]):
        return (
            f"slices lie a whole number of rows apart, at least {shape[1]} of {pitch} bytes; "
            f"got {strides[0] * size} bytes"
        )
    return None
