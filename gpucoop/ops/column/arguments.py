"""A column as an argument of a kernel or a program."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from gpucoop.builder import dtypes, host
from gpucoop.builder.bounds import Bounds
from gpucoop.builder.columns import ColumnArgument, Words
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.values import Value, cast
from gpucoop.columns.placement import place
from gpucoop.columns.sources import Rows
from gpucoop.columns.tables import tables_for
from gpucoop.dialects.codec.base import MOST_ROWS
from gpucoop.encodings.base import Column
from gpucoop.encodings.chunks import Dispatch
from gpucoop.encodings.ir import load
from gpucoop.encodings.nodes import bits_type
from gpucoop.errors import InvalidTypeError, describe
from gpucoop.formats.literals import stored_number
from gpucoop.formats.types import ColumnType
from gpucoop.jit.arguments import Classified, ScalarKind
from gpucoop.jit.inlining import require_program
from gpucoop.ops.column.decoded import Decoded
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

    def assembled(self, parts: list[Any]) -> "TracedColumn":
        length, *tables = parts
        dtype, each = bits_type(self.type.dtype), iter(tables)
        words: list[Column] = [
            Dispatch(dtype, next(each), next(each), next(each), length, templates)
            for templates in self.templates
        ]
        return TracedColumn(words, self, parts)


_kind = cache(_Kind)


class TracedColumn(ColumnArgument):
    def __init__(self, words: list[Column], kind: _Kind, parts: list[Any]) -> None:
        super().__init__(kind.type.dtype, kind, parts)
        self.type, self.words = kind.type, words

    @property
    def shape(self) -> tuple[Value]:
        return (Value(self.words[0].num_rows.ssa, dtypes.int64, True, Bounds(0, MOST_ROWS)),)

    def _load(
        self, group: Group, first: Value, items: int, vector: int
    ) -> list[tuple[list[Value], list[Value]]]:
        return [load(group, word, first, items, vector, not_negative=True) for word in self.words]

    def decode(self, *arguments: Any, **options: Any) -> Decoded:
        """Decode the column in a program, as `Column.decode` does outside."""
        require_program("decode")
        if arguments or options:
            raise InvalidTypeError("in a program, decode() takes no arguments; assign its result")
        is_wide, has_nulls = len(self.words) > 1, self.words[0].has_nulls
        values = host.empty(self.shape + (len(self.words),) * is_wide, self.dtype)
        validity = host.empty(self.shape, dtypes.bool) if has_nulls else None
        for number, word in enumerate(self.words):
            row = host.empty(self.shape, self.dtype) if is_wide else values
            host.op("codec.decode", column=word, values=row, valid=None if number else validity)
            if is_wide:
                values[:, number] = row
        return Decoded(values, validity, self.type)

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
