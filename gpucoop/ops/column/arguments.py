"""A column as an argument of a kernel."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from gpucoop.builder import dtypes
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.columns import ColumnArgument, Words
from gpucoop.builder.codec.trees import Column, bits_type
from gpucoop.builder.values import Value, cast
from gpucoop.errors import InvalidTypeError, describe
from gpucoop.formats.literals import stored_number
from gpucoop.formats.types import ColumnType
from gpucoop.jit.arguments import Placed, ScalarKind
from gpucoop.jit.library import Runner
from gpucoop.ops.column.placement import place
from gpucoop.ops.column.sources import Rows
from gpucoop.ops.column.tables import tables_for
from gpucoop.runtime.device import Device
from gpucoop.runtime.views import ArrayKind

_NUMBER = ScalarKind(dtypes.int64)
_TABLES = (
    ArrayKind(dtypes.int64, 2, 1, is_aligned=True, is_small=True),
    ArrayKind(dtypes.int32, 1, 0, is_aligned=True, is_small=True),
    _NUMBER,
)


def placed(rows: Rows, device: Device) -> Placed:
    """It waits for the device, so that the tables are ready for every stream."""
    type_ = rows.source.type
    spans = [rows.spans(word) for word in range(type_.words)]
    place((span.chunk for word in spans for span in word), device)
    memory: list[Any] = [spans]
    with device.call([], None, keeping=memory) as call:
        runner, dtype = Runner(device, call), bits_type(type_.dtype)
        forms, tables = zip(
            *(tables_for(each, dtype, runner, memory) for each in spans), strict=True
        )
    device.synchronize()
    values = [rows.length, *(part for each in tables for part in each)]
    return Placed(_kind(type_, forms), values, memory)


@dataclass(frozen=True, eq=False)
class _Kind:
    """There is one object for each, since hashing trees would slow every launch."""

    type: ColumnType
    forms: tuple[tuple[Column, ...], ...]
    """Of each word."""

    @property
    def parts(self) -> tuple[ArrayKind | ScalarKind, ...]:
        return _NUMBER, *_TABLES * len(self.forms)

    def assembled(self, parts: list[Any]) -> "InKernel":
        length, *tables = parts
        dtype, each = bits_type(self.type.dtype), iter(tables)
        words: list[Column] = [
            trees.Dispatch(dtype, next(each), next(each), next(each), length, forms)
            for forms in self.forms
        ]
        return InKernel(words, self.type)


_kind = cache(_Kind)


class InKernel(ColumnArgument):
    def __init__(self, words: list[Column], type_: ColumnType) -> None:
        super().__init__(words, type_.dtype)
        self.type = type_

    def literal(self, value: Any) -> Any:
        if isinstance(value, Value):
            raise InvalidTypeError(
                f"a literal is known when compiling; got {describe(value)}. Convert it on the "
                "host with column.literal(...), or annotate the parameter with gp.Const"
            )
        number = stored_number(self.type, value)
        return (
            cast(number, self.dtype) if len(self.words) == 1 else Words.of(number, len(self.words))
        )
