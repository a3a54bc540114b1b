"""The warm path of a copy between two device arrays that lie apart.

As for a kernel, it reads only what the general path depends on, and repeats what that did.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from gpucoop.ops.copy.steps import Step
from gpucoop.runtime.device import DirectCall
from gpucoop.runtime.interop import stream_handle
from gpucoop.runtime.views import ArrayView, are_disjoint
from gpucoop.target import WIDEST_ACCESS_BYTES

_MOST_ENTRIES = 4096


class _Entry(NamedTuple):
    call: DirectCall
    low: int
    high: int
    """The arrays may overlap if the source starts between so many bytes after the destination."""
    operands: list[tuple[int, tuple[Any, ...]]]
    """For each side, the offset of the step's view, and that view's fields after the pointer."""


class Shortcuts:
    def __init__(self) -> None:
        self._identify: dict[type, Callable[[Any], tuple[int, Hashable]]] = {}
        self._table: dict[Hashable, _Entry] = {}

    def _read(self, destination: Any, source: Any, casting: str) -> tuple[int, int, Hashable]:
        into, written = self._identify[destination.__class__](destination)
        out_of, read = self._identify[source.__class__](source)
        residues = into % WIDEST_ACCESS_BYTES, out_of % WIDEST_ACCESS_BYTES
        return into, out_of, (written, read, residues, casting)

    def remember(
        self, arrays: Sequence[ArrayView], casting: str, step: Step, call: DirectCall | None
    ) -> None:
        written, read = arrays
        needs_checks = any(getattr(view.owner, "requires_grad", False) for view in arrays)
        if call is None or needs_checks or not are_disjoint(arrays):
            return
        self._identify |= {type(view.owner): view.probe.identify for view in arrays if view.probe}
        if len(self._table) >= _MOST_ENTRIES:
            self._table.clear()
        cuts = zip(step.operands(arrays), arrays, strict=True)
        operands = [
            (cut.pointer - view.pointer, cut._replace(owner=None)[1:]) for cut, view in cuts
        ]
        low, high = written.layout.low - read.layout.high, written.layout.high - read.layout.low
        key = self._read(written.owner, read.owner, casting)[2]
        self._table[key] = _Entry(call, low, high, operands)

    def run(self, destination: Any, source: Any, casting: str, stream: Any) -> bool:
        """Make the copy if one like it has been seen, and tell whether that was so."""
        try:
            into, out_of, key = self._read(destination, source, casting)
            (main, current_stream, device, mailbox), low, high, operands = self._table[key]
            handle = current_stream(device) if stream is None else stream_handle(stream)
        except Exception:  # The general path knows how to explain it.
            return False
        if mailbox[0] or low < out_of - into < high:
            return False
        (skipped, written), (offset, read) = operands
        main(handle, None, ArrayView(into + skipped, *written), ArrayView(out_of + offset, *read))
        return True
