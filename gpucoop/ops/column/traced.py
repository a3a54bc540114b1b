"""A column within a kernel or a program."""

from typing import Any

from gpucoop.builder import dtypes, host
from gpucoop.builder.bounds import Bounds
from gpucoop.builder.columns import ColumnArgument, Words
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.values import Value, cast
from gpucoop.encodings.base import Column
from gpucoop.encodings.ir import emit_tree, load
from gpucoop.errors import InvalidTypeError, describe
from gpucoop.formats.literals import stored_number
from gpucoop.formats.types import ColumnType
from gpucoop.jit.inlining import require_program
from gpucoop.ops.arguments import is_traced_array, require, same_shape
from gpucoop.ops.batches import as_output, has_unit_stride
from gpucoop.ops.column.decoded import Decoded
from gpucoop.trees import MOST_ROWS


class TracedColumn(ColumnArgument):
    def __init__(
        self,
        type_: ColumnType,
        loaded: ColumnType,
        words: list[Column],
        kind: Any,
        parts: list[Any],
    ) -> None:
        super().__init__(loaded.dtype, kind, parts)
        self.type, self.words, self._loaded = type_, words, loaded

    @property
    def shape(self) -> tuple[Value]:
        return (Value(self.words[0].num_rows.ssa, dtypes.int64, True, Bounds(0, MOST_ROWS)),)

    @property
    def has_nulls(self) -> bool:
        return self.words[0].has_nulls

    @property
    def word_count(self) -> int:
        return len(self.words)

    def _load(
        self, group: Group, first: Value, items: int, vector: int
    ) -> list[tuple[list[Value], list[Value]]]:
        return [load(group, word, first, items, vector, not_negative=True) for word in self.words]

    def decode(self, *, out: Any = None, provider: str | None = None) -> Decoded:
        """Decode the column in a program, as `Column.decode` does outside."""
        require_program("decode")
        if self.type.is_text:
            raise InvalidTypeError(
                "a program cannot decode strings; pass it their offsets and bytes"
            )
        is_wide = self.word_count > 1
        shape = self.shape + (self.word_count,) * is_wide
        values = host.empty(shape, self.dtype) if out is None else self._checked(out, shape)
        validity = host.empty(self.shape, dtypes.bool) if self.has_nulls else None
        for number, word in enumerate(self.words):
            row = values[:, number] if is_wide else values
            with as_output(row, 1, in_place=has_unit_stride(row)) as written:
                results = {"values": written[0], "valid": None if number else validity}
                host.op("codec.decode", column=emit_tree(word), provider=provider, **results)
        return Decoded(values, validity, self.type)

    def _checked(self, out: Any, shape: tuple[Any, ...]) -> Any:
        if not is_traced_array(out) or out.dtype is not self.dtype:
            raise InvalidTypeError(f"out is an array of {self.dtype}; got {describe(out)}")
        require(same_shape(out.shape, shape), "out has the shape ", shape, "; got ", out.shape)
        return out

    def literal(self, value: Any) -> Any:
        if isinstance(value, Value):
            raise InvalidTypeError(
                f"a literal is known when compiling; got {describe(value)}. Convert it on the "
                "host with column.literal(...), or annotate the parameter with gp.Const"
            )
        number = stored_number(self._loaded, value)
        if self._loaded.strings is not None:
            return number

        return (
            cast(number, self.dtype) if len(self.words) == 1 else Words.of(number, len(self.words))
        )
