"""`gp.read_vortex`."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from gpucoop.columns.sources import Source
from gpucoop.errors import FileError, FormatError, InvalidTypeError, UnknownNameError
from gpucoop.formats.files import File
from gpucoop.formats.layouts import contents_of
from gpucoop.ops.column import Column


class _Columns(Mapping[str, Column]):
    def __init__(self, columns: dict[str, Column]) -> None:
        self._columns = columns

    def __getitem__(self, name: str) -> Column:
        if not isinstance(name, str) or name not in self._columns:
            raise UnknownNameError(f"the columns are {', '.join(map(repr, self))}; got {name!r}")
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self._columns,)  # A stored pickle must not depend on this class's name.

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values())) or "<no columns>"


def read_vortex(path: Any) -> Mapping[str, Column]:
    """The columns of a Vortex file, by name. Only the footer is read until one is decoded."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise InvalidTypeError(f"read_vortex takes a path; got {type(path).__name__}")
    try:
        length, columns = contents_of(File(os.fspath(path)))
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"{os.fsdecode(path)}: {error.strerror}") from None
    except ValueError as error:
        raise FormatError(f"{os.fsdecode(path)}: {error}") from None
    return _Columns(
        {name: Column(Source.of(length, load).rows(), name) for name, load in columns.items()}
    )
