"""How a kernel's arguments are laid out as its parameters."""

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute

from gpucoop.dialects import types
from gpucoop.dialects.tensor_maps import TensorMapType
from gpucoop.tma import TENSOR_MAP_BYTES


def open_numbers(type_: types.ArrayType) -> list[tuple[str, int]]:
    """The extents and strides that an array's type leaves open. They follow its pointer."""
    known = {"shape": types.shape_of(type_), "strides": types.strides_of(type_)}
    return [
        (field, axis)
        for field, numbers in known.items()
        for axis, number in enumerate(numbers)
        if number is None
    ]


def parameter_format(type_: Attribute) -> str:
    """Integers fill their slot, and floats narrower than 64 bits travel as float32."""
    if isinstance(type_, MemRefType):
        return "Q" + "q" * len(open_numbers(type_))
    if isinstance(type_, TensorMapType):
        return f"{TENSOR_MAP_BYTES}s"
    if types.is_float(type_):
        return "d" if types.bits_of(type_) == 64 else "f4x"
    return "q"
