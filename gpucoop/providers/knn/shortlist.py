"""A block's best k of any number of candidates."""

from collections.abc import Callable
from typing import NamedTuple

from gpucoop.builder import atomic
from gpucoop.builder.arrays import ThreadData, shared_array
from gpucoop.builder.coop import sorts
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.coop.keys import precedes
from gpucoop.builder.dtypes import int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.providers.knn.keys import Key, Keys


class Shape(NamedTuple):
    """A block's tile. It starts with the keys that are kept, and the rest is for new ones."""

    kept: int
    threads: int
    items: int

    @property
    def room(self) -> int:
        return self.threads * self.items - self.kept


class Shortlist:
    """Candidates that beat the k-th best wait in shared memory, until they are worth a sort."""

    def __init__(self, keys: Keys, shape: Shape, k: Value) -> None:
        self._keys, self._shape, self._k = keys, shape, k
        self._waiting = [shared_array(shape.room, each) for each in keys.dtypes]
        self._worst = [shared_array(1, each) for each in keys.dtypes]
        self._count = shared_array(1, int32)

    @func
    def offer(self, key: Key, worst: Key) -> None:
        if precedes(key, worst, descending=False):
            place = atomic.add(self._count, 0, 1)
            for array, field in zip(self._waiting, key, strict=True):
                array[place] = field

    @func
    def of(
        self,
        offer: Callable[[Integer, Integer, Key], None],
        start: Integer,
        end: Integer,
        floor: Value,
    ) -> list[Key]:
        """The caller's part of the sorted tile. `offer` is to offer each candidate of a range.

        It stops early once k candidates have the score `floor`.
        """
        block, room, worst = this_block(), self._shape.room, self._keys.none()
        best, count = [worst] * self._shape.items, int32(0)
        while start < end and not self._keys.score(worst) <= floor:
            if count == 0 and block.rank() == 0:
                self._count[0] = 0
            block.sync()
            stop = min(start + room - count, end)
            offer(start, stop, worst)
            block.sync()
            start, count = stop, self._count[0]
            if count > (room // 2 if start < end else 0):
                best, count = self._sorted(best, count), int32(0)
                self.for_each(best, self._note_worst)
                block.sync()
                worst = tuple([each[0] for each in self._worst])
            else:
                block.sync()
        return best

    def _places(self) -> list[Value]:
        return [this_block().rank() * self._shape.items + n for n in range(self._shape.items)]

    @func
    def _sorted(self, best: list[Key], count: Value) -> list[Key]:
        kept = self._shape.kept
        keys = [
            key if place < kept else self._waiting_key(place - kept, count)
            for key, place in zip(best, self._places(), strict=True)
        ]
        fields = tuple([ThreadData.of(each) for each in zip(*keys, strict=True)])
        return list(zip(*sorts.merge_sort_keys(this_block(), fields), strict=True))

    @func
    def _waiting_key(self, place: Value, count: Value) -> Key:
        return (
            tuple([each[place] for each in self._waiting]) if place < count else self._keys.none()
        )

    @func
    def _note_worst(self, place: Value, key: Key) -> None:
        if place == self._k - 1:
            for array, field in zip(self._worst, key, strict=True):
                array[0] = field

    @func
    def for_each(self, best: list[Key], action: Callable[[Value, Key], None]) -> None:
        """Calls a function with the place and the key of each of the best k."""
        for key, place in zip(best, self._places(), strict=True):
            if place < self._k:
                action(place, key)
