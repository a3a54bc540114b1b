"""`Column.decode`."""

from dataclasses import replace
from typing import Any

from gpucoop.columns.uploads import require_room
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.jit.arguments import AnyArray, Const
from gpucoop.jit.routine import Driver, Routine
from gpucoop.ops.column.decoded import Decoded
from gpucoop.ops.column.plans import shape_of
from gpucoop.ops.copy import copy_views
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import ArrayView


@Driver
def decode(call: Call, column: Any, out: AnyArray | None, provider: Const) -> Decoded:
    type_ = column._rows.type
    if out is not None:
        _check(column, out)
    elif type_.is_flat:  # Before any of it is loaded.
        require_room(call.device, len(column) * type_.words * type_.dtype.itemsize, "its values")
    plan = column._plan(call, provider)
    decoded: Decoded = plan.run(call, out) if type_.is_flat else plan.run(call)
    if type_.is_flat or out is None:
        return decoded
    copy_views(call, out, decoded.values)
    return replace(decoded, values=out)


@Routine
def decode_to(column: Any, out: AnyArray, provider: Const) -> Decoded:
    """`decode` as one program, which is what a graph of torch's can hold."""
    return column.decode(out=out, provider=provider)  # type: ignore[no-any-return]


def _check(column: Any, out: ArrayView) -> None:
    type_ = column._rows.type
    if type_.is_text or type_.dtype is None:
        raise InvalidTypeError(f"out is for numbers and fixed-size lists of them; got {type_}")
    if out.dtype != type_.dtype.dtype:
        raise InvalidTypeError(f"for {type_}, out is of {type_.dtype}; got {out.dtype}")
    if out.shape != (shape := shape_of(type_, len(column))):
        raise InvalidValueError(f"out has the shape {shape}; got {out.shape}")
    if problem := "it is read-only" if out.is_read_only else out.layout.self_overlap_problem:
        raise InvalidValueError(f"argument 'out' of decode: {problem}")
    if any(map(out.meets, column._borrowed)):
        raise InvalidValueError("out overlaps an array that the column is made of")
