"""What all providers of `copy.strided` share."""

from abc import abstractmethod
from typing import ClassVar

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, host
from gpucoop.builder.arrays import Array
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects import types
from gpucoop.dialects.attributes import record_from_attribute
from gpucoop.dialects.copy import StridedOp
from gpucoop.dialects.locations import error_at
from gpucoop.providers.provider import Provider, configuration_of
from gpucoop.strided.layout import Axis
from gpucoop.strided.traits import Traits
from gpucoop.target import Target


def operands_of(op: StridedOp) -> tuple[Array, Array | Value]:
    """The destination and the source, with their signs."""

    def dtype(value: SSAValue, unsigned: object) -> dtypes.DType:
        found = dtypes.from_ir(types.element_of(value.type))
        is_unsigned = unsigned is not None and found.is_signed
        return dtypes.integer(found.bits, signed=False) if is_unsigned else found

    kind = Array if isinstance(op.source.type, MemRefType) else Value
    destination = Array(op.destination, dtype(op.destination, op.unsigned_destination))
    return destination, kind(op.source, dtype(op.source, op.unsigned_source))


class Copy:
    """One copy in normal form. It is not empty."""

    def __init__(self, op: StridedOp) -> None:
        if op.promises is None:
            raise error_at(op, "this copy has no traits yet; run normalize-copies first")
        self.traits = record_from_attribute(Traits, op.promises, "trait")
        self.config = configuration_of(op)
        self.destination, self.source = operands_of(op)
        self.host_sides = sum(map(types.is_on_host, op.operand_types))
        self.casts = self.destination.dtype.ir_type != self.source.dtype.ir_type
        self.itemsize = max(self.destination.dtype.itemsize, self.source.dtype.itemsize)

    @property
    def known_axes(self) -> list[Axis[int | None]]:
        """The extents and strides, as far as the types state them."""
        written, read = self.destination.type, self.source
        strides = types.strides_of(read.type) if isinstance(read, Array) else self._zeros
        return list(map(Axis, types.shape_of(written), types.strides_of(written), strides))

    def axes(self) -> list[Axis[Integer]]:
        """Emits the code that reads what the types leave open."""
        written, read = self.destination, self.source
        strides = host.strides_of(read) if isinstance(read, Array) else self._zeros
        return list(map(Axis, written.shape, host.strides_of(written), strides))

    @property
    def _zeros(self) -> list[int]:
        return [0] * self.destination.ndim


class CopyProvider(Provider[StridedOp]):
    host_sides: ClassVar[tuple[int, ...]] = (0,)
    """How many of the two arrays may be on the host."""
    allows_overlap: ClassVar[bool] = False

    @abstractmethod
    def copy(self, copy: Copy) -> None:
        """Trace the host code, and through it any kernels."""

    def why_cannot_copy(self, copy: Copy) -> str | None:
        return None

    def slowness(self, copy: Copy) -> str | None:
        return None

    def why_unsupported(self, op: StridedOp, target: Target) -> str | None:
        copy = Copy(op)
        if copy.host_sides not in self.host_sides:
            how_many = ("neither array is", "one array is", "both arrays are")[copy.host_sides]
            return f"{how_many} on the host"
        if not copy.traits.disjoint and not self.allows_overlap:
            return "the arrays may overlap"
        return self.why_cannot_copy(copy)

    def why_slow(self, op: StridedOp) -> str | None:
        return self.slowness(Copy(op))

    def emit(self, op: StridedOp, target: Target) -> list[SSAValue]:
        self.copy(Copy(op))
        return []
