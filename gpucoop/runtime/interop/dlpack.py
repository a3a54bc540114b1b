"""Reads and writes the capsules of DLPack."""

import ctypes
from typing import Any

from gpucoop.builder.dtypes import numpy_dtype
from gpucoop.runtime.views import ArrayView, layout_of

CPU, CUDA, PINNED, MANAGED = 1, 2, 3, 13
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_NAMED = {6: "bool", 10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2"}
_FOREIGN_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}
"""Those of the types that NumPy does not export."""
_VERSIONED = b"dltensor_versioned"


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (("header", ctypes.c_uint64 * 3), ("flags", ctypes.c_uint64), ("tensor", _Tensor))


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def address_in(capsule: Any) -> int:
    return int(_address_of(capsule, _name_of(capsule)))


def _opened(capsule: Any) -> tuple[_Tensor, bool]:
    """The tensor in a capsule, and whether it is read-only."""
    address = address_in(capsule)
    if _name_of(capsule) != _VERSIONED:
        return _Tensor.from_address(address), False
    versioned = _VersionedTensor.from_address(address)
    return versioned.tensor, bool(versioned.flags & 1)


def request(array: Any, stream: int) -> Any:
    """A capsule, whose producer orders its work before that of the stream."""
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # The protocol's way to tell a producer from before 1.0.
        return array.__dlpack__(stream=stream)


def view_in(capsule: Any, owner: Any) -> ArrayView:
    tensor, is_read_only = _opened(capsule)
    family = _FAMILIES.get(tensor.code)
    name = f"{family}{tensor.bits}" if family else _NAMED.get(tensor.code)
    if name is None or tensor.lanes != 1:
        raise TypeError(f"its DLPack type has the code {tensor.code} and {tensor.lanes} lanes")
    shape = tuple(tensor.shape[: tensor.rank])
    strides = tuple(tensor.strides[: tensor.rank]) if tensor.strides else None
    layout = layout_of(numpy_dtype(name), shape, strides)
    return ArrayView(
        tensor.data + tensor.byte_offset, layout, tensor.device, owner, None, is_read_only
    )


def capsule_of(view: ArrayView) -> Any:
    """NumPy makes one that keeps the view alive, and then it is told where the memory is."""
    code, array = _FOREIGN_CODES.get(view.layout.element.name), view.as_numpy()
    capsule = (array.view(f"u{array.itemsize}") if code else array).__dlpack__()
    tensor, _ = _opened(capsule)
    tensor.data, tensor.byte_offset = view.pointer, 0
    tensor.device_type, tensor.device = CUDA, view.device
    tensor.code = code or tensor.code
    return capsule
