"""Source locations, between their IR form and the form that errors carry."""

from functools import lru_cache

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr
from xdsl.ir import Operation

from gpucoop.errors import CompileError, Location


@lru_cache(maxsize=4096)
def location_attribute(location: Location) -> FileLineColLoc:
    file, line, column = location
    return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))


def location_of(op: Operation | None) -> Location | None:
    """Where the op came from, or else where the nearest op around it did."""
    while op is not None:
        if isinstance(place := op.location, FileLineColLoc):
            return Location(place.filename.data, place.line.data, place.column.data)
        op = op.parent_op()
    return None


def error_at(op: Operation, message: str) -> CompileError:
    return CompileError(message, location_of(op))
