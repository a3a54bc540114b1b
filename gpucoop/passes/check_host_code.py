"""The `check-host-code` pass."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import IndexType, MemRefType, i1
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import is_side_effect_free

from gpucoop.builder import dtypes
from gpucoop.builder import host as on_host
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.math import maximum, minimum
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import Condition, Integer, Value, from_index
from gpucoop.dialects import copy, host, nvvm, types
from gpucoop.dialects.facts import Facts, argument_facts
from gpucoop.dialects.flow import terminator, written_arguments
from gpucoop.dialects.locations import location_of
from gpucoop.dialects.views import slices_of, source_of_view
from gpucoop.dialects.walks import find_ops, ops_in
from gpucoop.passes.checks import check_when_run, integer_of
from gpucoop.passes.rewriting import HostPass, before
from gpucoop.target import AXES, MAX_ARRAY_ELEMENTS, MAX_GRID_SHAPE, WIDEST_ACCESS_BYTES, Target
from gpucoop.tma import MAX_TENSOR_EXTENT


@dataclass(frozen=True)
class CheckHostCode(HostPass):
    """Asserts what the runtime otherwise checks, for a host function that is exported.

    Those are the facts of its arguments, the extents of what it allocates, the bounds and facts of
    each view that it uses, and its grids. The caller allocates the results, so they count too.
    """

    name = "check-host-code"

    def apply_to(self, function: func.FuncOp, target: Target) -> None:
        ops, given = ops_in(function), function.body.block.args
        arrays = [each for each in given if isinstance(each.type, MemRefType)]
        first, facts = function.body.block.first_op, argument_facts(function)
        assert first is not None
        with before(first, location_of(function)):
            written = written_arguments(function)
            for each in arrays:
                _check_argument(each, facts[each.index], is_written=each.index in written)
            for a, b in combinations(arrays, 2):
                if facts[a.index].disjoint or facts[b.index].disjoint:
                    _check_apart(a, b)
        for op in ops:
            with before(op):
                _check(op)
            if isinstance(op, copy.CheckOp):
                Rewriter.erase_op(op)
        with before(ending := terminator(function.body), location_of(function)):
            for number, result in enumerate(ending.operands):
                _check_argument(result, Facts(WIDEST_ACCESS_BYTES), is_packed=True)
                for other in *arrays, *ending.operands[:number]:
                    _check_apart(result, other)


def _name(array: SSAValue) -> str:
    return array.name_hint or "an array"


def _all(conditions: Iterable[Condition]) -> Condition:
    return reduce(operator.and_, conditions, True)


def _is_empty(shape: Sequence[Integer]) -> Condition:
    return reduce(operator.or_, (each == 0 for each in shape), False)


def _check_argument(
    value: SSAValue, facts: Facts, *, is_written: bool = False, is_packed: bool = False
) -> None:
    array, name = array_of(value), _name(value)
    _check_extents(array.shape, name)
    address, alignment = on_host.address(array), max(facts.align, array.dtype.itemsize)
    check_when_run(_is_empty(array.shape) | (address != 0), f"{name} is NULL")
    check_when_run(
        address % alignment == 0,
        f"{name} starts at a multiple of {alignment} bytes; got ",
        address % alignment,
        " more",
    )
    if not is_packed:
        _check_facts(array, facts, name)
    for extent, stride in (
        zip(array.shape, on_host.strides_of(array), strict=True) if is_written else ()
    ):
        check_when_run(
            _is_empty(array.shape) | (extent == 1) | (stride != 0),
            f"{name} is written, so it has no stride of 0",
        )


def _check_extents(shape: Sequence[Integer], name: str) -> None:
    count = math.prod(dtypes.float64(maximum(each, 1)) for each in shape)
    check_when_run(
        _all(each >= 0 for each in shape), f"{name} has no negative extent; got ", tuple(shape)
    )
    check_when_run(
        count <= MAX_ARRAY_ELEMENTS, f"{name} has at most 2^48 elements; got ", tuple(shape)
    )


def _check_facts(array: Array, facts: Facts, name: str) -> None:
    strides, is_empty = on_host.strides_of(array), _is_empty(array.shape)
    pairs = zip(strides, types.strides_of(array.type), strict=True)
    steps = [stride * array.dtype.itemsize for stride, known in pairs if known is None]
    is_aligned = _all(each % facts.align == 0 for each in (on_host.address(array), *steps))
    rule = f"this was exported for {name} with rows that start at multiples of {facts.align} bytes"
    check_when_run(
        facts.align == 1 or is_empty | is_aligned, f"{rule}; got the strides ", tuple(strides)
    )
    if facts.small:
        is_small = _all(
            (each >= 0) & (each <= MAX_TENSOR_EXTENT) for each in (*array.shape, *strides)
        )
        rule = f"this was exported for {name} with extents and strides of 0 to {MAX_TENSOR_EXTENT}"
        check_when_run(is_empty | is_small, f"{rule}; got ", array.shape, " and ", tuple(strides))


def _check_apart(a: SSAValue, b: SSAValue) -> None:
    meet = Value(emit_plain(host.OverlapOp, [a, b], [i1]).results[0], dtypes.bool)
    check_when_run(~meet, f"{_name(a)} and {_name(b)} must not overlap")


def _check(op: Operation) -> None:
    if isinstance(op, host.AllocOp):
        _check_extents(list(map(integer_of, op.shape)), "an array")
    elif isinstance(op, types.INTEGER_DIVISIONS):
        check_when_run(integer_of(op.operands[1]) != 0, "integer division by zero")
    elif isinstance(op, scf.ForOp):
        check_when_run(integer_of(op.step) > 0, "the step of scf.for must be positive")
    elif isinstance(op, host.LaunchOp):
        _check_grid(op)
    elif isinstance(op, copy.CheckOp | host.TransferOp):
        _check_shapes(op)
    # A view that does not fit is an error only once it is used.
    if op.regions or not op.results or not is_side_effect_free(op):
        for operand in dict.fromkeys(op.operands):
            _check_view(operand)


def _check_grid(op: host.LaunchOp) -> None:
    grid, kernel = list(map(integer_of, op.grid)), op.launched
    for axis, extent, most, cluster in zip(AXES, grid, MAX_GRID_SHAPE, kernel.cluster, strict=True):
        check_when_run(
            (extent >= 0) & (extent <= most),
            f"a grid's {axis} extent lies in 0..{most}; got ",
            extent,
        )
        check_when_run(
            extent % cluster == 0,
            f"a grid's {axis} extent is a multiple of {cluster}; got ",
            extent,
        )
    if find_ops(kernel, nvvm.GridBarrierOp):
        asked = emit_plain(host.ResidentBlocksOp, (), [IndexType()], callee=op.callee)
        blocks, resident = math.prod(grid), from_index(asked.results[0])
        check_when_run(
            blocks <= resident,
            "this device holds ",
            resident,
            " blocks that wait for each other; got ",
            blocks,
        )


def _check_shapes(op: copy.CheckOp | host.TransferOp) -> None:
    stated, wanted = copy.stated_shape(op.source), array_of(op.destination).shape
    given = array_of(op.source).shape if stated else ()
    pairs = zip(
        reversed(stated), reversed(given), [*reversed(wanted), *[1] * len(given)], strict=False
    )
    fits = _all(a == b for known, a, b in pairs if known != 1)
    check_when_run(
        fits | _is_empty(wanted) & _is_empty(given), "cannot copy ", given, " to ", wanted
    )


def _check_view(value: SSAValue) -> None:
    if (source := source_of_view(value)) is not None and isinstance(value.type, MemRefType):
        _check_view(source)
        whole, view = array_of(source), array_of(value)
        if isinstance(op := value.owner, memref.SubviewOp):
            for axis, (each, extent) in enumerate(zip(slices_of(op), whole.shape, strict=True)):
                first, size, step = map(integer_of, each[:3])
                fits = _all(
                    (end >= 0) & (end < extent) for end in (first, first + (size - 1) * step)
                )
                check_when_run(
                    (size == 0) | (size > 0) & fits,
                    size,
                    " elements from ",
                    first,
                    f" on do not fit axis {axis} with size ",
                    extent,
                )
        elif isinstance(op, host.ViewOp):
            _check_extents(view.shape, "a view")
            (low, high), (start, end), offset = (
                _reach(whole),
                _reach(view),
                integer_of(op.offset or 0),
            )
            fits = (offset + start >= low) & (offset + end <= high) & (_is_empty(whole.shape) == 0)
            check_when_run(
                _is_empty(view.shape) | fits,
                "a view of ",
                view.shape,
                " does not fit its array of ",
                whole.shape,
            )
    if isinstance(value.type, MemRefType) and isinstance(value.owner, Operation):
        _check_facts(
            array_of(value),
            Facts.from_attributes(value.owner.attributes),
            "sizes that give it workspace",
        )


def _reach(array: Array) -> tuple[Integer, Integer]:
    """How far its lowest and its highest element lie from its first."""
    ends = [
        (n - 1) * stride for n, stride in zip(array.shape, on_host.strides_of(array), strict=True)
    ]
    return sum(minimum(each, 0) for each in ends), sum(maximum(each, 0) for each in ends)
