"""The `unroll-loops` pass."""

from dataclasses import dataclass
from functools import partial

from xdsl.dialects import arith, memref, scf
from xdsl.ir import Block, Operation, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arithmetic import select
from gpucoop.builder.tracer import current_tracer, emit
from gpucoop.builder.values import Value, number_of, to_index
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.views import access_of
from gpucoop.dialects.walks import find_ops, ops_in
from gpucoop.passes.rewriting import KernelPass, replace

_FACTORS = (16, 8, 4, 2)
_MOST_INSTRUCTIONS = 320
_LARGEST_STEP = 2**20
_COSTLESS = (
    *(arith.ConstantOp, arith.IndexCastOp, arith.BitcastOp, arith.ExtSIOp, arith.TruncIOp),
    *(kernel.SharedOp, kernel.ExpectOp, scf.YieldOp),
)


@dataclass(frozen=True)
class UnrollLoops(KernelPass):
    """Unrolls short inner loops that synchronize, if all threads agree on the trip count.

    LLVM leaves these alone, since it cannot tell that threads stay together in the copies. An even
    factor also makes the parity of a double buffer a constant.
    """

    name = "unroll-loops"

    def apply_to(self, function: kernel.FuncOp) -> None:
        loops = list(filter(_has_run_time_count, find_ops(function, scf.ForOp)))
        uniform = _uniform_values(function) if loops else set()
        for loop in [each for each in loops if uniform.issuperset((each.lb, each.ub))]:
            if (factor := _factor(loop)) > 1:
                replace(loop, partial(_unroll, loop, factor))


def _has_run_time_count(loop: scf.ForOp) -> bool:
    is_constant = None not in map(types.constant_integer, (loop.lb, loop.ub))
    has_plain_step = 0 < (types.constant_integer(loop.step) or 0) <= _LARGEST_STEP
    is_wide = types.bits_of(loop.step.type) >= 32
    return not is_constant and has_plain_step and is_wide


def _uniform_values(function: kernel.FuncOp) -> set[SSAValue]:
    """The values that are the same in all threads that can wait for each other."""
    sources: tuple[type[Operation], ...] = (memref.DimOp, kernel.GridExtentOp)
    if function.cluster == (1, 1, 1):
        sources += (kernel.BlockIndexOp,)
    uniform = set[SSAValue](function.body.block.args)
    for op in ops_in(function):
        if (op.dialect_name() == "arith" or isinstance(op, sources)) and uniform.issuperset(
            op.operands
        ):
            uniform.update(op.results)
    return uniform


def _factor(loop: scf.ForOp) -> int:
    ops = list(loop.body.walk())
    kinds = nvvm.ShuffleOp, nvvm.ReduxOp, nvvm.BallotOp, nvvm.MatchOp, nvvm.BarrierOp
    synchronizes = any(isinstance(op, kinds) for op in ops)
    if not synchronizes or any(isinstance(op, scf.ForOp | scf.WhileOp) for op in ops):
        return 1
    size = sum(map(_is_instruction, ops))
    return next((factor for factor in _FACTORS if factor * size <= _MOST_INSTRUCTIONS), 1)


def _is_instruction(op: Operation) -> bool:
    if access := access_of(op):
        return not access.is_local
    return not isinstance(op, _COSTLESS) and op.dialect_name() != "vector"


def _unroll(loop: scf.ForOp, factor: int) -> list[SSAValue]:
    """Emit the unrolled loop, and then the original one for the remaining iterations."""
    dtype = dtypes.from_ir(loop.step.type)
    is_index = dtype.ir_type != loop.step.type

    def bound(value: Value) -> SSAValue:
        return to_index(value) if is_index else value.ssa

    start, stop, step = map(number_of, (loop.lb, loop.ub, loop.step))
    stride = factor * (types.constant_integer(loop.step) or 1)
    distance = select(start < stop, stop - start, 0).view(dtypes.integer(dtype.bits, signed=False))
    count = (distance // stride).view(dtype)
    body = Block(arg_types=loop.body.block.arg_types)
    with current_tracer().inside(body):
        run, *carried = list[SSAValue](body.args)
        for copy in range(factor):
            counter = bound(start + number_of(run) * stride + step * copy)
            carried = current_tracer().inline(loop.body.block, [counter, *carried])
        emit(scf.YieldOp(*carried))
    # A loop that counts by one is of the form that ptxas unrolls further.
    runs = emit(scf.ForOp(bound(dtype(0)), bound(count), bound(dtype(1)), loop.iter_args, body))
    rest = bound(start + count * stride), loop.ub, loop.step
    return list(emit(scf.ForOp(*rest, runs.results, loop.detach_region(loop.body))).results)
