"""The printf formats of `kernel.print` and of assertion messages."""

import re
from collections.abc import Sequence

from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects.types import is_float, is_scalar

_CONVERSION = re.compile(r"%(?:%|([-+ 0]*\d*(?:\.\d+)?)([duxefg]))")
_FLOAT_LETTERS = "efg"


def conversion_letters(format_: str) -> list[str]:
    return [letter for _, letter in _CONVERSION.findall(format_) if letter]


def verify_format(format_: str, types: Sequence[Attribute]) -> None:
    if "%" in _CONVERSION.sub("", format_):
        raise VerifyException(f"a format can hold %d, %u, %x, %e, %f, %g and %%; got {format_!r}")
    letters = conversion_letters(format_)
    if len(letters) != len(types):
        raise VerifyException(f"the format takes {len(letters)} values; got {len(types)}")
    for letter, type_ in zip(letters, types, strict=True):
        if not is_scalar(type_) or (letter in _FLOAT_LETTERS) != is_float(type_):
            raise VerifyException(f"%{letter} cannot show a value of type {type_}")


def as_c_format(format_: str) -> str:
    """The format for C's printf, to which every integer is passed as 64 bits."""

    def widen(match: re.Match[str]) -> str:
        is_integer = match[2] and match[2] not in _FLOAT_LETTERS
        return f"%{match[1]}ll{match[2]}" if is_integer else match[0]

    return _CONVERSION.sub(widen, format_)


def render(format_: str, words: bytes) -> str:
    """Fill a format from 8-byte words, each a 64-bit integer or a double."""
    views = {"d": "q", "u": "Q", "x": "Q"}
    values = (
        memoryview(words).cast(views.get(letter, "d"))[position]  # type: ignore[call-overload]
        for position, letter in enumerate(conversion_letters(format_))
    )
    return format_ % tuple(values)
