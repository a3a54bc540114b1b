"""The variables of one call."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_UNSET = object()


class Variables(Mapping[str, Any]):
    """A mapping whose changes can be undone, so a branch costs nothing for names it leaves be."""

    def __init__(self, initial: Mapping[str, object]) -> None:
        self._values = dict(initial)
        self._replaced: list[dict[str, object]] = [{}]
        """For each open trial, what the names that it has assigned held before."""

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def get(self, name: str, default: object = None) -> Any:
        return self._values.get(name, default)

    def __setitem__(self, name: str, thing: object) -> None:
        self._replaced[-1].setdefault(name, self._values.get(name, _UNSET))
        self._values[name] = thing

    def update(self, things: Mapping[str, object]) -> None:
        for name, thing in things.items():
            self[name] = thing

    @contextmanager
    def trial(self) -> Iterator[dict[str, object]]:
        """Undo the assignments of this context at its end, and move them to the dict it gives."""
        changes: dict[str, object] = {}
        self._replaced.append({})
        try:
            yield changes
        finally:
            for name, old in self._replaced.pop().items():
                changes[name] = self._values.pop(name)
                if old is not _UNSET:
                    self._values[name] = old
