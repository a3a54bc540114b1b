"""How a kernel's arguments are laid out as its parameters."""

import struct

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute

from gpucoop.dialects import kernel, types
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.tensor_maps import TensorMapType
from gpucoop.target import MAX_PARAMETER_BYTES
from gpucoop.tma import TENSOR_MAP_BYTES

_TENSOR_MAP_ALIGNMENT = 64
_HIDDEN_BYTES = 16
"""The room for the error buffer and the kernel's number, which one that can report takes."""


def dynamic_fields(type_: types.ArrayType) -> list[tuple[str, int]]:
    """The extents and strides that an array's type leaves open. They follow its pointer."""
    known = {"shape": types.shape_of(type_), "strides": types.strides_of(type_)}
    return [
        (field, axis)
        for field, numbers in known.items()
        for axis, number in enumerate(numbers)
        if number is None
    ]


def parameter_format(type_: Attribute) -> str:
    """The `struct` format of an argument. Integers fill a slot, and half floats go as float32."""
    if isinstance(type_, MemRefType):
        return "Q" + "q" * len(dynamic_fields(type_))
    if isinstance(type_, TensorMapType):
        return f"{TENSOR_MAP_BYTES}s"
    if types.is_float(type_):
        return "d" if types.bits_of(type_) == 64 else "f4x"
    return "q"


def require_room_for_parameters(function: kernel.FuncOp) -> None:
    """Refuse a kernel whose parameters exceed the GPU's limit, on the simulator too."""
    size = 0
    for type_ in function.body.block.arg_types:
        size += -size % _TENSOR_MAP_ALIGNMENT if isinstance(type_, TensorMapType) else 0
        size += struct.calcsize(parameter_format(type_))
    if size > (most := MAX_PARAMETER_BYTES - _HIDDEN_BYTES):
        raise error_at(
            function,
            f"the limit is {most} bytes of parameters for a kernel, where a number takes 8, and an "
            f"array 8 and then 8 for each extent and stride; {function.sym_name.data} takes {size}",
        )
