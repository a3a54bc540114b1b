"""A compressed column as a kernel sees it."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partialmethod
from typing import Any, NoReturn

from gpucoop.builder.arithmetic import select
from gpucoop.builder.dtypes import DType, int64, uint64
from gpucoop.builder.values import Value
from gpucoop.errors import InvalidTypeError, describe


class Words(tuple[Any, ...]):
    """An integer of several words, the lowest first. It compares by value with any such tuple."""

    @classmethod
    def of(cls, number: Any, count: int) -> "Words":
        if count == 1:
            return cls([number])
        if not isinstance(number, int):
            raise InvalidTypeError(f"expected a literal of {count} words; got {describe(number)}")
        *lower, top = (number >> 64 * word for word in range(count))
        return cls([*(uint64(each % 2**64) for each in lower), int64(top)])

    def _compare(self, other: Any, relation: Callable[[Any, Any], Any]) -> Any:
        """The highest word that differs decides."""
        if not isinstance(other, tuple) or len(other) != len(self):
            raise InvalidTypeError(f"expected a tuple of {len(self)} words; got {describe(other)}")
        holds = relation(0, 0)
        for own, given in zip(self, other, strict=True):
            holds = select(own == given, holds, relation(own, given))
        return holds

    __lt__ = partialmethod(_compare, relation=operator.lt)
    __le__ = partialmethod(_compare, relation=operator.le)
    __gt__ = partialmethod(_compare, relation=operator.gt)
    __ge__ = partialmethod(_compare, relation=operator.ge)
    __eq__ = partialmethod(_compare, relation=operator.eq)
    __ne__ = partialmethod(_compare, relation=operator.ne)


class ColumnArgument(ABC):
    """A column while it is traced. It has a length and literals, and `coop.load` reads its rows."""

    def __init__(self, dtype: DType, kind: Any, parts: list[Any]) -> None:
        self.dtype = dtype
        self.kind, self.parts = kind, parts
        """The kind of the argument, and the arrays and numbers that it is passed as."""

    @property
    @abstractmethod
    def shape(self) -> tuple[Value]: ...

    @property
    @abstractmethod
    def has_nulls(self) -> bool: ...

    @property
    @abstractmethod
    def word_count(self) -> int:
        """How many numbers make a value: one, except for a decimal of over 18 digits."""

    @abstractmethod
    def _load(
        self, group: Any, first: Value, items: int, vector: int
    ) -> list[tuple[list[Value], list[Value]]]:
        """The results of a `codec.load` for each word of a value, the lowest first."""

    @abstractmethod
    def literal(self, value: Any) -> Any: ...

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"a traced column has a len, shape, type, dtype, has_nulls, literal and decode; "
            f"got {name}"
        )

    def __getitem__(self, key: Any) -> NoReturn:
        raise InvalidTypeError(
            "a kernel reads a column with coop.load(group, column, items, offset=...), and a "
            "program with column.decode(); slice it before the call"
        )

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        """NumPy would take it for one object, and give that as its sum or its maximum."""
        raise InvalidTypeError(f"NumPy's functions cannot take {self}; load or decode it")

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise InvalidTypeError("a column is read-only")

    def __repr__(self) -> str:
        return "a compressed column"
