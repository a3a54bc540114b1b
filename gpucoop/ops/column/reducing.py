"""`Column.sum` and its kin: a `codec.reduce` for each tree, whose totals are put together here."""

from decimal import Context
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.builder.lazy import host
from gpucoop.columns.launches import Launch
from gpucoop.errors import InvalidTypeError
from gpucoop.formats.literals import python_value
from gpucoop.formats.types import ColumnType
from gpucoop.jit.arguments import Classified, Const
from gpucoop.jit.lazy import codec_ir
from gpucoop.jit.routine import Driver, Routine
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import ArrayKind, ArrayView, layout_of

_COUNT_BYTES, _ANSWER_BYTES = 8, 24
"""A launch answers with a count, and then a total of up to 128 bits."""
_MEAN_DIGITS = 17
"""The digits that a mean has beyond those of its decimals."""


@Driver
def reduce(call: Call, column: Any, method: Const, provider: Const) -> Any:
    type_, length = column._rows.type, len(column)
    if method == "sum" and type_.kind in ("date", "time", "timestamp"):
        raise InvalidTypeError(f"a {type_.kind} has a min, a max and a mean, but no sum")
    if method in ("sum", "mean") and type_.strings is not None:
        raise InvalidTypeError(f"strings have a min and a max, but no {method}")
    if not length or (method == "count" and not column._plan(call, provider).has_validity):
        return length if method == "count" else None
    if method in ("min", "max") and type_.words > 1:
        return _wide_extreme(call, column, method, provider)
    words = column._plan(call, provider).words[: 1 if method == "count" else None]
    launches = [(word, launch) for word, each in enumerate(words) for launch in each]
    parts = [_Part.of(method, type_, word, n) for n, (word, _) in enumerate(launches)]

    def fill(answer: ArrayView) -> None:
        for part, (_, launch) in zip(parts, launches, strict=True):
            part.reduce(call, launch, answer, provider)

    return call.answer(len(parts) * _ANSWER_BYTES, fill, partial(_outcome, method, type_, parts))


class _Part(NamedTuple):
    """One launch's part of the answer."""

    operator: str
    dtype: DType
    """The type of the total, or of each of its two words if it is exact."""
    word: int
    offset: int

    @classmethod
    def of(cls, method: str, type_: ColumnType, word: int, number: int) -> "_Part":
        dtype = type_.dtype if word == type_.words - 1 else dtypes.uint64
        if method in ("min", "max"):
            return cls("f" * dtype.is_float + method, dtype, word, number * _ANSWER_BYTES)
        if method == "count":
            return cls(method, dtypes.int64, word, number * _ANSWER_BYTES)
        wide = dtypes.float64 if dtype.is_float else dtypes.integer(64, signed=dtype.is_signed)
        return cls("sum", wide, word, number * _ANSWER_BYTES)

    @property
    def is_exact(self) -> bool:
        return self.operator == "sum" and not self.dtype.is_float

    def reduce(self, call: Call, launch: Launch, answer: ArrayView, provider: str | None) -> None:
        count = _within(answer, self.offset, dtypes.int64, ())
        total = _within(answer, self.offset + _COUNT_BYTES, self.dtype, (2,) * self.is_exact)
        _reduce.run(call, count, total, launch.tables, self.operator, provider)

    def rows(self, answer: bytes) -> int:
        return int.from_bytes(answer[self.offset : self.offset + _COUNT_BYTES], "little")

    def total(self, answer: bytes) -> Any:
        total = answer[self.offset + _COUNT_BYTES : self.offset + _ANSWER_BYTES]
        if not self.is_exact:
            return np.frombuffer(total, self.dtype.dtype, 1).item()
        return int.from_bytes(total, "little", signed=self.dtype.is_signed) << 64 * self.word


def _within(answer: ArrayView, offset: int, dtype: DType, shape: tuple[int, ...]) -> Classified:
    view = answer.at(answer.pointer + offset, layout_of(dtype, shape))
    return Classified(ArrayKind(dtype, (1,) * len(shape)), [view])


@Routine
def _reduce(count: Any, total: Any, column: Any, operator: Const, provider: Const) -> None:
    is_unsigned = not (total.dtype.is_signed or total.dtype.is_float)
    results = {"count": count, "total": host.view(total, [2]) if total.ndim else total}
    host.op(
        "codec.reduce",
        operator=operator,
        column=codec_ir.emit_tree(column),
        **results,
        unsigned=is_unsigned,
        provider=provider,
    )


def _wide_extreme(call: Call, column: Any, method: str, provider: str | None) -> Any:
    type_ = column._rows.type
    size = _COUNT_BYTES * (1 + type_.words)

    def fill(answer: ArrayView) -> None:
        total = _within(answer, 0, dtypes.int64, (1 + type_.words,))
        _extreme.run(call, total, column, method, provider)

    def finish(answer: bytes) -> Any:
        number = int.from_bytes(answer[_COUNT_BYTES:size], "little", signed=True)
        return python_value(type_, number) if answer[0] else None

    return call.answer(size, fill, finish)


@Routine
def _extreme(total: Any, column: Any, operator: Const, provider: Const) -> None:
    words = list(map(codec_ir.emit_tree, column.words))
    host.op("codec.extreme", operator=operator, words=words, total=total, provider=provider)


def _outcome(method: str, type_: ColumnType, parts: list[_Part], answer: bytes) -> Any:
    count = sum(part.rows(answer) for part in parts if part.word == 0)
    if method == "count" or not count:
        return count if method == "count" else None
    totals = [part.total(answer) for part in parts if part.rows(answer)]
    if method in ("min", "max"):
        numbers = [each for each in totals if each == each] or totals
        return python_value(type_, (min if method == "min" else max)(numbers))
    total = sum(totals[1:], totals[0])
    if method == "mean":
        return _mean(type_, total, count)
    return python_value(type_, total)


def _mean(type_: ColumnType, total: Any, count: int) -> Any:
    if type_.kind == "decimal":
        context = Context(prec=(type_.precision or 0) + _MEAN_DIGITS)
        return context.divide(python_value(type_, total), count)
    return total / count if type_.unit is None else python_value(type_, total // count)
