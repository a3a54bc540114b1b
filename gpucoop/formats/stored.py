"""Trees as they are stored: the numbers are Python's integers, and a float is its bits."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.encodings.base import Column, Patches, Slice
from gpucoop.encodings.chunks import Concatenate
from gpucoop.encodings.lookups import Dictionary, RunLength
from gpucoop.encodings.mappings import Alp, Validity, Widen
from gpucoop.encodings.nodes import MOST_NODES, Node
from gpucoop.encodings.sources import Constant
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.formats.types import ColumnType
from gpucoop.runtime.views import ArrayView
from gpucoop.trees import type_problem

Checked = TypeVar("Checked", bound=Node)


class Buffer:
    """An array of a tree. All trees that share the object share its copy on a device."""

    __slots__ = ("copies", "data", "dtype", "shape")

    def __init__(self, data: np.ndarray[Any, Any] | ArrayView, dtype: DType) -> None:
        self.data = data
        self.dtype = dtype
        self.shape = data.shape
        self.copies: dict[Any, tuple[int, Any]] = {}
        """The address on each device, and what keeps that memory."""


class Segment(NamedTuple):
    """Rows of a column that are read together."""

    length: int
    read: Callable[[int], Iterable[Column]]
    """Gives the trees of its chunks, for one word of the column's values."""


class Stored(NamedTuple):
    type: ColumnType
    segments: Sequence[Segment]


def checked(node: Checked) -> Checked:
    """The node, once its types and rules hold. Its children have been checked."""
    typed = {name: part for name, part in node.parts().items() if hasattr(part, "dtype")}
    elements = {name: part.dtype.ir_name for name, part in (typed | {"result": node}).items()}
    if problem := type_problem(node.op_name, node.type_rules, elements):
        raise InvalidTypeError(re.sub(r"\b([if])(\d+)\b", _in_words, problem))
    node.check(_require)
    return node


def _in_words(ir_type: re.Match[str]) -> str:
    kind = "integers" if ir_type[1] == "i" else "floats"
    return "booleans" if ir_type[0] == "i1" else f"{ir_type[2]}-bit {kind}"


def _require(condition: bool, *message: Any) -> None:
    if not condition:
        raise InvalidValueError("".join(map(str, message)))


def within_limits(tree: Checked) -> Checked:
    if problem := tree.size_problem():
        raise InvalidValueError(problem)
    return tree


def bits_of(number: Any, dtype: DType) -> int:
    """An integer wraps."""
    if not dtype.is_float:
        return int(number) % (1 << dtype.bits)
    return int(np.array(number, dtype.dtype).view(f"u{dtype.itemsize}"))


def nulls(dtype: DType, length: int) -> Column:
    zeros, flags = (checked(Constant(each, 0, length)) for each in (dtype, dtypes.bool))
    return Validity(dtype, zeros, flags)


def from_row(column: Column, start: int, length: int) -> Column:
    """A slice that stays even if it is whole, so that offsets do not tell trees apart."""
    return checked(Slice(column.dtype, column, start, length))


def part_of(column: Column, start: int, length: int) -> Column:
    """A slice that stays on top, since patches are checked against the whole of their owner."""
    return column if length == column.num_rows else from_row(column, start, length)


def joined(parts: Sequence[Column], dtype: DType) -> Column:
    """One tree for chunks that stand within another."""
    if len(parts) > MOST_NODES:
        raise InvalidValueError(
            f"a tree has at most {MOST_NODES} nodes; got {len(parts)} chunks within one"
        )
    if len(parts) <= 1:
        return parts[0] if parts else Constant(dtype, 0, 0)
    head, tail = joined(parts[: len(parts) // 2], dtype), joined(parts[len(parts) // 2 :], dtype)
    return checked(Concatenate(dtype, head, tail))


def patches(rows: Column, values: Column, offset: int) -> Patches | None:
    node = checked(Patches(values.dtype, rows, values, offset))
    return node if rows.num_rows else None


def widened(part: Column, signed: bool, word: int = 0) -> Column:
    """A word of the integers, as if they had many."""
    if part.dtype is dtypes.uint64 and word == 0:
        return part
    return checked(Widen(dtypes.uint64, part, unsigned=not signed, upper=word > 0))


def alp(encoded: Column, dtype: DType, e: int, f: int, patches: Patches | None) -> Column:
    most = 10 if dtype is dtypes.float32 else 18
    if not (0 <= e <= most and 0 <= f <= most):
        raise InvalidValueError(f"the exponents of {dtype} lie in 0..{most}; got e={e}, f={f}")
    up, down = (bits_of(float(f"1e{power}"), dtype) for power in (f, -e))
    return checked(Alp(dtype, encoded, up, down, patches=patches))


def looked_up(column: Dictionary | RunLength) -> Column:
    """Codes that name no values at all can only be null."""
    if column.values.num_rows == 0 and column.codes.has_nulls:
        return nulls(column.dtype, column.num_rows)
    return checked(column)
