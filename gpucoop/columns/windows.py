"""Reads the segments of files on threads, a window of many at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np

from gpucoop.columns.ranges import Ranges
from gpucoop.columns.segments import Flat, stored_bytes
from gpucoop.columns.sources import Read
from gpucoop.formats.alike import Numbers, Octets, starts_of, with_equal
from gpucoop.formats.files import Readable
from gpucoop.target import WINDOW_BYTES

_WINDOWS_AHEAD = 2
_MOST_THREADS = 16
_LEAST_FOR_A_THREAD, _MOST_FOR_A_THREAD = 2**20, 2**23
_LONGEST_GAP = 256
"""Between segments that one system call reads."""


class Piece(NamedTuple):
    """Segments of one read that lie in one window."""

    source: Flat
    numbers: Numbers
    starts: Numbers
    """Where each lies in the window."""


class Window(NamedTuple):
    pieces: list[Piece]
    data: Octets
    tasks: list[Future[None]]

    def wait(self) -> None:
        for task in self.tasks:
            task.result()
        for reader in {id(each): each for each in map(_reader_of, self.pieces)}.values():
            reader.check()


def threads() -> ThreadPoolExecutor:
    return _threads_of(os.getpid())


@cache
def _threads_of(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(_thread_count(), "gpucoop")


def _thread_count() -> int:
    return min(os.cpu_count() or 1, _MOST_THREADS)


def windows_for(reads: Sequence[Read], allocate: Callable[[int], Octets]) -> Iterator[Window]:
    """The windows in order. When one is given, the reading of the next few has begun too."""
    ahead: deque[Window] = deque()
    share = stored_bytes(reads) // _thread_count() + 1
    share = min(max(share, _LEAST_FOR_A_THREAD), _MOST_FOR_A_THREAD)
    for pieces, size in _laid_out(reads):
        ahead.append(_started(pieces, allocate(size), share))
        if len(ahead) > _WINDOWS_AHEAD:
            yield ahead.popleft()
    while ahead:
        yield ahead.popleft()


def _laid_out(reads: Sequence[Read]) -> Iterator[tuple[list[Piece], int]]:
    """The pieces and the size of each window. A segment that is too large gets one of its own."""
    pieces: list[Piece] = []
    used = 0
    for source, numbers in reads:
        numbers = numbers[source.segments.offsets[numbers].argsort()]
        offsets, sizes = source.segments.offsets[numbers], source.segments.sizes[numbers]
        gaps = np.append(offsets[1:] - (offsets + sizes)[:-1], 0)
        spans = sizes + gaps * ((gaps > 0) & (gaps <= _LONGEST_GAP))
        while len(numbers):
            count = max(spans.cumsum().searchsorted(WINDOW_BYTES - used, "right"), not pieces)
            # Each piece is parsed by itself, so a read is not cut if that can be helped.
            if not pieces or count == len(numbers):
                pieces.append(Piece(source, numbers[:count], used + starts_of(spans[:count])))
                used += int(spans[:count].sum())
                numbers, spans = numbers[count:], spans[count:]
            if len(numbers):
                yield pieces, used
                pieces, used = [], 0
    if pieces:
        yield pieces, used


def _reader_of(piece: Piece) -> Readable:
    return piece.source.segments.reader


def _started(pieces: list[Piece], data: Octets, share: int) -> Window:
    """Each thread fills a share of the window, with a system call for each run."""
    readers: list[Readable] = []
    runs = []
    for piece in pieces:
        segments = piece.source.segments
        offsets, sizes = segments.offsets[piece.numbers], segments.sizes[piece.numbers]
        firsts = np.flatnonzero(np.diff(offsets - piece.starts, prepend=-(2**62)))
        ends = (piece.starts + sizes)[np.append(firsts[1:], 0) - 1]
        runs.append((offsets[firsts], piece.starts[firsts], ends - piece.starts[firsts]))
        readers += [_reader_of(piece)] * len(firsts)
    offsets, starts, sizes = map(np.concatenate, zip(*runs, strict=True))
    edges = np.arange(0, len(data), share)
    found = Ranges(edges, np.full_like(edges, share)).overlaps(starts, sizes)
    calls = np.stack(
        [found.chunks, offsets[found.chunks] + found.offsets, found.rows, found.lengths], 1
    )

    def read(own: list[list[int]]) -> None:
        for run, offset, start, size in own:
            readers[run].read_into(data.data[start : start + size], offset)

    shares = [calls[each].tolist() for each in with_equal(found.ranges)]
    if len(shares) == 1:
        read(shares.pop())
    return Window(pieces, data, [threads().submit(read, each) for each in shares])
