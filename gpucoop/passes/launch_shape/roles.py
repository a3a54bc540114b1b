"""Checks a kernel's roles, pads its block for them, and turns them into a branch."""

from xdsl.dialects import scf
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, StringAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from gpucoop.builder.coordinates import thread_idx
from gpucoop.builder.tracer import emit
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.coop import group_types, groups, rings
from gpucoop.dialects.flow import terminator, written_arrays
from gpucoop.dialects.kernel import shapes
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.walks import find_ops, ops_in
from gpucoop.passes.rewriting import replace
from gpucoop.target import AXES, Target

LOADER, COMPUTE = 0, 1
_BEYOND_A_ROLE = (group_types.BLOCK, group_types.CLUSTER, group_types.GRID)


def role_of(op: Operation) -> int | None:
    while (around := op.parent_op()) is not None:
        if isinstance(around, kernel.RolesOp):
            return LOADER if op.parent_region() is around.loader else COMPUTE
        op = around
    return None


def find_roles(function: kernel.FuncOp) -> kernel.RolesOp | None:
    """The kernel's roles, once it is known that nothing in or around them would hang."""
    found = find_ops(function, kernel.RolesOp)
    if not found:
        return None
    if len(found) > 1:
        raise error_at(found[1], "a kernel is split into roles only once")
    _require_last(found[0])
    for op in ops_in(function):
        role = role_of(op)
        if problem := _outside_problem(op) if role is None else _inside_problem(op, role):
            raise error_at(op, problem)
    return found[0]


def _require_last(roles: kernel.RolesOp) -> None:
    op: Operation = roles
    while not isinstance(op, kernel.FuncOp):
        around = op.parent_op()
        assert around is not None
        if not isinstance(around, scf.IfOp | kernel.FuncOp):
            raise error_at(roles, "roles cannot stand in a loop; put the loop in each role")
        if (late := op.next_op) and late.next_op:  # Only a terminator may follow.
            raise error_at(late, "roles end their kernel; move this into one of them")
        op = around


def _outside_problem(op: Operation) -> str | None:
    writes = any(types.space_of(types.type_of_array(n)) != types.LOCAL for n in written_arrays(op))
    is_a_threads = isinstance(op, kernel.ThreadIndexOp | groups.GroupOp | rings.FillOp)
    if writes or is_a_threads or _binds_threads(op):
        return (
            "the loaders too run what comes before the roles, so it has no thread's index or "
            "group, and writes no memory; move this into a role"
        )
    return None


def _inside_problem(op: Operation, role: int) -> str | None:
    has_group = isinstance(op, groups.GroupOp | groups.GroupByOp)
    if has_group and (kind := group_types.type_of_group(op.operands[0]).kind) in _BEYOND_A_ROLE:
        would_hang = "; the other role would never arrive" * isinstance(op, groups.CollectiveOp)
        return f"inside a role, use the role's own group and not the whole {kind}{would_hang}"
    is_wide = isinstance(op, nvvm.BarrierOp) and op.threads is None
    if is_wide or isinstance(op, nvvm.ClusterBarrierOp):
        return (
            "a barrier of the whole block cannot stand inside a role; the other would never arrive"
        )
    if role == LOADER and _binds_threads(op):
        return "the block's axes describe the compute threads; a loader has its group's rank"
    return None


def _binds_threads(op: Operation) -> bool:
    return isinstance(op, kernel.ParallelOp) and op.binds_threads


def padded_axis(roles: kernel.RolesOp, compute: kernel.Shape) -> int:
    if roles.axis_name is None:
        return shapes.outermost_axis(compute)
    return AXES.index(roles.axis_name.data)


def lower_roles(roles: kernel.RolesOp, target: Target) -> None:
    function = kernel.enclosing_kernel(roles)
    compute = function.block
    axis, registers = padded_axis(roles, compute), _registers(roles, function.threads, target)
    for region, group in zip(roles.regions, group_types.role_groups(function.threads), strict=True):
        for op in region.walk():
            if isinstance(op, rings.FillOp):
                op.role = group
        Rewriter.replace_op(terminator(region), scf.YieldOp())
    for region, direction, count in zip(roles.regions, ("dec", "inc"), registers, strict=False):
        properties = {"direction": StringAttr(direction), "count": IntegerAttr(count, 64)}
        change = nvvm.SetRegistersOp.create(properties=properties)
        Rewriter.insert_op(change, InsertPoint.at_start(region.block))
    function.attributes["compute_block"] = function.block_shape
    function.block_shape = DenseArrayBase.from_list(i64, shapes.with_loaders(compute, axis))

    def branch() -> list[SSAValue]:
        is_loader = list(thread_idx)[axis] >= compute[axis]
        loader, others = map(roles.detach_region, list(roles.regions))
        emit(scf.IfOp(is_loader.ssa, [], loader, others))
        return []

    replace(roles, branch)


def _registers(roles: kernel.RolesOp, threads: int, target: Target) -> tuple[int, ...]:
    unable = None if target.shares_registers else f"it needs sm_90a; the target is {target.name}"
    registers: tuple[int, ...]
    if roles.registers is None:
        registers = (None if unable else shapes.shared_registers(threads)) or ()
        reason = unable or "the compute threads would gain nothing"
    elif registers := tuple(roles.registers.get_values()):
        problem = unable and f"registers cannot be shared: {unable}"
        if problem := problem or shapes.register_problem(shapes.Registers(*registers), threads):
            raise error_at(roles, problem)
    else:
        reason = "it is turned off"
    if registers:
        add_remark(roles, "registers", "{} for loaders, {} for compute".format(*registers))
    else:
        add_remark(roles, "registers", "alike for both roles", {"shared": reason})
    return registers
