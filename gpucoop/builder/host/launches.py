"""Traces kernels into the module of a host function, and launches them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import IndexType, IntegerAttr, UnitAttr
from xdsl.ir import Attribute, Block, Region, SSAValue

from gpucoop.builder import nested
from gpucoop.builder.arrays import Array
from gpucoop.builder.tracer import Tracer, current_tracer, emit, emit_plain, require_host_code
from gpucoop.builder.values import Integer, Value, from_index, to_index
from gpucoop.dialects import host, kernel
from gpucoop.dialects.kernel import Shape
from gpucoop.dialects.locations import location_attribute
from gpucoop.dialects.uniformity import varying_values
from gpucoop.errors import Location


class KernelHeader(NamedTuple):
    name: str
    block: Shape
    cluster: Shape = (1, 1, 1)
    occupancy: int | None = None
    location: Location | None = None
    """Where a user's kernel is defined. A provider's has no location."""
    fast_math: bool = False


def define(
    header: KernelHeader, types: Sequence[Attribute], body: Callable[[Sequence[SSAValue]], None]
) -> str:
    """Add a kernel to the module, and give its symbol. `body` traces it, given its arguments."""
    outer, block = current_tracer(), Block(arg_types=types)
    assert outer.module is not None
    inner = Tracer(block, header.block, header.cluster)
    inner.location, inner.is_users = header.location or outer.location, header.location is not None
    with inner.active():
        body(block.args)
        emit(kernel.ReturnOp())
    symbol = _free_name(outer.module, header.name)
    function = kernel.FuncOp(symbol, header.block, header.cluster, Region(block))
    outer.module.add_op(function)
    if header.location:
        function.location = location_attribute(header.location)
    if header.occupancy:
        function.attributes["occupancy"] = IntegerAttr(header.occupancy, 64)
    if header.fast_math:
        function.attributes["fast_math"] = UnitAttr()
    varying = varying_values(function) if inner.uniform else set()
    for value, error in inner.uniform:
        if value in varying:
            raise error
    return symbol


def _free_name(module: Block, wanted: str) -> str:
    taken = {getattr(op.properties.get("sym_name"), "data", None) for op in module.ops}
    names = (f"{wanted}_{n}" if n else wanted for n in range(len(taken) + 1))
    return next(name for name in names if name not in taken)


def emit_launch(symbol: str, grid: Sequence[Integer], arguments: Sequence[SSAValue]) -> None:
    extents = [each if isinstance(each, int) else to_index(each) for each in grid]
    emit(host.LaunchOp(symbol, extents, arguments))


def launch(
    function: Callable[..., None],
    blocks: Integer,
    threads: int,
    *arguments: object,
    occupancy: int = 0,
    cluster: int = 1,
) -> None:
    """Trace a provider's function as a new kernel, and launch it.

    Values and arrays among the arguments, in containers too, become its parameters. All else is a
    constant.
    """
    leaves, structure = nested.flatten(arguments)
    passed = list(dict.fromkeys(each.ssa for each in leaves if isinstance(each, Value | Array)))

    def body(parameters: Sequence[SSAValue]) -> None:
        inner = dict(zip(passed, parameters, strict=True))
        inside = (
            type(each)(inner[each.ssa], each.dtype) if isinstance(each, Value | Array) else each
            for each in leaves
        )
        function(*nested.unflatten(structure, inside))

    header = KernelHeader(function.__name__, (threads, 1, 1), (cluster, 1, 1), occupancy)
    emit_launch(define(header, [each.type for each in passed], body), [blocks, 1, 1], passed)


def processors() -> Value:
    """How many multiprocessors the GPU has."""
    require_host_code("processors")
    return from_index(emit_plain(host.ProcessorsOp, (), [IndexType()]).results[0])
