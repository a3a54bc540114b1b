"""The program for one kind of copy: a host function of one op."""

from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Attribute, SSAValue

from gpucoop.builder.arrays import Array
from gpucoop.builder.dtypes import DType
from gpucoop.builder.values import Value
from gpucoop.dialects import types
from gpucoop.jit.library import host_function
from gpucoop.strided.traits import Traits


class OperandKind(NamedTuple):
    dtype: DType
    strides: types.Extents | None
    """Those that a kernel is specialized for. A scalar has None."""
    is_on_host: bool = False

    def ir_type(self) -> Attribute:
        if self.strides is None:
            return self.dtype.ir_type
        space = types.HOST if self.is_on_host else types.GLOBAL
        return types.array_type(self.dtype.ir_type, [None] * len(self.strides), self.strides, space)


class Kind(NamedTuple):
    """All that a compiled copy depends on."""

    destination: OperandKind
    source: OperandKind
    traits: Traits
    provider: str | None = None

    def build(self) -> func.FuncOp:
        # A family's providers load at its first use.
        from gpucoop.providers.copy.normal_form import emit_as_is

        def body(written: SSAValue, read: SSAValue) -> None:
            source = (Value if self.source.strides is None else Array)(read, self.source.dtype)
            emit_as_is(Array(written, self.destination.dtype), source, self.traits, self.provider)

        sides = {"destination": self.destination, "source": self.source}
        return host_function({name: side.ir_type() for name, side in sides.items()}, body)
