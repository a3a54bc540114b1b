"""Trees as they are stored. A number is an int, or an array over chunks; a float is its bits."""

import re
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.encodings.base import Column, Patches, Slice
from gpucoop.encodings.lookups import Dictionary, RunLength
from gpucoop.encodings.mappings import Alp, Validity, Widen
from gpucoop.encodings.nodes import KINDS, Node, Number
from gpucoop.encodings.rules import within
from gpucoop.encodings.sources import Constant
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.formats.alike import same
from gpucoop.runtime.views import ArrayView
from gpucoop.trees import type_problem

Checked = TypeVar("Checked", bound=Node)


class Buffer:
    """An array of one tree. All trees that share the object share its copy on a device."""

    __slots__ = ("copies", "data", "dtype", "shape")

    def __init__(self, data: np.ndarray[Any, Any] | ArrayView, dtype: DType) -> None:
        self.data = data
        self.dtype = dtype
        self.shape = data.shape
        self.copies: dict[Any, tuple[int, Any]] = {}
        """The address on each device, and what keeps that memory."""


class Arrays(NamedTuple):
    """An array for each chunk, in memory that someone else keeps."""

    addresses: Number
    lengths: Number
    dtype: DType

    @property
    def shape(self) -> tuple[Number]:
        return (self.lengths,)


def checked(node: Checked) -> Checked:
    """The node, once its types and rules hold. Its children have been checked."""
    parts = node.parts().items()
    typed = [(name, part.dtype) for name, part in parts if isinstance(part, Node | Buffer | Arrays)]
    _check_types(node.op_name, *typed, ("result", node.dtype))
    node.check(require)
    return node


@cache
def _check_types(op_name: str, *typed: tuple[str, DType]) -> None:
    elements = {name: dtype.ir_name for name, dtype in typed}
    if problem := type_problem(op_name, KINDS[op_name].type_rules, elements):
        raise InvalidTypeError(re.sub(r"\b([if])(\d+)\b", _in_words, problem))


def _in_words(ir_type: re.Match[str]) -> str:
    kind = "integers" if ir_type[1] == "i" else "floats"
    return "booleans" if ir_type[0] == "i1" else f"{ir_type[2]}-bit {kind}"


def require(condition: Any, *message: Any) -> None:
    """The message has the numbers of the first chunk in which the condition is false."""
    # Counting is several times as quick as `all` on short arrays.
    if condition is not True and np.count_nonzero(condition) < np.size(condition):
        chunk = np.argmin(condition)
        parts = (each[chunk] if isinstance(each, np.ndarray) else each for each in message)
        raise InvalidValueError("".join(map(str, parts)))


def bits_of(number: Any, dtype: DType) -> int:
    """An integer wraps."""
    if not dtype.is_float:
        return int(number) % (1 << dtype.bits)
    return int(np.array(number, dtype.dtype).view(f"u{dtype.itemsize}"))


def nulls(dtype: DType, length: Number) -> Column:
    zeros, flags = (checked(Constant(each, 0, length)) for each in (dtype, dtypes.bool))
    return Validity(dtype, zeros, flags)


def from_row(column: Column, start: Number, length: Number) -> Column:
    """A slice that stays even if it is whole, so that offsets do not tell trees apart."""
    return checked(Slice(column.dtype, column, start, length))


def patches(rows: Column, values: Column, offset: Number) -> Patches | None:
    node = checked(Patches(values.dtype, rows, values, offset))
    return node if same(rows.num_rows > 0) else None


def widened(part: Column, signed: bool, word: int = 0) -> Column:
    """A word of the integers, as if they had many."""
    if part.dtype is dtypes.uint64 and word == 0:
        return part
    return checked(Widen(dtypes.uint64, part, unsigned=not signed, upper=word > 0))


def alp(encoded: Column, dtype: DType, e: Number, f: Number, patches: Patches | None) -> Column:
    most = 10 if dtype is dtypes.float32 else 18
    message = f"the exponents of {dtype} lie in 0..{most}; got e=", e, ", f=", f
    require(within(e, most) & within(f, most), *message)
    up, down = _powers_of_ten(dtype, most)
    return checked(Alp(dtype, encoded, up[f], down[e], patches=patches))


@cache
def _powers_of_ten(dtype: DType, most: int) -> Any:
    """The bits of the nearest floats, for the exponents from 0 up and from 0 down."""
    powers = [[bits_of(float(f"1e{n * up}"), dtype) for n in range(most + 1)] for up in (1, -1)]
    return np.array(powers)


def looked_up(column: Dictionary | RunLength) -> Column:
    """Codes that name no values at all can only be null."""
    if column.codes.has_nulls and same(column.values.num_rows == 0):
        return nulls(column.dtype, column.num_rows)
    return checked(column)
