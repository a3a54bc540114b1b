"""A compressed column as a kernel sees it."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn

from gpucoop.builder.codec import trees
from gpucoop.builder.dtypes import DType, int64
from gpucoop.builder.values import Value
from gpucoop.errors import InvalidTypeError


class ColumnArgument(ABC):
    """It has a length, a type and literals, and `coop.load` reads its rows."""

    def __init__(self, words: list[trees.Column], dtype: DType) -> None:
        self.words = words
        """A tree for each word of a value, the lowest first."""
        self.dtype = dtype

    @property
    def shape(self) -> tuple[Value]:
        return (int64(trees.length_of(self.words[0])),)

    @abstractmethod
    def literal(self, value: Any) -> Any: ...

    def __getitem__(self, key: Any) -> NoReturn:
        raise InvalidTypeError(
            "a kernel reads a column with coop.load(group, column, items, offset=...)"
        )

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise InvalidTypeError("a column is read-only")

    def __repr__(self) -> str:
        return "a compressed column"
