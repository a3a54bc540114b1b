"""Allocations, views and transfers."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import IndexType, UnitAttr, i1

from gpucoop.builder import dtypes, views
from gpucoop.builder.arrays import Array
from gpucoop.builder.assumptions import require
from gpucoop.builder.context import active_tracer
from gpucoop.builder.dtypes import DType, DTypeLike
from gpucoop.builder.tracer import current_tracer, emit_plain, require_host_code
from gpucoop.builder.values import Condition, Integer, Value, from_index, require_integer
from gpucoop.builder.views import constants_among, indices_among
from gpucoop.dialects import host, types
from gpucoop.dialects.arrays import may_overlap
from gpucoop.dialects.facts import Facts
from gpucoop.errors import CompileError, InvalidTypeError, describe


def empty(shape: Integer | Sequence[Integer], dtype: DTypeLike) -> Array:
    """In a program, an uninitialized array on the device, packed in C order.

    It is freed after its last use, unless the program returns it.
    """
    if not getattr(active_tracer.get(), "examples", None):
        raise CompileError(
            "gp.empty, gp.zeros and gp.empty_like allocate inside a @gp.program. Elsewhere use "
            "your array library, and in a kernel gp.shared_array or coop.ThreadData"
        )
    extents: list[Any] = list(shape) if isinstance(shape, tuple | list) else [shape]
    for extent in extents:
        require_integer(extent, "an extent")
        if not isinstance(extent, Value):
            require(bool(extent >= 0), f"an extent cannot be negative; got {extent}")
    extents = [each if isinstance(each, Value) else int(each) for each in extents]
    return allocate(extents, dtypes.as_dtype(dtype))


def zeros(shape: Integer | Sequence[Integer], dtype: DTypeLike) -> Array:
    """In a program, an array of zeros. It is otherwise as for `empty`."""
    clear(array := empty(shape, dtype))
    return array


def empty_like(array: Array, dtype: DTypeLike = None) -> Array:
    """In a program, an uninitialized array with the shape of another, and by default its dtype."""
    if active_tracer.get() and not isinstance(array, Array):
        raise InvalidTypeError(f"empty_like takes an array of the program; got {describe(array)}")
    return empty(
        getattr(array, "shape", ()), getattr(array, "dtype", None) if dtype is None else dtype
    )


def packed_copy(array: Array) -> Array:
    (copy := empty_like(array)).assign(array)
    return copy


def require_arrays(name: str, *arrays: object) -> None:
    require_host_code(name)
    for each in arrays:
        if not isinstance(each, Array):
            raise InvalidTypeError(f"{name} takes arrays of the program; got {describe(each)}")


def allocate(shape: Sequence[Integer], dtype: DType, space: str = types.GLOBAL) -> Array:
    type_ = types.array_type(dtype.ir_type, constants_among(shape), space=space)
    op = emit_plain(host.AllocOp, indices_among(shape), [type_])
    if dtype.is_unsigned:
        op.attributes["unsigned"] = UnitAttr()
    return Array(op.results[0], dtype)


def strides_of(array: Array) -> list[Integer]:
    return views.strides_of(array.ssa)


def address(array: Array) -> Value:
    return from_index(emit_plain(host.AddressOp, [array.ssa], [IndexType()]).results[0])


def overlap(first: Array, second: Array) -> Condition:
    """Whether two arrays may share memory. It is a plain False if the IR rules that out."""
    require_arrays("overlap", first, second)
    current_tracer().asks_for_overlaps = True
    if not may_overlap(first.ssa, second.ssa):
        return False
    return Value(emit_plain(host.OverlapOp, [first.ssa, second.ssa], [i1]).results[0], dtypes.bool)


def view(
    array: Array,
    shape: Sequence[Integer],
    strides: Sequence[Integer] | None = None,
    offset: Integer = 0,
    facts: Facts | None = None,
) -> Array:
    """The array's memory under another layout, which without strides is packed."""
    return Array(views.view(array.ssa, shape, strides, offset, facts), array.dtype)


def span(array: Array) -> tuple[Array, Value]:
    """The memory around an array as unsigned integers, and the index of the array's first."""
    op = emit_plain(host.SpanOp, [array.ssa], [host.span_type(array.type), IndexType()])
    bits = dtypes.integer(8 * array.dtype.itemsize, signed=False)
    return Array(op.results[0], bits), from_index(op.results[1])


def memcpy(destination: Array, source: Array) -> None:
    emit_plain(host.MemcpyOp, [source.ssa, destination.ssa])


def pack(destination: Array, source: Array) -> None:
    emit_plain(host.PackOp, [source.ssa, destination.ssa])


def clear(destination: Array) -> None:
    emit_plain(host.ClearOp, [destination.ssa])
