"""Traces a Python kernel into a module: the kernel, and a host function that launches it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp
from xdsl.ir import Attribute, Block, Region, SSAValue

from gpucoop.builder.arrays import Array
from gpucoop.builder.syntax.captures import Captures, adopt
from gpucoop.builder.tracer import Tracer, emit
from gpucoop.builder.values import Value
from gpucoop.dialects import host, kernel
from gpucoop.dialects.facts import Facts, set_argument_facts
from gpucoop.dialects.locations import location_attribute
from gpucoop.dialects.uniformity import varying_values
from gpucoop.dialects.verify import verify
from gpucoop.errors import Error, InvalidTypeError, Location, describe
from gpucoop.jit.arguments import CompositeKind, Constant, ScalarKind
from gpucoop.locks import holding_off_forks
from gpucoop.runtime.views import ArrayKind

GRID_ARGUMENTS = 3
"""The host function takes the grid's extents, and then the kernel's run-time arguments."""

Kind: TypeAlias = ArrayKind | ScalarKind | Constant | CompositeKind


class Specialization(NamedTuple):
    block: kernel.Shape
    cluster: kernel.Shape
    names: Sequence[str]
    kinds: Sequence[Any]
    are_disjoint: bool
    occupancy: int | None


class Trace(NamedTuple):
    module: ModuleOp
    main: func.FuncOp
    captures: Captures


@holding_off_forks()
def trace(
    body: Callable[[list[Any]], Any], name: str, location: Location, wanted: Specialization
) -> Trace:
    pairs = zip(wanted.names, wanted.kinds, strict=True)
    run_time = [(parameter, part) for parameter, kind in pairs for part in _parts(kind)]
    kinds = [kind for _, kind in run_time]
    block = Block(arg_types=map(_ir_type, kinds))
    for argument, (parameter, _) in zip(block.args, run_time, strict=True):
        argument.name_hint = parameter if parameter.isascii() and parameter.isalpha() else None
    tracer, captures = Tracer(block, wanted.block, wanted.cluster), Captures()
    tracer.location, tracer.is_users = location, True
    with captures.recording(), tracer.active():
        values = iter(block.args)
        result = body([_parameter(kind, values) for kind in wanted.kinds])
        emit(kernel.ReturnOp())
    if result is not None:
        raise InvalidTypeError(
            f"a kernel returns nothing, and writes its results to arrays; got {describe(result)}",
            location,
        )
    # The host function is always @main, so a kernel of that name must yield.
    symbol = "main_kernel" if name == "main" else name
    function = kernel.FuncOp(symbol, wanted.block, wanted.cluster, Region(block))
    function.location = location_attribute(location)
    if wanted.occupancy:
        function.attributes["occupancy"] = IntegerAttr(wanted.occupancy, 64)
    main = _launching(function, [_facts(kind, wanted.are_disjoint) for kind in kinds])
    module = ModuleOp([function, main])
    verify(module)
    _require_uniform(function, tracer.uniform)
    return Trace(module, main, captures)


def _require_uniform(function: kernel.FuncOp, values: list[tuple[SSAValue, Error]]) -> None:
    varying = varying_values(function) if values else set()
    for value, error in values:
        if value in varying:
            raise error


def _parts(kind: Kind) -> Sequence[ArrayKind | ScalarKind]:
    if isinstance(kind, ArrayKind | ScalarKind):
        return [kind]
    return [] if isinstance(kind, Constant) else kind.parts


def _ir_type(kind: ArrayKind | ScalarKind) -> Attribute:
    return kind.ir_type() if isinstance(kind, ArrayKind) else kind.dtype.ir_type


def _facts(kind: ArrayKind | ScalarKind, are_disjoint: bool) -> Facts:
    return kind.facts(disjoint=are_disjoint) if isinstance(kind, ArrayKind) else Facts()


def _parameter(kind: Kind, values: Iterator[SSAValue]) -> Any:
    if isinstance(kind, Constant):
        adopt(kind.value)
        return kind.value
    if isinstance(kind, ArrayKind):
        return Array(next(values), kind.dtype)
    if isinstance(kind, ScalarKind):
        return Value(next(values), kind.dtype, is_weak=kind.is_weak)
    return kind.assembled([_parameter(part, values) for part in kind.parts])


def _launching(function: kernel.FuncOp, facts: list[Facts]) -> func.FuncOp:
    inputs = [*[IndexType()] * GRID_ARGUMENTS, *function.body.block.arg_types]
    main = func.FuncOp("main", (inputs, ()))
    set_argument_facts(main, [Facts()] * GRID_ARGUMENTS + facts)
    block = main.body.block
    grid, arguments = block.args[:GRID_ARGUMENTS], block.args[GRID_ARGUMENTS:]
    block.add_ops([host.LaunchOp(function.sym_name.data, grid, arguments), func.ReturnOp()])
    return main
