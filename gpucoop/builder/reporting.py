"""Printing and assertions on the device."""

import builtins
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gpucoop.builder import dtypes
from gpucoop.builder.context import is_tracing
from gpucoop.builder.tracer import current_tracer, emit
from gpucoop.builder.values import Value, cast, truth
from gpucoop.dialects import host, kernel
from gpucoop.errors import CompileError, InvalidTypeError, InvalidValueError


@dataclass(frozen=True, eq=False)
class Text:
    """A string with run-time numbers in it, as a printf format and its values."""

    format: str = ""
    values: tuple[Value, ...] = ()

    @classmethod
    def of(cls, thing: Any, specification: str = "") -> "Text":
        if isinstance(thing, Text):
            return thing
        if isinstance(thing, Value):
            return _number(thing, specification)
        is_sequence = isinstance(thing, list | tuple) or hasattr(thing, "items_per_thread")
        if is_sequence and not specification:
            opening, closing = "()" if isinstance(thing, tuple) else "[]"
            inner = cls.join(", ", thing)
            if inner.values:
                comma = "," * (isinstance(thing, tuple) and len(thing) == 1)
                return cls.join("", [opening, inner, comma, closing])
        return cls(format(thing, specification).replace("%", "%%"))

    def __add__(self, other: "Text | str") -> "Text":
        return self.join("", [self, other])

    def __radd__(self, other: str) -> "Text":
        return self.join("", [other, self])

    @classmethod
    def join(cls, separator: str, things: Iterable[object]) -> "Text":
        texts = [cls.of(thing) for thing in things]
        joined = separator.replace("%", "%%").join(text.format for text in texts)
        return cls(joined, tuple(value for text in texts for value in text.values))


def _number(value: Value, specification: str) -> Text:
    match = re.fullmatch(r"([+ ]?0?\d*(?:\.\d+)?)([dxefg]?)", specification)
    if match is None or (value.dtype.is_float and match[2] in ("d", "x")):
        raise InvalidValueError(
            f"a run-time {value.dtype} takes a format such as '8d', 'x' or '.3f' that suits its "
            f"type; got {specification!r}"
        )
    options, letter = match[1], match[2] or ("g" if value.dtype.is_float else "d")
    if letter in "efg":
        return Text(f"%{options}{letter}", (cast(value, dtypes.float64),))
    if letter == "d" and not value.dtype.is_signed:
        letter = "u"
    return Text(f"%{options}{letter}", (value,))


def print(*things: object, sep: str = " ", **options: Any) -> None:
    """Print a line from each thread that gets here. Takes numbers, ThreadData and f-strings."""
    if not is_tracing():  # After `from gpucoop import *` it stands for Python's own.
        return builtins.print(*things, sep=sep, **options)
    if options:
        raise InvalidTypeError(f"a traced print takes only sep=; got {', '.join(options)}")
    text = Text.join(sep, things)
    emit(kernel.PrintOp(text.format, [value.ssa for value in text.values]))


def check_operand(condition: object, *message: object) -> None:
    """Check what Python would raise an error for, in users' code. Providers see to their own."""
    if current_tracer().is_users:
        check(condition, *message)


def check(condition: object, *message: object) -> None:
    """Report the message if the condition is false: now if that is known, else at run time."""
    condition = truth(condition)
    if condition is True:
        return
    text = Text.join("", message)
    if condition is False and not text.values:
        raise CompileError(text.format % ())
    values = [value.ssa for value in text.values]
    assertion = kernel.AssertOp if current_tracer().block_shape else host.AssertOp
    emit(assertion(cast(condition, dtypes.bool).ssa, text.format, values))
