"""An array of the `vortex` package, through its public serializer."""

import sys
from functools import partial
from typing import Any

from gpucoop.errors import FormatError, InvalidTypeError
from gpucoop.formats.arrays import read_chunks
from gpucoop.formats.blobs import Blob
from gpucoop.formats.stored import Segment, Stored
from gpucoop.formats.types import ColumnType, NotNumericError


def read_array(array: Any) -> Stored:
    vortex = sys.modules.get("vortex")
    if vortex is None or not isinstance(array, vortex.Array):
        raise InvalidTypeError(f"expected a vortex.Array; got {type(array).__name__}")
    try:
        type_ = ColumnType.from_arrow(array.dtype.to_arrow_type())
    except NotNumericError as error:
        advice = "; take one of its fields" if isinstance(array.dtype, vortex.StructDType) else ""
        raise error.explained([array.id], advice) from None
    context = vortex.ArrayContext()
    try:
        data = b"".join(array.serialize(context))
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        raise FormatError(
            f"Vortex cannot serialize this array: {reason}. If it is a slice, pass the "
            "whole array and slice the Column; if it is from a scan, use gp.read_vortex"
        ) from None
    read = partial(read_chunks, Blob(data, str(context).split(", ")), type_, len(array))
    return Stored(type_, [Segment(len(array), read)])
