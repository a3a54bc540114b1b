"""A copy through a packed array on the device, so that all is read before anything is written."""

from gpucoop.builder import host
from gpucoop.providers.copy.base import Copy, CopyProvider
from gpucoop.providers.copy.normal_form import emit_as_is, emit_copy
from gpucoop.strided.traits import DESTINATION, Traits


class Buffered(CopyProvider):
    name = "buffered"
    host_sides = (0, 1, 2)
    allows_overlap = True

    def copy(self, copy: Copy) -> None:
        destination, traits = copy.destination, copy.traits
        buffer = host.allocate(destination.shape, destination.dtype)
        if copy.host_sides or not _runs_survive_packing(traits, destination.ndim):
            emit_copy(buffer, copy.source)
        else:
            emit_as_is(buffer, copy.source, traits._replace(disjoint=True, packed=True))
        if traits.packed and not copy.host_sides:
            destination, buffer = (host.view(each, [each.size]) for each in (destination, buffer))
        emit_copy(destination, buffer)


def _runs_survive_packing(traits: Traits, rank: int) -> bool:
    """Whether the contiguous runs are the last axes, which symbolic strides leave uncertain."""
    run = traits.destination_run + traits.source_run * (traits.short == DESTINATION)
    return run == tuple(reversed(range(rank - (traits.cell > 1))))[: len(run)]
