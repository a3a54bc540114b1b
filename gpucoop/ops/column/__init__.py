"""`gp.Column`: compressed rows that are decoded on the device."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from gpucoop.errors import DeviceError, Error, InvalidTypeError, InvalidValueError
from gpucoop.formats.serialized import read_array
from gpucoop.formats.types import ColumnType
from gpucoop.jit.explain import Explanation, explains
from gpucoop.ops.column.decoded import Decoded
from gpucoop.ops.column.decoding import Decoder
from gpucoop.ops.column.sources import Rows, Source


class Column:
    """It comes from `gp.read_vortex`, `Column.from_vortex` or `gp.codec`, and never changes."""

    def __init__(self, rows: Rows, name: str | None = None) -> None:
        if not isinstance(rows, Rows):
            raise InvalidTypeError(
                "a Column comes from gp.read_vortex, gp.Column.from_vortex or gp.codec; "
                "for an array, use gp.codec.plain"
            )
        self._rows = rows
        self._decoder = Decoder(rows)
        self.name = name

    @classmethod
    def from_vortex(cls, array: Any) -> "Column":
        """A copy of the encoded bytes of an array of the `vortex` package."""
        stored = read_array(array)
        return cls(Source.of(len(array), lambda: stored).rows())

    @property
    def type(self) -> ColumnType:
        """Its `dtype` and `kind`, with the `precision` and `scale`, or the `unit` and `zone`."""
        with self._naming_errors():
            return self._rows.source.type

    def __len__(self) -> int:
        return self._rows.length

    def __iter__(self) -> NoReturn:
        raise InvalidTypeError("a column is compressed; take its .decode().values")

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        self.__iter__()

    def __getitem__(self, rows: slice) -> "Column":
        if not isinstance(rows, slice):
            raise InvalidTypeError(f"a column takes a slice, as in [5:6]; got {rows!r}")
        try:
            start, stop, _ = rows.indices(len(self))
        except (TypeError, ValueError) as error:
            raise InvalidTypeError(f"{error}; got {rows!r}") from None
        if rows.step is not None and operator.index(rows.step) != 1:
            raise InvalidValueError(f"a slice of a column has no step; got {rows.step}")
        return Column(self._rows.part(start, max(stop - start, 0)), self.name)

    def decode(
        self, *, out: Any = None, stream: Any = None, provider: str | None = None
    ) -> Decoded:
        """The values, and which of them are not null.

        Args:
            out: the array to write the values to. By default a new one on the current device.
            stream: the stream to run on, in place of the current one.
            provider: "fused" or "staged", to force one.
        """
        try:
            return self._decoder.decode(out, stream, provider)
        except Error:
            with self._naming_errors():
                raise

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            # A device error may be that of any earlier kernel.
            if self.name is not None and not isinstance(error, DeviceError):
                error.message, error.location = f"column {self.name!r}: {error.message}", None
            raise

    def __repr__(self) -> str:
        try:
            kind = repr(self.type)
        except Error:
            kind = "a type that does not decode"
        name = "" if self.name is None else f" {self.name!r}"
        return f"<Column{name}: {len(self):,} rows of {kind}>"


@explains(Column.decode)
def _explain(
    self: Column, *, out: Any = None, stream: Any = None, provider: str | None = None
) -> Explanation:
    if not isinstance(self, Column):
        raise InvalidTypeError(f"expected a gp.Column; got {type(self).__name__}")
    with self._naming_errors():
        return self._decoder.explain(out, stream, provider)
