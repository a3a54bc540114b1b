"""The columns of one or several files. Only their footers are read here."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from gpucoop.columns.ranges import Ranges
from gpucoop.columns.rows import Whole
from gpucoop.columns.segments import source_of, under_validity
from gpucoop.columns.sources import Interleaved, Joined, Source
from gpucoop.errors import FileError, FormatError, InvalidTypeError, InvalidValueError
from gpucoop.formats.files import File
from gpucoop.formats.flatbuffers import Table
from gpucoop.formats.layouts import Layouts, Structs, Zoned, parts_of
from gpucoop.formats.types import STRUCT, ColumnType, fields_in, read_type
from gpucoop.formats.zones import ZoneMap, zone_maps
from gpucoop.locks import once

_MOST_OPEN = 256
"""Of more files than this, each is open only while it is read. A process can hold few open."""


class Stored(NamedTuple):
    whole: Whole
    zone_maps: Callable[[], list[ZoneMap]]


class _Opened:
    """A file that holds one array, and no table, has the one column "values"."""

    def __init__(self, path: Any, stays_open: bool) -> None:
        if not isinstance(path, str | bytes | os.PathLike):
            raise InvalidTypeError(f"read_vortex takes a path, or a list of them; got {path!r}")
        self.name = os.fsdecode(path)
        try:
            self._file = File(os.fspath(path), stays_open=stays_open)
            self._layouts, root = Layouts.of_file(self._file), self._file.type
            self._is_table = root.number(0, "B") == STRUCT
            types = fields_in(root.table(1)) if self._is_table else [("values", root)]
            self._types: dict[str, tuple[int, Table]] = {
                n: (k, t) for k, (n, t) in enumerate(types)
            }
        except FileError:
            raise
        except OSError as error:
            raise FileError(f"{self.name}: {error.strerror}") from None
        except ValueError as error:
            raise FormatError(f"{self.name}: {error}") from None
        self.names, self.length = self._types.keys(), int(self._layouts.lengths[0])
        self._structs = once(partial(_structs_in, self._layouts, len(self.names)))

    def type_of(self, name: str) -> ColumnType:
        return read_type(self._types[name][1].afresh())

    def source(self, name: str, type_: ColumnType) -> tuple[Source, list[Zoned]]:
        zoned: list[Zoned] = []
        if not self._is_table:
            return source_of(self._layouts.afresh(), type_, zoned), zoned
        parts = []
        for structs, mask in self._structs():
            layouts = structs.field(self._types[name][0], len(self.names))
            # A zone map would know nothing of the rows that are null as a whole.
            source = source_of(layouts, type_, None if mask else zoned)
            parts.append(mask(source) if mask else source)
        return parts[0] if len(parts) == 1 else Interleaved(parts), zoned


def _structs_in(layouts: Layouts, fields: int) -> list[tuple[Structs, Any]]:
    parts = [each for each in parts_of(layouts.afresh()) if not isinstance(each, Zoned)]
    if not all(isinstance(each, Structs) for each in parts):
        raise FormatError("a table whose columns have no layouts of their own is not supported")
    return [(each, under_validity(each, fields)) for each in parts if isinstance(each, Structs)]


def open_files(paths: Any) -> tuple[int, dict[str, Stored]]:
    """The number of rows, and the columns."""
    is_one = isinstance(paths, str | bytes | os.PathLike) or not hasattr(paths, "__iter__")
    if not (listed := [paths] if is_one or hasattr(paths, "read") else list(paths)):
        raise InvalidValueError("read_vortex needs a file; got an empty list")
    first, *others = files = [_Opened(path, len(listed) <= _MOST_OPEN) for path in listed]
    for file in others:
        if odd := sorted(file.names ^ first.names):
            raise FormatError(f"only one of {first.name} and {file.name} has the column {odd[0]!r}")
    return sum(each.length for each in files), {name: _column(files, name) for name in first.names}


def _column(files: Sequence[_Opened], name: str) -> Stored:
    @once
    def type_() -> ColumnType:
        found = {file.type_of(name): file.name for file in files}
        if len(found) > 1:
            places = (f"{each} in {path}" for each, path in found.items())
            raise FormatError(f"it must have one type; got {' and '.join(places)}")
        return next(iter(found))

    @once
    def parts() -> list[tuple[Source, list[Zoned]]]:
        return [file.source(name, type_()) for file in files]

    def source() -> Source:
        pairs = zip(parts(), files, strict=True)
        listed = [(own, Ranges.of(0, file.length)) for (own, _), file in pairs]
        return listed[0][0] if len(listed) == 1 else Joined(listed)

    def maps() -> Iterator[ZoneMap]:
        starts = accumulate((file.length for file in files), initial=0)
        for (_, zoned), start in zip(parts(), starts, strict=False):
            for found in (one for each in zoned for one in zone_maps(each, type_())):
                yield found._replace(start=found.start + start)

    return Stored(Whole(sum(file.length for file in files), type_, source), lambda: list(maps()))
