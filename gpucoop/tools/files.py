"""Reads text, however an editor or a shell has saved it."""

import codecs
import os
import sys
from contextlib import suppress
from pathlib import Path

from gpucoop.errors import InvalidValueError

_LARGEST_QUOTED_BYTES = 2**26
# The mark of UTF-32 starts with that of UTF-16.
_MARKED_ENCODINGS = {
    "UTF-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "UTF-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


def read_text(path: str | None) -> tuple[str, str]:
    """The text of a file or of standard input, and its name."""
    if path is None or path == "-":
        return _decoded(sys.stdin.buffer.read(), "<stdin>"), "<stdin>"
    return _decoded(Path(path).read_bytes(), path), path


def line_of(path: str, number: int) -> str:
    """A line of a text file, counting from 1; or nothing if there is no such thing."""
    with suppress(OSError, ValueError, IndexError):
        if number > 0 and os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_QUOTED_BYTES:
            return _decoded(Path(path).read_bytes(), path).split("\n")[number - 1]
    return ""


def _decoded(content: bytes, name: str) -> str:
    marked = (each for each, marks in _MARKED_ENCODINGS.items() if content.startswith(marks))
    encoding = next(marked, "UTF-8")
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        problem = f"byte {error.start} is no {encoding}"
        raise InvalidValueError(f"{name} is not text: {problem}") from None
    if "\0" in text:
        raise InvalidValueError(f"{name} is not text: character {text.index(chr(0))} is NUL")
    return text.replace("\r\n", "\n").replace("\r", "\n")
