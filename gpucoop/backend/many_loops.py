"""Keeps a kernel of very many loops from LLVM's loop passes, whose time is quadratic in them.

The driver optimizes loops too, but does not move a local array into registers. So the short loops
that use one are unrolled here.
"""

from xdsl.dialects import scf
from xdsl.ir import Operation

from gpucoop.backend.export import control
from gpucoop.backend.export.exporter import Exported, Exporter, Rules, scalar_type
from gpucoop.dialects import kernel, types
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.views import access_of
from gpucoop.dialects.walks import find_ops, ops_in

_MOST_LOOPS = 128
"""The number of loops near which LLVM's time overtakes that of the rest of a compile."""
_MOST_UNROLLED_OPS = 2048

rules = Rules()


def choose_loop_passes(function: kernel.FuncOp) -> bool:
    """Whether LLVM is to run its loop passes on the kernel. A remark explains a no."""
    count = len(find_ops(function, scf.ForOp, scf.WhileOp))
    if count > _MOST_LOOPS:
        why = f"it gets kernels of at most {_MOST_LOOPS} loops; this has {count}"
        add_remark(function, "optimization of loops", "by the driver alone", {"by LLVM": why})
    return count <= _MOST_LOOPS


@rules(scf.ForOp)
def _for(exporter: Exporter, op: scf.ForOp) -> Exported:
    counters = _constant_range(op)
    if not counters or _unrolled_ops(op) > _MOST_UNROLLED_OPS or not _uses_local_array(op):
        return control.rules[scf.ForOp](exporter, op)
    carried = [exporter[each] for each in op.iter_args]
    for counter in map(scalar_type(op.step.type), counters):
        carried = exporter.export_block(op.body.block, [counter, *carried])
    return carried


def _constant_range(op: Operation) -> range | None:
    if not isinstance(op, scf.ForOp):
        return None
    start, stop, step = map(types.constant_integer, (op.lb, op.ub, op.step))
    if start is None or stop is None or step is None or step <= 0:
        return None
    return range(start, stop, step)


def _unrolled_ops(op: Operation) -> int:
    """A bound on the ops that this one becomes."""
    iterations = len((_constant_range(op) or range(1))[:_MOST_UNROLLED_OPS])
    inner = (each for region in op.regions for block in region.blocks for each in block.ops)
    return 1 + iterations * sum(map(_unrolled_ops, inner))


def _uses_local_array(loop: scf.ForOp) -> bool:
    return any(access.is_local for access in map(access_of, ops_in(loop)) if access)
