"""The `narrow-sums` pass."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import arith, memref, scf, vector
from xdsl.dialects.builtin import VectorType, i64
from xdsl.ir import Operation, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import cast
from gpucoop.builder.vectors import from_vector, to_vector
from gpucoop.dialects import kernel, types
from gpucoop.dialects.coop.folds import FoldOp, ScanOp
from gpucoop.dialects.flow import incoming
from gpucoop.dialects.walks import find_ops, ops_in
from gpucoop.passes.rewriting import KernelPass, replace

_MODULAR = (
    *(arith.AddiOp, arith.SubiOp, arith.MuliOp, arith.AndIOp, arith.OrIOp, arith.XOrIOp),
    *(vector.BroadcastOp, vector.InsertOp, vector.ExtractOp),
)
"""The ops whose results' low bits follow from the low bits of their operands."""


@dataclass(frozen=True)
class NarrowSums(KernelPass):
    """Does a collective sum or product of i64 in i32, if only its low 32 bits are ever used.

    LLVM narrows plain arithmetic by its use, but cannot see through shuffles and shared memory.
    """

    name = "narrow-sums"

    def apply_to(self, function: kernel.FuncOp) -> None:
        folds = list(filter(_is_modular_fold, find_ops(function, FoldOp)))
        needed = _needed_whole(function) if folds else set()
        for op in [each for each in folds if needed.isdisjoint(each.results)]:
            replace(op, partial(_in_32_bits, op))


def _is_modular_fold(op: Operation) -> bool:
    is_modular = isinstance(op, FoldOp) and op.operator in ("sum", "product", "and", "or", "xor")
    return is_modular and all(types.element_of(each) == i64 for each in op.result_types)


def _needed_whole(function: kernel.FuncOp) -> set[SSAValue]:
    """The values whose high bits may matter. A local array stands for all that it holds."""
    sources: defaultdict[SSAValue, list[SSAValue]] = defaultdict(list)
    pending: list[SSAValue] = []
    for op in ops_in(function):
        passed, receivers = _passed_on(op)
        pending += [each for position, each in enumerate(op.operands) if position not in passed]
        for receiver in receivers:
            sources[receiver] += [op.operands[position] for position in passed]
    needed: set[SSAValue] = set()
    while pending:
        if (value := pending.pop()) not in needed:
            needed.add(value)
            pending += sources[value] + incoming(value)
    return needed


def _passed_on(op: Operation) -> tuple[range, Sequence[SSAValue]]:
    """The operands whose high bits go nowhere but into these values, or into control flow's."""
    every = range(len(op.operands))
    match op:
        case arith.TruncIOp():
            return every, ()
        case arith.AndIOp() if any(map(_is_low_mask, op.operands)):
            return every, ()
        case scf.YieldOp() | scf.WhileOp():
            return every, ()
        case scf.ConditionOp() | arith.SelectOp():
            return every[1:], ()
        case scf.ForOp():
            return every[3:], ()
        case memref.LoadOp() if isinstance(op.memref.owner, memref.AllocaOp):
            return every[:1], op.results
        case memref.StoreOp() if isinstance(op.memref.owner, memref.AllocaOp):
            return every[:2], [op.memref]
        case FoldOp() if _is_modular_fold(op):
            return every[: len(every) - (op.valid_items is not None)], op.results
    return (every, op.results) if isinstance(op, _MODULAR) else (range(0), ())


def _is_low_mask(value: SSAValue) -> bool:
    mask = types.constant_integer(value)
    return mask is not None and dtypes.uint32.holds(mask)


def _in_32_bits(op: FoldOp) -> list[SSAValue]:
    def narrowed(values: Sequence[SSAValue]) -> list[SSAValue]:
        return [_resized(each, dtypes.int64, dtypes.int32) for each in values]

    initial = narrowed(op.initial) if isinstance(op, ScanOp) else ()
    operands = op.group, narrowed(op.values), str(op.operator)
    narrow = emit(op.of(*operands, initial=initial, valid_items=op.valid_items))
    narrow.attributes.update(op.attributes)
    return [_resized(each, dtypes.int32, dtypes.int64) for each in narrow.results]


def _resized(value: SSAValue, old: DType, new: DType) -> SSAValue:
    items = [cast(item, new) for item in from_vector(value, old)]
    return to_vector(items) if isinstance(value.type, VectorType) else items[0].ssa
