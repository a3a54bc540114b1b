"""A column as an argument of a kernel or a program."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from gpucoop.builder import dtypes
from gpucoop.columns.placement import place
from gpucoop.columns.sources import Rows
from gpucoop.columns.tables import tables_for
from gpucoop.encodings.base import Column
from gpucoop.encodings.chunks import Dispatch
from gpucoop.encodings.nodes import bits_type
from gpucoop.formats.types import ColumnType
from gpucoop.jit.arguments import Classified, ScalarKind
from gpucoop.runtime.device import Device
from gpucoop.runtime.views import ArrayKind
from gpucoop.target import WIDEST_ACCESS_BYTES

_NUMBER = ScalarKind(dtypes.int64)
_TABLES = (
    ArrayKind(dtypes.int64, (None, 1), WIDEST_ACCESS_BYTES, is_small=True, is_disjoint=True),
    ArrayKind(dtypes.int32, (1,), WIDEST_ACCESS_BYTES, is_small=True, is_disjoint=True),
    _NUMBER,
)


def placed(rows: Rows, device: Device) -> Classified:
    """Put the rows on a device as an argument, and wait, so that it is ready for every stream."""
    type_ = rows.source.type
    spans = [rows.spans(word) for word in range(type_.words)]
    place((span.chunk for word in spans for span in word), device)
    memory: list[Any] = [spans]
    with device.call([], None, keeping=memory) as call:
        dtype = bits_type(type_.dtype)
        templates, tables = zip(
            *(tables_for(each, dtype, call, memory) for each in spans), strict=True
        )
    device.synchronize()
    values = [rows.length, *(part for each in tables for part in each)]
    return Classified(_kind(type_, templates), values, memory)


@dataclass(frozen=True, eq=False)
class _Kind:
    """The kind of a column. There is one object for each, since trees are slow to hash."""

    type: ColumnType
    templates: tuple[tuple[Column, ...], ...]
    """The distinct trees of each word."""

    @property
    def parts(self) -> tuple[ArrayKind | ScalarKind, ...]:
        return _NUMBER, *_TABLES * len(self.templates)

    def assembled(self, parts: list[Any]) -> Any:
        from gpucoop.ops.column.traced import TracedColumn  # It imports the compiler.

        length, *tables = parts
        dtype, each = bits_type(self.type.dtype), iter(tables)
        words: list[Column] = [
            Dispatch(dtype, next(each), next(each), next(each), length, templates)
            for templates in self.templates
        ]
        return TracedColumn(self.type, words, self, parts)


_kind = cache(_Kind)
