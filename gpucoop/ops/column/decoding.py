"""`Column.decode`."""

from typing import Any

import numpy as np

from gpucoop.columns.launches import require_room
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.jit.arguments import AnyArray, Const
from gpucoop.jit.routine import Driver
from gpucoop.ops.column.decoded import Decoded
from gpucoop.ops.copy import copy_views
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import ArrayView, layout_from_bytes


@Driver
def decode(call: Call, column: Any, out: AnyArray | None, provider: Const) -> Decoded:
    rows, type_ = column._rows, column._rows.source.type
    if out is None:
        require_room(call.device, rows.length * type_.words * type_.dtype.itemsize, "its values")
    else:
        _check(column, out)
    plan = column._plan(call, provider)
    values = out or call.allocate_result(rows.shape, type_.dtype)
    validity = call.allocate_result((rows.length,), np.bool_) if plan.has_validity else None
    for word, launches in enumerate(plan.words):
        final = values if type_.words == 1 else _word_of(values, word)
        is_packed = final.strides == (1,) and not final.pointer % final.dtype.itemsize
        is_direct = is_packed and (out is None or call.device.holds(final))
        target = final if is_direct else call.allocate(final.shape, final.dtype)
        for launch in launches:
            launch.decode(call, target, None if word else validity, provider)
        if not is_direct:
            copy_views(call, final, target)
    return Decoded(values, validity, type_)


def _check(column: Any, out: ArrayView) -> None:
    shape, type_ = column._rows.shape, column._rows.source.type
    if out.dtype != type_.dtype.dtype:
        raise InvalidTypeError(f"for {type_}, out is of {type_.dtype}; got {out.dtype}")
    if out.shape != shape:
        raise InvalidValueError(f"out has the shape {shape}; got {out.shape}")
    if problem := "it is read-only" if out.is_read_only else out.layout.self_overlap_problem:
        raise InvalidValueError(f"argument 'out' of decode: {problem}")
    if any(map(out.meets, column._borrowed)):
        raise InvalidValueError("out overlaps an array that the column is made of")


def _word_of(values: ArrayView, word: int) -> ArrayView:
    pitch, step = values.layout.byte_strides
    layout = layout_from_bytes(values.dtype, values.shape[:1], (pitch,))
    return values.at(values.pointer + word * step, layout)
