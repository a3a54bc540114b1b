"""Reads the metadata of many chunks at once.

The chunks of a column are mostly described alike: the same bytes, but for a few numbers. So they
are read as one, and such a number is an array with an entry for each chunk. If the chunks turn out
to differ in anything else, they are parted by that, and each group is read again.
"""

import struct
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gpucoop.errors import FormatError

Numbers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Octets: TypeAlias = np.ndarray[Any, np.dtype[np.uint8]]
Result = TypeVar("Result")

_NUMBERS = {code: struct.Struct(code) for code in "bBHiIqQ"}


class DivergenceError(Exception):
    """The chunks differ in something that settles how to read on. It holds a key for each."""


def same(numbers: Any) -> Any:
    """The one value that a number has in all chunks."""
    if not isinstance(numbers, np.ndarray):
        return numbers
    if np.count_nonzero(numbers != numbers[0]):
        raise DivergenceError(numbers)
    return numbers[0].item()


def in_groups(read: Callable[[Numbers], Result], count: int) -> Iterator[tuple[Numbers, Result]]:
    """The numbers of the chunks of each group, and what `read` makes of those."""
    pending = [np.arange(count)] if count else []
    while pending:
        group = pending.pop()
        try:
            result = read(group)
        except DivergenceError as error:
            pending += [group[each] for each in with_equal(error.args[0])]
        else:
            yield group, result


def with_equal(keys: np.ndarray[Any, Any]) -> list[Numbers]:
    """For each distinct key, in ascending order, the places that have it."""
    if (keys == keys[:1]).all():
        return [np.arange(len(keys))]
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(keys[order[1:]] != keys[order[:-1]]) + 1)


def starts_of(lengths: Numbers) -> Numbers:
    starts: Numbers = lengths.cumsum() - lengths
    return starts


def counting(counts: Numbers) -> tuple[Numbers, Numbers]:
    """For items that come in runs of these lengths: the run of each, and its place in that."""
    runs = np.arange(len(counts)).repeat(counts)
    return runs, np.arange(len(runs)) - starts_of(counts)[runs]


class Bytes:
    """Equally many bytes of each chunk, as the rows of a matrix."""

    __slots__ = ("_differing", "_first", "matrix")

    def __init__(self, matrix: Octets, first: memoryview, differing: memoryview | None) -> None:
        self.matrix, self._first, self._differing = matrix, first, differing

    @classmethod
    def of(cls, data: bytes) -> "Bytes":
        return cls(np.frombuffer(data, np.uint8)[None], memoryview(data), None)

    @classmethod
    def at(cls, data: Octets, starts: Numbers, size: int) -> "Bytes":
        """The bytes from each start on, which the caller knows to lie in the data."""
        if len(starts) == 1 or not size:
            return cls.of(data[starts[0] : starts[0] + size].tobytes())
        matrix = np.ndarray((len(data) - size + 1, size), np.uint8, data, 0, (1, 1))[starts]
        differing = np.bitwise_or.reduce(matrix ^ matrix[0], axis=0)
        return cls(matrix, memoryview(matrix[0].tobytes()), memoryview(differing.tobytes()))

    def __len__(self) -> int:
        return len(self._first)

    def __getitem__(self, part: slice) -> "Bytes":
        differing = self._differing and self._differing[part]
        return Bytes(self.matrix[:, part], self._first[part], differing)

    @property
    def varies(self) -> bool:
        return self._differing is not None and any(self._differing)

    def shared(self, start: int = 0, stop: int | None = None, bits: int = 0xFF) -> memoryview:
        """Some bytes of the first chunk, which all chunks must share in these bits."""
        if self._differing is not None and any(differing := self._differing[start:stop]):
            for place, each in enumerate(differing, start):
                if each & bits:
                    raise DivergenceError(self.matrix[:, place] & bits)
        return self._first[start:stop]

    def shared_number(self, code: str, position: int) -> int:
        """A number of a type of `struct`'s, which all chunks must share."""
        number = _NUMBERS[code]
        if not 0 <= position <= len(self._first) - number.size:
            raise outside(position, len(self._first))
        if self._differing and number.unpack_from(self._differing, position)[0]:
            self.shared(position, position + number.size)
        found: int = number.unpack_from(self._first, position)[0]
        return found

    def records(self, dtype: Any) -> np.ndarray[Any, Any]:
        """The bytes as a row of whole items for each chunk, or as one row for all."""
        items: np.ndarray[Any, Any] = np.ascontiguousarray(self.matrix).view(dtype)
        return items


def numbers_at(data: Octets, code: str, positions: Numbers) -> Numbers:
    """The number of a type of `struct`'s at each position, which need not be aligned.

    No position is negative.
    """
    places = max(len(data) - _NUMBERS[code].size + 1, 0)
    try:
        return np.ndarray(places, code, data, 0, (1,))[positions].astype(np.int64)
    except IndexError:
        raise outside(positions.max(), len(data)) from None


def outside(position: int, size: int) -> FormatError:
    return FormatError(f"its metadata is corrupt: it points at byte {position} of {size}")
