"""An array of the `vortex` package, through its public serializer."""

import sys
from typing import Any, NamedTuple

import numpy as np

from gpucoop.errors import FormatError, InvalidTypeError
from gpucoop.formats.files import Segments
from gpucoop.formats.types import ColumnType


class _InMemory(NamedTuple):
    data: bytes

    def read_into(self, memory: memoryview, offset: int) -> None:
        memory[:] = memoryview(self.data)[offset : offset + len(memory)]

    def check(self) -> None:
        """Bytes never change."""


def segment_of(data: bytes, encodings: list[str]) -> Segments:
    return Segments(_InMemory(data), encodings, np.zeros(1, np.int64), np.array([len(data)]))


def read_array(array: Any) -> tuple[ColumnType, Segments]:
    vortex = sys.modules.get("vortex")
    if vortex is None or not isinstance(array, vortex.Array):
        raise InvalidTypeError(f"expected a vortex.Array; got {type(array).__name__}")
    type_, context = ColumnType.from_arrow(array.dtype.to_arrow_type()), vortex.ArrayContext()
    try:
        data = b"".join(array.serialize(context))
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        raise FormatError(
            f"Vortex cannot serialize this array: {reason}. If it is a slice, pass the "
            "whole array and slice the Column; if it is from a scan, use gp.read_vortex"
        ) from None
    return type_, segment_of(data, str(context).split(", "))
