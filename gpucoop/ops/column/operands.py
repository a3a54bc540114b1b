"""The arguments of the functions of `gp.codec`, as parts of a stored tree."""

import operator
from typing import Any

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.columns.pickling import chunks_of
from gpucoop.encodings import base, sources
from gpucoop.encodings.nodes import bits_type
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.formats import forms, stored
from gpucoop.formats.stored import Buffer
from gpucoop.formats.types import ColumnType
from gpucoop.ops.arguments import array_argument
from gpucoop.ops.column import Column
from gpucoop.runtime.views import HOST


class Operand:
    """A column, or an array that stands for a plain one."""

    def __init__(self, given: Any, name: str) -> None:
        self._words: list[base.Column]
        if isinstance(given, Column):
            self.type = given.type
            if not self.type.is_flat:
                raise InvalidTypeError(f"`{name}` holds numbers; got {self.type}")
            self._words = list(forms.words_of(forms.joined(chunks_of(given._rows), self.type)))
        else:
            array, dtype = buffer(given, name)
            self.type, self._words = ColumnType(dtype), [sources.Plain(array.dtype, array)]
        self.bits = bits_type(self.type.dtype)

    @classmethod
    def numbers(cls, given: Any, name: str, *, may_be_null: bool = False) -> "Operand":
        if (operand := cls(given, name)).type.kind != "number":
            raise InvalidTypeError(f"`{name}` holds plain numbers; got {operand.type}")
        if not may_be_null and operand.tree().has_nulls:
            raise InvalidValueError(f"`{name}` cannot have nulls; got a column that allows them")
        return operand

    def tree(self, word: int = 0) -> base.Column:
        return self._words[word]

    def widened(self, word: int = 0) -> base.Column:
        return stored.widened(self.tree(), self.type.dtype.is_signed, word)

    def floats(self) -> DType:
        """The floats that are as wide as these integers."""
        if self.bits not in (dtypes.uint32, dtypes.uint64):
            raise InvalidTypeError(f"floats come from integers of 32 or 64 bits; got {self.type}")
        return dtypes.BY_NAME[f"float{self.bits.bits}"]


def patches(
    given: Any, wanted: ColumnType, *, may_be_null: bool = False
) -> list[base.Patches | None]:
    """A user's patches, as a node for each word of the values."""
    if given is None:
        return [None] * wanted.words
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InvalidTypeError(f"patches are a pair of rows and values; got {describe(given)}")
    rows, values = Operand.numbers(given[0], "patches[0]"), Operand(given[1], "patches[1]")
    if values.type != wanted:
        raise InvalidTypeError(f"the values of these patches are of {wanted}; got {values.type}")
    if not may_be_null and values.tree().has_nulls:
        raise InvalidValueError(
            "these patches cannot make a row null; got values that allow nulls. "
            "Those of codec.sparse can"
        )
    return [stored.patches(rows.tree(), values.tree(word), 0) for word in range(wanted.words)]


def buffer(array: Any, name: str) -> tuple[Buffer, DType]:
    """A user's array as a buffer. A host array is copied, so that the column never changes."""
    view = array_argument(array, name, "a column")
    if len(view.shape) != 1:
        raise InvalidValueError(f"`{name}` has one axis; got the shape {view.shape}")
    dtype = dtypes.as_dtype(view.layout.element)
    return Buffer(view.as_numpy().copy() if view.device == HOST else view, bits_type(dtype)), dtype


def integer(number: Any, name: str) -> int:
    if not isinstance(number, int | np.integer):
        raise InvalidTypeError(f"`{name}` is an integer; got {describe(number)}")
    return operator.index(number)


def scalar(number: Any, dtype: DType, name: str) -> int:
    if not dtypes.is_host_number(number):
        raise InvalidTypeError(f"`{name}` is a number; got {describe(number)}")
    is_whole = isinstance(number, int | np.integer | np.bool_)
    try:
        if dtype.is_float or (is_whole and dtype.holds(int(number))):
            with np.errstate(over="raise"):
                return stored.bits_of(number, dtype)
    except (OverflowError, FloatingPointError):
        pass
    raise InvalidValueError(f"`{name}` must be a value of {dtype}; got {describe(number)}")
