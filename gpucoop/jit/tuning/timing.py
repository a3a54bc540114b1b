"""Times a host function on the GPU, and leaves its arguments as they are."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucoop.runtime.calls import Call
from gpucoop.runtime.executable import Executable
from gpucoop.runtime.views import HOST, ArrayView, layout_of, overlapping_runs
from gpucoop.target import LINE_BYTES

_FEWEST_RUNS, _MOST_RUNS, _ENOUGH_SECONDS = 3, 11, 0.005
_FLUSHED_BYTES, _FLUSHES = 2**28, 4
"""Clearing these empties the L2 cache. It is repeated, to hide the time to queue a run."""


class _Copy(NamedTuple):
    original: ArrayView
    copy: ArrayView
    """The same bytes, as far from the start of a cache line."""
    members: list[ArrayView]
    """The arguments that lie in those."""


def seconds_on_copies(call: Call, executable: Executable, values: Sequence[Any]) -> float:
    """The median of some runs, each of which finds its arguments as they were given."""
    copies, flushed = (
        list(_copies(call, executable, values)),
        call.allocate((_FLUSHED_BYTES,), np.uint8),
    )
    moved = {
        id(each): copy.at(each.pointer - original.pointer + copy.pointer, each.layout)
        for original, copy, members in copies
        for each in members
    }
    arguments, times = [moved.get(id(each), each) for each in values], list[float]()
    while len(times) < _FEWEST_RUNS or (len(times) < _MOST_RUNS and sum(times) < _ENOUGH_SECONDS):
        for original, copy, _ in copies:
            call.memcpy(copy, original)
        for _ in range(_FLUSHES):
            call.clear(flushed)
        times.append(call.device.seconds_of(call.stream, lambda: call.run(executable, arguments)))
    return statistics.median(times)


def _copies(call: Call, executable: Executable, values: Sequence[Any]) -> Iterator[_Copy]:
    """Of what is written, with all that overlaps it; and of what would be uploaded for each run."""
    written, on_host = (
        {id(values[n]) for n in each} for each in (executable.written, executable.artifact.on_host)
    )
    views = [each for each in values if isinstance(each, ArrayView)]
    for low, high, members in overlapping_runs(views):
        stays = not on_host.isdisjoint(map(id, members))
        is_uploaded = members[0].device == HOST and not stays
        if high > low and (is_uploaded or not written.isdisjoint(map(id, members))):
            memory = call.allocate((high - low + LINE_BYTES,), np.uint8, on_host=stays)
            start, layout = (
                memory.pointer + (low - memory.pointer) % LINE_BYTES,
                layout_of(np.uint8, (high - low,)),
            )
            yield _Copy(members[0].at(low, layout), memory.at(start, layout), members)
