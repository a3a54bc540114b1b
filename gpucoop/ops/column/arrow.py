"""Decoded columns in Arrow's layout: as a copy on the host, or where they lie on the device."""

import ctypes
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.errors import InvalidTypeError, InvalidValueError, import_extra
from gpucoop.formats.types import ColumnType
from gpucoop.ops.column import repacking
from gpucoop.ops.copy import copyto
from gpucoop.runtime.interop import dlpack, view_of
from gpucoop.runtime.selection import synchronize
from gpucoop.runtime.views import HOST, layout_of

if TYPE_CHECKING:
    from gpucoop.ops.column.decoded import Decoded

_MOST_ELEMENTS = 2**31 - 1
"""Of lists with 32-bit offsets."""
_VARIANT = {"ARROW:extension:name": "arrow.parquet.variant"}


def on_host(array: Any) -> np.ndarray[Any, Any]:
    view = view_of(array)
    copyto(copy := np.empty(view.shape, view.layout.element), array)
    return copy


def arrow_type(type_: ColumnType) -> Any:
    """Of numbers and strings."""
    pa = import_extra("pyarrow", "arrow")
    match type_.kind:
        case "decimal":
            return (pa.decimal256 if type_.words > 2 else pa.decimal128)(
                type_.precision, type_.scale
            )
        case "date":
            return pa.date32() if type_.unit == "D" else pa.date64()
        case "time":
            return (pa.time32 if type_.dtype is dtypes.int32 else pa.time64)(type_.unit)
        case "timestamp":
            return pa.timestamp(type_.unit, type_.zone)
        case "duration":
            return pa.duration(type_.unit)
        case "string" | "binary":
            strings = getattr(pa, f"large_{type_.kind}")()
            return pa.json_(strings) if type_.extension else strings
    if type_.dtype is dtypes.bfloat16:
        raise InvalidTypeError("Arrow has no type for bfloat16")
    return pa.from_numpy_dtype(np.dtype(type_.dtype))


class _Array(NamedTuple):
    type: Any
    length: int
    buffers: list[Any]
    null_count: int
    children: list["_Array"]
    metadata: dict[str, str] | None = None
    """Of its field, for an extension type that pyarrow has no class for."""

    def built(self, from_buffers: Any) -> Any:
        children = [each.built(from_buffers) for each in self.children]
        return from_buffers(*self[:4], children=children)


class _Side(ABC):
    """Where the buffers are made."""

    keeps_fixed_lists: bool

    def __init__(self) -> None:
        self.pa = import_extra("pyarrow", "arrow")

    @abstractmethod
    def buffer(self, array: Any) -> Any: ...

    @abstractmethod
    def bits(self, flags: Any) -> tuple[Any, int]:
        """A buffer with a bit for each flag, and how many are false."""

    @abstractmethod
    def doubled(self, numbers: Any) -> Any:
        """A buffer of 128-bit integers."""

    @abstractmethod
    def narrowed(self, offsets: Any) -> Any:
        """A buffer of 32-bit integers."""

    def array(self, column: "Decoded", *, has_nulls: bool = True) -> _Array:
        type_, length = column.type, len(column)
        if type_.kind == "null":
            return _Array(self.pa.null(), length, [None], length, [])
        has_nulls &= column.validity is not None
        validity, nulls = self.bits(column.validity) if has_nulls else (None, 0)
        arrow, buffers, children = self._contents(column)
        metadata = _VARIANT if type_.extension == "variant" else None
        return _Array(arrow, length, [validity, *buffers], nulls, children, metadata)

    def _field(self, name: str, array: _Array) -> Any:
        return self.pa.field(name, array.type, metadata=array.metadata)

    def _contents(self, column: "Decoded") -> tuple[Any, list[Any], list[_Array]]:
        type_, values = column.type, column.values
        if type_.extension == "uuid":
            return self.pa.uuid(), [self.buffer(values)], []
        if type_.is_text:
            return arrow_type(type_), [self.buffer(column.offsets), self.buffer(values)], []
        if type_.kind == "struct":
            fields = {name: self.array(each) for name, each in column.fields.items()}
            struct = self.pa.struct(self._field(name, each) for name, each in fields.items())
            return struct, [], [*fields.values()]
        if not type_.is_flat:
            return self._map(column) if type_.kind == "map" else self._lists(column)
        if type_.dtype is dtypes.bool:
            return arrow_type(type_), [self.bits(values)[0]], []
        is_narrow = type_.kind == "decimal" and type_.words == 1
        return arrow_type(type_), [(self.doubled if is_narrow else self.buffer)(values)], []

    def _lists(self, column: "Decoded") -> tuple[Any, list[Any], list[_Array]]:
        elements, offsets, size = self.array(column.elements), column.offsets, column.type.size
        item = self._field("item", elements)
        if size is not None and self.keeps_fixed_lists:
            return self.pa.list_(item, size), [], [elements]
        offsets = offsets if size is None else repacking.multiples(len(column) + 1, size)
        if elements.length > _MOST_ELEMENTS:
            return self.pa.large_list(item), [self.buffer(offsets)], [elements]
        return self.pa.list_(item), [self.narrowed(offsets)], [elements]

    def _map(self, column: "Decoded") -> tuple[Any, list[Any], list[_Array]]:
        if (length := len(entries := column.elements)) > _MOST_ELEMENTS:
            raise InvalidValueError(f"Arrow's maps have under 2^31 entries; got {length:,}")
        key, value = (
            self.array(entries.fields["key"], has_nulls=False),
            self.array(entries.fields["value"]),
        )
        arrow = self.pa.map_(key.type, self._field("value", value))
        pairs = _Array(arrow.field(0).type, length, [None], 0, [key, value])
        return arrow, [self.narrowed(column.offsets)], [pairs]


class _Host(_Side):
    keeps_fixed_lists = True

    def buffer(self, array: Any) -> Any:
        return self.pa.py_buffer(on_host(array).reshape(-1))

    def bits(self, flags: Any) -> tuple[Any, int]:
        flags = on_host(flags)
        bits = np.packbits(flags, bitorder="little")
        return self.pa.py_buffer(bits), len(flags) - int(np.count_nonzero(flags))

    def doubled(self, numbers: Any) -> Any:
        numbers = on_host(numbers)
        return self.pa.py_buffer(np.stack([numbers, numbers >> 63], axis=1))

    def narrowed(self, offsets: Any) -> Any:
        return self.pa.py_buffer(on_host(offsets).astype(np.int32))


class _Device(_Side):
    keeps_fixed_lists = False  # cuDF has none.

    def __init__(self) -> None:
        super().__init__()
        self.devices: set[int] = set()

    def buffer(self, array: Any) -> Any:
        view = view_of(array)
        self.devices.add(view.device)
        is_packed = (
            view.strides == layout_of(view.dtype, view.shape).strides or not view.layout.high
        )
        if len(self.devices) > 1 or not is_packed:
            raise InvalidValueError("Arrow takes packed arrays on one device; decode without `out`")
        return self.pa.foreign_buffer(view.pointer, view.layout.high, array)

    def bits(self, flags: Any) -> tuple[Any, int]:
        bits, unset = repacking.as_bits(flags)
        return self.buffer(bits), unset

    def doubled(self, numbers: Any) -> Any:
        return self.buffer(repacking.sign_extended(numbers))

    def narrowed(self, offsets: Any) -> Any:
        return self.buffer(repacking.as_int32(offsets))


def host_array(column: "Decoded") -> Any:
    return (side := _Host()).array(column).built(side.pa.Array.from_buffers)


class _DeviceArray(ctypes.Structure):
    """The start of Arrow's `ArrowDeviceArray`."""

    _fields_ = (
        ("array", ctypes.c_int64 * 10),
        ("device_id", ctypes.c_int64),
        ("device_type", ctypes.c_int32),
    )


def device_capsules(column: "Decoded", options: dict[str, Any]) -> tuple[Any, Any]:
    """It waits for the device, so the consumer has no event to wait for."""
    if unknown := [name for name, value in options.items() if value is not None]:
        raise NotImplementedError(f"these options are not supported: {', '.join(unknown)}")
    nanoarrow, described = (
        import_extra("nanoarrow.device", "arrow"),
        (side := _Device()).array(column),
    )

    def from_buffers(arrow: Any, length: int, buffers: Any, nulls: int, children: Any) -> Any:
        parts = arrow, length, [] if arrow == side.pa.null() else buffers, nulls
        # Any validation would read the buffers with the processor.
        return nanoarrow.c_array_from_buffers(*parts, children=children, validation_level="none")

    schema, array = nanoarrow.c_device_array(
        described.built(from_buffers)
    ).__arrow_c_device_array__()
    if (device := max(side.devices, default=HOST)) != HOST:
        synchronize()
        own = _DeviceArray.from_address(dlpack.address_in(array))
        own.device_id, own.device_type = device, dlpack.CUDA
    return schema, array
