"""Lays out all the workspace of a recorded call in one allocation."""

from gpucoop.target import LINE_BYTES

_MOST_WASTE_BYTES = 2**14


class Arena:
    """Lays workspace out in one allocation. Each piece gets the lowest place that is free."""

    def __init__(self) -> None:
        self.size = 0
        self._most_held = 0
        self._ends: dict[int, int] = {}
        """The ends of the pieces in use, by their offsets."""

    def take(self, size: int) -> int:
        offset, room = 0, max(size + -size % LINE_BYTES, LINE_BYTES)
        for start, end in sorted(self._ends.items()):
            if start - offset >= room:
                break
            offset = end
        self._ends[offset] = offset + room
        self.size = max(self.size, offset + room)
        self._most_held = max(self._most_held, self._held)
        return offset

    def give_back(self, offset: int) -> None:
        del self._ends[offset]

    @property
    def is_wasteful(self) -> bool:
        """Whether gaps make it take more memory than `explain` says that the call does."""
        return self.size > self._most_held + _MOST_WASTE_BYTES

    @property
    def is_held_by_little(self) -> bool:
        """Whether the pieces now in use keep much more than themselves from being freed."""
        return 0 < self._held < self.size - _MOST_WASTE_BYTES

    @property
    def _held(self) -> int:
        return sum(self._ends.values()) - sum(self._ends)
