"""Questions about the builtin types that kernels compute with."""

import math
from collections.abc import Sequence
from typing import TypeAlias, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    BFloat16Type,
    Float8E4M3FNType,
    Float8E5M2Type,
    Float16Type,
    Float32Type,
    Float64Type,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    NoneAttr,
    Signedness,
    StridedLayoutAttr,
    StringAttr,
    VectorType,
)
from xdsl.ir import Attribute, SSAValue

from gpucoop.dialects.swizzles import PERIOD_ROWS, Panels, SwizzleAttr
from gpucoop.target import WIDEST_ACCESS_BYTES

ArrayType: TypeAlias = MemRefType[Attribute]
Extents: TypeAlias = tuple[int | None, ...]
"""A number for each axis; None where it is known only at run time."""

GLOBAL, SHARED, CLUSTER, LOCAL, HOST = "global", "shared", "cluster", "local", "host"

INTEGER_DIVISIONS = (
    arith.DivSIOp,
    arith.DivUIOp,
    arith.RemSIOp,
    arith.RemUIOp,
    arith.FloorDivSIOp,
    arith.CeilDivSIOp,
    arith.CeilDivUIOp,
)
_FLOAT_BITS: dict[type[Attribute], int] = {
    Float8E4M3FNType: 8,
    Float8E5M2Type: 8,
    Float16Type: 16,
    BFloat16Type: 16,
    Float32Type: 32,
    Float64Type: 64,
}


def is_float(type_: Attribute) -> bool:
    return type(type_) in _FLOAT_BITS


def is_float8(type_: Attribute) -> bool:
    return _FLOAT_BITS.get(type(type_)) == 8


def is_element(type_: Attribute) -> bool:
    """Whether an array can hold this type."""
    if isinstance(type_, IntegerType):
        is_signless = type_.signedness.data == Signedness.SIGNLESS
        return is_signless and type_.bitwidth in (1, 8, 16, 32, 64)
    return is_float(type_)


def is_scalar(type_: Attribute) -> bool:
    return is_element(type_) or isinstance(type_, IndexType)


def is_supported(type_: Attribute) -> bool:
    """Whether the back ends can hold a value of this builtin type."""
    if isinstance(type_, VectorType):
        return type_.get_num_dims() == 1 and is_element(type_.element_type)
    if isinstance(type_, MemRefType):
        spaces = (NoneAttr(), *map(StringAttr, (SHARED, CLUSTER, LOCAL, HOST)))
        return (
            is_element(type_.element_type)
            and type_.memory_space in spaces
            and isinstance(type_.layout, NoneAttr | StridedLayoutAttr | SwizzleAttr)
        )
    return is_scalar(type_)


def bits_of(type_: Attribute) -> int:
    if isinstance(type_, IntegerType):
        return type_.bitwidth
    return 64 if isinstance(type_, IndexType) else _FLOAT_BITS[type(type_)]


def bytes_of(type_: Attribute) -> int:
    """The size in memory of a scalar, or of an array whose shape is constant."""
    if isinstance(type_, MemRefType):
        return math.prod(type_.get_shape()) * bytes_of(type_.element_type)
    return -(-bits_of(type_) // 8)


def element_of(type_: Attribute) -> Attribute:
    """The element type of an array or a vector; a scalar type is its own."""
    if isinstance(type_, MemRefType | VectorType):
        return cast(Attribute, type_.element_type)
    return type_


def length_of(type_: Attribute) -> int:
    """The length of a vector; 1 for a scalar."""
    return type_.get_shape()[0] if isinstance(type_, VectorType) else 1


def type_of_array(value: SSAValue) -> ArrayType:
    return cast(ArrayType, value.type)


def shape_of(type_: ArrayType) -> Extents:
    return tuple(None if extent == DYNAMIC_INDEX else extent for extent in type_.get_shape())


def strides_of(type_: ArrayType) -> Extents:
    """Strides in elements. A type without a layout is packed in C order."""
    if isinstance(type_.layout, StridedLayoutAttr):
        return tuple(type_.layout.get_strides())
    if is_transposed(type_):
        return 1, type_.get_shape()[0]
    strides: list[int | None] = []
    stride: int | None = 1
    for extent in reversed(shape_of(type_)):
        strides.insert(0, stride)
        stride = None if stride is None or extent is None else stride * extent
    return tuple(strides)


def space_of(type_: ArrayType) -> str:
    return type_.memory_space.data if isinstance(type_.memory_space, StringAttr) else GLOBAL


def is_global(type_: Attribute) -> bool:
    return isinstance(type_, MemRefType) and space_of(type_) == GLOBAL


def is_on_host(type_: Attribute) -> bool:
    return isinstance(type_, MemRefType) and space_of(type_) == HOST


def is_fixed(type_: ArrayType, space: str) -> bool:
    """Whether this is a packed array of constant shape in the given memory space."""
    is_packed = isinstance(type_.layout, NoneAttr)
    return is_packed and None not in shape_of(type_) and space_of(type_) == space


def swizzle_of(type_: ArrayType) -> int:
    """The width of the array's swizzle in bytes; 0 if it has none."""
    return type_.layout.width.data if isinstance(type_.layout, SwizzleAttr) else 0


def is_transposed(type_: ArrayType) -> bool:
    """Whether the array is swizzled, with its columns where rows usually lie."""
    return isinstance(type_.layout, SwizzleAttr) and type_.layout.transposed.data > 0


def panels_of(type_: ArrayType) -> Panels:
    assert isinstance(type_.layout, SwizzleAttr)
    return Panels.of(type_.layout, type_.get_shape(), bytes_of(type_.element_type))


def is_column_major(type_: ArrayType) -> bool:
    """Whether the last axis but one is known to be contiguous, and the last is not."""
    *_, outer, inner = None, None, *strides_of(type_)
    return outer == 1 != inner


def transposed(type_: ArrayType) -> ArrayType:
    """The type of the same memory with the last two axes swapped."""
    *outer, rows, columns = shape_of(type_)
    if isinstance(old := type_.layout, SwizzleAttr):
        view = old.panel_rows.data, old.first_byte.data
        layout = SwizzleAttr(old.width.data, not old.transposed.data, *view)
        return MemRefType(type_.element_type, type_.get_shape()[::-1], layout, type_.memory_space)
    *others, down, across = strides_of(type_)
    shape, strides = [*outer, columns, rows], [*others, across, down]
    return array_type(type_.element_type, shape, strides, space_of(type_), offset=None)


def is_shared_whole(type_: ArrayType) -> bool:
    """Whether shared memory can be set aside for this type."""
    return is_fixed(type_, SHARED) or (swizzle_of(type_) > 0 and not panels_of(type_).is_view)


def alignment_of(type_: ArrayType) -> int:
    """The alignment of a shared array. The hardware swizzles by the address itself."""
    return PERIOD_ROWS * swizzle_of(type_) or WIDEST_ACCESS_BYTES


def array_type(
    element: Attribute,
    shape: Sequence[int | None],
    strides: Sequence[int | None] | None = None,
    space: str = GLOBAL,
    offset: int | None = 0,
) -> ArrayType:
    return MemRefType(
        element,
        [DYNAMIC_INDEX if extent is None else extent for extent in shape],
        NoneAttr() if strides is None else StridedLayoutAttr(strides, offset),
        NoneAttr() if space == GLOBAL else StringAttr(space),
    )


def constant_integer(value: SSAValue) -> int | None:
    owner = value.owner
    if isinstance(owner, arith.ConstantOp) and isinstance(owner.value, IntegerAttr):
        return owner.value.value.data
    return None
