"""A column as an argument of a kernel or a program."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from gpucoop.builder import dtypes
from gpucoop.columns.batches import Batch
from gpucoop.columns.rows import Rows
from gpucoop.columns.tables import Trees, tables_for
from gpucoop.columns.uploads import preparing
from gpucoop.encodings.base import Column
from gpucoop.encodings.chunks import Dispatch
from gpucoop.encodings.nodes import bits_type
from gpucoop.errors import InvalidTypeError
from gpucoop.formats.forms import words_of
from gpucoop.formats.types import ColumnType, SortedStrings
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


def placed(rows: Rows, given: ColumnType, device: Device) -> Classified:
    """Put the rows on a device as an argument, and wait, so that it is ready for every stream.

    They are the numbers of a column of the given type, or the codes of its strings.
    """
    type_ = rows.type
    if not type_.is_flat or type_.kind == "null":
        advice = "pass its fields" if type_.kind == "struct" else "decode it first"
        raise InvalidTypeError(f"a kernel loads numbers and strings; got {type_}, so {advice}")
    batches, memory = rows.batches(device)
    words = [[Batch(words_of(form)[n], at) for form, at in batches] for n in range(type_.words)]
    with preparing(device) as call:
        found = (tables_for(each, bits_type(type_.dtype), call, memory) for each in words)
        trees, tables = zip(*found, strict=True)
    values = [rows.length, *(part for each in tables for part in each)]
    kind = _kind(replace(given, strings=None), type_.strings and repr(type_.strings), trees)
    return Classified(kind, values, memory)


@dataclass(frozen=True, eq=False)
class _Kind:
    """The kind of a column. There is one object for each, since trees are slow to hash."""

    type: ColumnType
    strings: str | None
    """The name of those that its codes stand for. A kind lives for good, and they may be many."""
    words: tuple[Trees, ...]

    @property
    def parts(self) -> tuple[ArrayKind | ScalarKind, ...]:
        return _NUMBER, *_TABLES * len(self.words)

    def assembled(self, parts: list[Any]) -> Any:
        from gpucoop.ops.column.traced import TracedColumn  # It imports the compiler.

        length, *tables = parts
        loaded = self.type
        if self.strings:
            loaded = ColumnType(dtypes.int32, "codes", strings=SortedStrings.named(self.strings))
        dtype, each = bits_type(loaded.dtype), iter(tables)
        words: list[Column] = [
            Dispatch(dtype, next(each), next(each), next(each), length, *trees)
            for trees in self.words
        ]
        return TracedColumn(self.type if self.type.is_text else loaded, loaded, words, self, parts)


_kind = cache(_Kind)
