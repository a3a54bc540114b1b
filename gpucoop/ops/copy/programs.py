"""The program for one kind of copy: a host function of one op."""

from functools import cache
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from gpucoop.builder.arrays import Array
from gpucoop.builder.dtypes import DType
from gpucoop.builder.tracer import Tracer, emit
from gpucoop.builder.values import Value
from gpucoop.dialects import text, types
from gpucoop.dialects.copy.traits import Traits
from gpucoop.dialects.verify import verify
from gpucoop.errors import InvalidValueError
from gpucoop.runtime.artifact import Artifact, Options, compile_module
from gpucoop.runtime.device import Device


class OperandKind(NamedTuple):
    dtype: DType
    strides: types.Extents | None
    """Those that a kernel is specialized for. A scalar has None."""
    is_on_host: bool = False


class Kind(NamedTuple):
    """All that a compiled copy depends on."""

    destination: OperandKind
    source: OperandKind
    traits: Traits
    provider: str | None = None


def _build(kind: Kind) -> tuple[ModuleOp, func.FuncOp]:
    from gpucoop.providers.copy.normal_form import emit_as_is

    def type_of(operand: OperandKind) -> Attribute:
        if operand.strides is None:
            return operand.dtype.ir_type
        space = types.HOST if operand.is_on_host else types.GLOBAL
        shape = [None] * len(operand.strides)
        return types.array_type(operand.dtype.ir_type, shape, operand.strides, space)

    main = func.FuncOp("main", ([type_of(kind.destination), type_of(kind.source)], ()))
    written, read = main.body.block.args
    written.name_hint, read.name_hint = "destination", "source"
    with Tracer(main.body.block).active():
        source = (Value if kind.source.strides is None else Array)(read, kind.source.dtype)
        emit_as_is(Array(written, kind.destination.dtype), source, kind.traits, kind.provider)
        emit(func.ReturnOp())
    verify(module := ModuleOp([main]))
    return module, main


def require_provider(name: object) -> None:
    from gpucoop.providers.copy import PROVIDERS

    if name not in (names := [each.name for each in PROVIDERS]):
        raise InvalidValueError(f"the provider is one of {', '.join(names)}; got {name!r}")


def ir(kind: Kind) -> str:
    return text.to_text(_build(kind)[0])


@cache
def compiled(kind: Kind, device: Device) -> Artifact:
    return compile_module(*_build(kind), Options(device.target, device.is_simulated))
