"""The `lower-tiles` pass."""

from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import VectorType
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from gpucoop.builder import dtypes
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import number_of
from gpucoop.builder.vectors import from_vector, to_vector
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.coop.groups import SyncOp
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.tile import accesses, arithmetic
from gpucoop.dialects.tile.layouts import DistributedType
from gpucoop.dialects.views import access_of
from gpucoop.dialects.walks import find_ops, ops_in
from gpucoop.passes.rewriting import GroupPass, before, replace
from gpucoop.target import Target


@dataclass(frozen=True)
class LowerTiles(GroupPass):
    """Turns each op on tiles into a thread's work on its own registers.

    A tile that passes through a branch or a loop becomes a vector. If threads store to a swizzled
    array in a kernel with wgmma, each barrier gets the fence that shows those stores to it.
    """

    name = "lower-tiles"

    def apply_to(self, function: kernel.FuncOp) -> None:
        ops = ops_in(function)
        if not any(op.dialect_name() == "tile" for op in ops):
            return
        _fence_stores(ops)
        _expand(ops, self.target)
        _dissolve(function)


def _fence_stores(ops: list[Operation]) -> None:
    written = (each.array for each in map(access_of, ops) if each and each.writes)
    stores_swizzled = any(types.swizzle_of(types.type_of_array(array)) for array in written)
    if stores_swizzled and any(isinstance(op, nvvm.WgmmaOp) for op in ops):
        for barrier in (op for op in ops if isinstance(op, SyncOp)):
            with before(barrier):
                emit_plain(nvvm.ProxyFenceOp)


def _expand(ops: list[Operation], target: Target) -> None:
    from gpucoop.providers.tiles import lowerings

    functions, has_wgmma = lowerings(target), any(isinstance(op, nvvm.WgmmaOp) for op in ops)
    for op in ops:
        if isinstance(op, arithmetic.MatmulOp):
            raise error_at(op, f"{op.name} needs a provider; run expand-providers first")
        if isinstance(op, arithmetic.WaitOp) and not has_wgmma:
            Rewriter.replace_op(op, [], op.started)
        elif type(op) in functions:
            replace(op, partial(functions[type(op)], op))


def _dissolve(function: kernel.FuncOp) -> None:
    """Cancels packs against unpacks, and turns the tiles that are left into vectors."""
    for unpack in find_ops(function, accesses.UnpackOp):
        if isinstance(unpack.whole.owner, accesses.PackOp):
            Rewriter.replace_op(unpack, [], unpack.whole.owner.registers)
    for op in ops_in(function):
        if isinstance(op, accesses.PackOp) and op.result.first_use is None:
            Rewriter.erase_op(op)
        elif isinstance(op, accesses.PackOp | accesses.UnpackOp):
            replace(op, partial(_through_vector, op))
        else:
            for value in (
                *op.results,
                *(each for region in op.regions for block in region.blocks for each in block.args),
            ):
                if isinstance(value.type, DistributedType):
                    first, *_ = registers = value.type.registers
                    Rewriter.replace_value_with_new_type(value, VectorType(first, [len(registers)]))


def _through_vector(op: accesses.PackOp | accesses.UnpackOp) -> list[SSAValue]:
    if isinstance(op, accesses.PackOp):
        return [to_vector(list(map(number_of, op.registers)))]
    return [each.ssa for each in from_vector(op.whole, dtypes.from_ir(op.registers[0].type))]
