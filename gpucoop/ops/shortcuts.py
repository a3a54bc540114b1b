"""The warm path of a library call that is one program, on device arrays.

As for a kernel, it reads only what the general path depends on, and repeats what that did. The
arrays that it reads lie apart from the one that it writes, or start at the same address.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from gpucoop.runtime.device import DirectCall
from gpucoop.runtime.interop import stream_handle
from gpucoop.runtime.views import ArrayView, are_disjoint
from gpucoop.target import WIDEST_ACCESS_BYTES

_MOST_ENTRIES = 4096


class _Operand(NamedTuple):
    offset: int
    fields: tuple[Any, ...]
    """Those of the program's view, after its pointer."""
    low: int
    high: int
    """It may overlap the written array if it starts between so many bytes after that."""


class Shortcuts:
    """Of a call's arrays, the first is the one that it writes to."""

    def __init__(self) -> None:
        self._identify: dict[type, Callable[[Any], tuple[int, Hashable]]] = {}
        self._table: dict[Hashable, tuple[DirectCall, list[_Operand]]] = {}

    def knows(self, array: Any) -> bool:
        return array.__class__ in self._identify

    def _read(self, arrays: Sequence[Any], options: Hashable) -> tuple[list[int], Hashable]:
        pointers, key = [], [options]
        for array in arrays:
            pointer, facts = self._identify[array.__class__](array)
            pointers.append(pointer)
            key += facts, pointer % WIDEST_ACCESS_BYTES, pointer == pointers[0]
        return pointers, tuple(key)

    def remember(
        self,
        arrays: Sequence[ArrayView],
        options: Hashable,
        operands: Sequence[ArrayView],
        call: DirectCall | None,
    ) -> None:
        """The operands are what the program took: a view of each array."""
        written = arrays[0]
        others = [view for view in arrays if view.pointer != written.pointer]
        if not call or not all(are_disjoint([written, view]) for view in others):
            return
        self._identify |= {type(view.owner): view.probe.identify for view in arrays if view.probe}
        if len(self._table) >= _MOST_ENTRIES:
            self._table.clear()
        low, high = written.layout.low, written.layout.high
        parts = [
            _Operand(
                operand.pointer - view.pointer,
                operand._replace(owner=None)[1:],
                *(
                    (0, 0)
                    if view.pointer == written.pointer
                    else (low - view.layout.high, high - view.layout.low)
                ),
            )
            for view, operand in zip(arrays, operands, strict=True)
        ]
        self._table[self._read([view.owner for view in arrays], options)[1]] = call, parts

    def run(self, arrays: Sequence[Any], options: Hashable, stream: Any, *numbers: Any) -> bool:
        """Make the call if one like it has been seen, and tell whether that was so."""
        try:
            pointers, key = self._read(arrays, options)
            (main, current_stream, device, mailbox), operands = self._table[key]
            handle = current_stream(device) if stream is None else stream_handle(stream)
        except Exception:  # The general path knows how to explain it.
            return False
        views = []
        for pointer, (offset, fields, low, high) in zip(pointers, operands, strict=True):
            if mailbox[0] or low < pointer - pointers[0] < high:
                return False
            views.append(ArrayView(pointer + offset, *fields))
        main(handle, None, *numbers, *views)
        return True
