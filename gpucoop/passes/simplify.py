"""The `simplify` pass."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects import arith, math, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import IsolatedFromAbove, MemoryEffect, NoMemoryEffect, is_side_effect_free
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from gpucoop.dialects import kernel, types
from gpucoop.dialects.flow import terminator
from gpucoop.dialects.traits import ElementwiseOp, IsDeadIfUnused
from gpucoop.dialects.walks import find_ops


@dataclass(frozen=True)
class Simplify(ModulePass):
    """Removes dead and repeated ops, and fuses a multiply and an add that are marked `contract`.

    Fusing here, not in LLVM or ptxas, gives the GPU and the simulator the same roundings.
    """

    name = "simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        remove_dead(op)
        for function in kernel.kernels_of(op):
            for each in find_ops(function, arith.AddfOp, arith.SubfOp):
                _fuse(each)
        for function in op.ops:
            merge_repeats(function, {})


def remove_dead(around: Operation) -> None:
    """Remove dead ops. Going backwards removes a whole dead chain in one sweep."""
    for block in (block for region in around.regions for block in region.blocks):
        for op in reversed(list(block.ops)):
            is_used = any(each.first_use is not None for each in op.results)
            if isinstance(op, scf.IfOp) or (isinstance(op, ElementwiseOp) and is_used):
                op = _without_unused_results(op)
            remove_dead(op)
            if isinstance(op, ElementwiseOp):
                op.drop_unused_operands()
            if not is_used and (is_trivially_dead(op) or op.has_trait(IsDeadIfUnused)):
                Rewriter.erase_op(op)


def merge_repeats(around: Operation, visible: dict[Hashable, Operation]) -> None:
    """Merge equal pure ops. xDSL's `cse` would merge regions that differ only in their types."""
    known = {} if around.has_trait(IsolatedFromAbove) else visible
    for block in (block for region in around.regions for block in region.blocks):
        from_outside = len(known)
        for op in list(block.ops):
            if op.regions:
                merge_repeats(op, known)
            elif op.results and _has_no_effect(op):
                attributes = (*op.properties.items(), *op.attributes.items())
                key = (op.name, *op.operands, op.result_types, attributes)
                if (first := known.setdefault(key, op)) is not op:
                    Rewriter.replace_op(op, [], first.results)
        while len(known) > from_outside:
            known.popitem()


def _has_no_effect(op: Operation) -> bool:
    return _is_always_pure(type(op)) or is_side_effect_free(op)


@cache
def _is_always_pure(op_type: type[Operation]) -> bool:
    effects = op_type.get_traits_of_type(MemoryEffect)  # type: ignore[type-abstract]
    return bool(effects) and all(isinstance(each, NoMemoryEffect) for each in effects)


def _without_unused_results(op: Operation) -> Operation:
    used = [result for result in op.results if result.first_use is not None]
    if len(used) == len(op.results):
        return op
    for ending in map(terminator, op.regions):
        ending.operands = [ending.operands[result.index] for result in used]
    regions = [op.detach_region(region) for region in op.regions]
    slim = op.create(operands=op.operands, result_types=[x.type for x in used], regions=regions)
    slim.location = op.location
    replacements = dict(zip(used, slim.results, strict=True))
    Rewriter.replace_op(op, slim, [replacements.get(result) for result in op.results])
    return slim


def _may_contract(op: arith.FloatingPointLikeBinaryOperation) -> bool:
    return FastMathFlag.ALLOW_CONTRACT in op.fastmath.data and types.bits_of(op.result.type) >= 32


def _fuse(op: arith.FloatingPointLikeBinaryOperation) -> None:
    for product, other in ((op.rhs, op.lhs), (op.lhs, op.rhs)):
        multiply = product.owner
        if not isinstance(multiply, arith.MulfOp) or not product.has_one_use():
            continue
        if _may_contract(op) and _may_contract(multiply):
            operands: list[SSAValue] = [multiply.lhs, multiply.rhs, other]
            new: list[Operation] = []
            if isinstance(op, arith.SubfOp):
                negated = 0 if product is op.rhs else 2
                new.append(arith.NegfOp(operands[negated]))
                operands[negated] = new[0].results[0]
            new.append(math.FmaOp(operands[0], operands[1], operands[2]))
            for each in new:
                each.location = op.location
            Rewriter.replace_op(op, new)
            Rewriter.erase_op(multiply)
            return
