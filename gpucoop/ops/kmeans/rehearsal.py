"""A rehearsal for a call whose iterations each allocate, and give back what they took."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpucoop.jit.explain import Explanation, Rehearsal
from gpucoop.jit.library import Kind
from gpucoop.runtime.device import Device
from gpucoop.runtime.views import ArrayView


class _Owner:
    """Lives as long as any view of an allocation."""


class PeakRehearsal(Rehearsal):
    """Its workspace is the most that is held at once, and it lists each program once."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._held: weakref.WeakKeyDictionary[_Owner, int] = weakref.WeakKeyDictionary()
        self._peak = 0

    def allocate(self, shape: tuple[int, ...], dtype: Any, on_host: bool = False) -> ArrayView:
        view = super().allocate(shape, dtype, on_host)._replace(owner=_Owner())
        self._held[view.owner] = 0 if on_host else view.layout.high
        self._peak = max(self._peak, sum(self._held.values()))
        return view

    def run(self, kind: Kind, arguments: Sequence[Any]) -> None:
        super().run(kind, arguments)
        self._kinds = list(dict.fromkeys(self._kinds))

    def explanation(self, op_name: str) -> Explanation:
        return replace(super().explanation(op_name), workspace_bytes=self._peak)
