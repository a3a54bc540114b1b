"""The printf formats of `kernel.print` and of assertion messages."""

import re

_CONVERSION = re.compile(r"%(?:%|([-+ 0]*\d*(?:\.\d+)?)([duxefg]))")
FLOAT_LETTERS = "efg"
MAX_REPORTED_VALUES = 30


def conversion_letters(format_: str) -> list[str]:
    return [letter for _, letter in _CONVERSION.findall(format_) if letter]


def is_valid(format_: str) -> bool:
    return "%" not in _CONVERSION.sub("", format_)


def as_c_format(format_: str) -> str:
    """The format for C's printf, to which every integer is passed as 64 bits."""

    def widen(match: re.Match[str]) -> str:
        is_integer = match[2] and match[2] not in FLOAT_LETTERS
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
