"""Reports how a command failed in at most a few lines, with no traceback."""

import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpucoop.errors import Error, Location
from gpucoop.tools.files import line_of

_INTERRUPTED, _PIPE_CLOSED = 128 + signal.SIGINT, 141  # As a shell reports these signals.
_WIDEST_LINE, _WIDEST_EXCERPT, _MOST_LINES = 400, 160, 12


@contextmanager
def reporting_errors(command: str) -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        # Python would otherwise try the pipe again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_PIPE_CLOSED)
    except Exception as error:
        if _comes_of_an_interrupt(error):
            sys.exit(_INTERRUPTED)
        if sys.flags.dev_mode:
            raise
        sys.exit(f"{command}: error: {_describe(error)}")


def _comes_of_an_interrupt(error: BaseException) -> bool:
    """Whether Ctrl-C caused an error. Python wraps it if it comes while a class is being made."""
    cause = error.__cause__ or error.__context__
    return isinstance(error, KeyboardInterrupt) or bool(cause and _comes_of_an_interrupt(cause))


def _describe(error: Exception) -> str:
    match error:
        case Error(location=Location() as place):
            return _shortened(f"{place}: {error.message}") + _excerpt(place)
        case Error() | OSError():
            return _shortened(str(error))
        case RecursionError():
            return "the input is nested too deeply"
        case MemoryError():
            return "there is not enough memory for this input"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return _shortened(
        f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}: {error}\n"
        "This is a bug in gpucoop; PYTHONDEVMODE=1 shows the traceback."
    )


def _shortened(message: str) -> str:
    """Cuts and cleans a message, whose quoted input may be long or hold a terminal's commands."""
    lines, half = message.split("\n"), _WIDEST_LINE // 2
    kept = (
        line if len(line) <= _WIDEST_LINE else f"{line[:half]} ... {line[-half:]}"
        for line in lines[:_MOST_LINES]
    )
    return "\n".join(map(_printable, kept)) + "\n..." * (len(lines) > _MOST_LINES)


def _printable(line: str) -> str:
    return "".join(each if each.isprintable() else " " if each.isspace() else "?" for each in line)


def _excerpt(place: Location) -> str:
    """The part of the line around the column. The IR can state any location, so none is trusted."""
    line = line_of(place.file, place.line)
    if not line.strip() or not 0 < place.column <= len(line) + 1:
        return ""
    indent = min(len(line) - len(line.lstrip()), place.column - 1)
    start = max(indent, place.column - _WIDEST_EXCERPT * 3 // 4)
    shown = _printable(line[start : start + _WIDEST_EXCERPT]).rstrip()
    return f"\n    {shown}\n    {' ' * (place.column - 1 - start)}^"
