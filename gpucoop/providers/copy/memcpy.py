"""Copies that one call of the driver describes."""

from typing import ClassVar

from gpucoop.builder import host
from gpucoop.builder.arrays import Array
from gpucoop.providers.copy.base import Copy, CopyProvider
from gpucoop.strided.traits import with_unit_axis


class Memcpy(CopyProvider):
    name = "memcpy"
    host_sides = (0, 1)
    rank: ClassVar[int] = 1

    def why_cannot_copy(self, copy: Copy) -> str | None:
        if not isinstance(copy.source, Array):
            return "the source is a scalar"
        if copy.casts:
            return "a memcpy cannot cast"
        if copy.traits.source_run:
            return "the two sides are contiguous along different axes"
        if (rank := len(with_unit_axis(copy.known_axes))) != self.rank:
            return f"as a memcpy, this copy would be {rank}-d"
        if not copy.traits.pitched:
            return "the strides are not known to obey the driver's pitch rules"
        return None

    def slowness(self, copy: Copy) -> str | None:
        if self.rank > 1 and not copy.host_sides:
            return "within the device, a kernel is faster"
        if copy.traits.misaligned:
            return "the driver is slow on a long run that is not known to start on 16 bytes"
        return "the driver is slow on many narrow rows" if copy.traits.narrow else None

    def copy(self, copy: Copy) -> None:
        assert isinstance(copy.source, Array)
        shape, written, read = zip(*with_unit_axis(copy.axes()), strict=True)
        host.memcpy(
            host.view(copy.destination, shape, written), host.view(copy.source, shape, read)
        )


class Memcpy2d(Memcpy):
    name = "memcpy_2d"
    rank = 2


class Memcpy3d(Memcpy):
    name = "memcpy_3d"
    rank = 3
