"""The `infer-alignment` pass."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IntegerAttr, MemRefType
from xdsl.ir import BlockArgument, Operation, SSAValue

from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.facts import argument_facts
from gpucoop.dialects.flow import incoming
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.views import Access, Index, access_of, slices_of
from gpucoop.dialects.walks import ops_in
from gpucoop.passes.rewriting import KernelPass
from gpucoop.target import WIDEST_ACCESS_BYTES as WIDEST

_CASTS = (arith.IndexCastOp, arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp)
_SUMS = (arith.AddiOp, arith.SubiOp, arith.OrIOp, arith.XOrIOp)
_CHOICES = (arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp)


@dataclass(frozen=True)
class InferAlignment(KernelPass):
    """Writes on each vector access the `alignment` of its address that can be proved.

    The back end moves that many bytes at a time. A remark tells of each access that is split.
    """

    name = "infer-alignment"

    def apply_to(self, function: kernel.FuncOp) -> None:
        accesses = {
            op: each for op in ops_in(function) if (each := access_of(op)) and each.length > 1
        }
        if accesses:
            divisors = _Divisors(function)
            for op, access in accesses.items():
                _annotate(op, access, divisors)


def _annotate(op: Operation, access: Access, divisors: "_Divisors") -> None:
    type_ = types.type_of_array(access.array)
    element = types.bytes_of(type_.element_type)
    alignment = divisors.of_address(access.array, list(access.indices))
    op.attributes["alignment"] = IntegerAttr(alignment, 64)
    ideal = math.gcd(element * access.length, WIDEST)
    if types.strides_of(type_)[-1] != 1:
        alignment, reason = element, "the last axis is not known to be contiguous"
    else:
        reason = f"the address is known only to be a multiple of {alignment}"
    if alignment < ideal:
        add_remark(op, op.name, f"{alignment} bytes at a time", {f"{ideal} bytes": reason})


class _Divisors:
    """Powers of two, up to 16, that divide each integer, and each array's address and strides.

    Everything starts at 16 and falls until nothing changes, which is what sees through loops.
    """

    def __init__(self, function: kernel.FuncOp) -> None:
        self._facts = dict(zip(function.body.block.args, argument_facts(function), strict=True))
        self._known: dict[SSAValue, tuple[int, ...]] = {}
        values: list[SSAValue] = []
        for op in ops_in(function):
            values += [
                each for region in op.regions for block in region.blocks for each in block.args
            ]
            values += op.results
        self._readers: defaultdict[SSAValue, set[SSAValue]] = defaultdict(set)
        self._read: list[SSAValue] = []
        self._settle(deque(values))

    def _settle(self, pending: deque[SSAValue]) -> None:
        """Iterate to a fixed point. A value is derived again only when a source has fallen."""
        while pending:
            self._read.clear()
            found = self._derive(value := pending.popleft())
            for source in self._read:
                self._readers[source].add(value)
            if found != self._known.get(value):
                self._known[value] = found
                pending.extend(self._readers.pop(value, ()))

    def of_address(self, array: SSAValue, indices: list[Index]) -> int:
        base, *strides = self._get(array)
        steps = (self._of(index) * stride for index, stride in zip(indices, strides, strict=True))
        return math.gcd(base, *steps)

    def _get(self, value: SSAValue) -> tuple[int, ...]:
        self._read.append(value)
        rank = value.type.get_num_dims() if isinstance(value.type, MemRefType) else 0
        return self._known.get(value) or (WIDEST,) * (1 + rank)

    def _of(self, index: Index) -> int:
        return math.gcd(index, WIDEST) if isinstance(index, int) else self._get(index)[0]

    def _derive(self, value: SSAValue) -> tuple[int, ...]:
        if sources := incoming(value):
            return tuple(map(math.gcd, *map(self._get, sources)))
        if isinstance(value.type, MemRefType):
            return tuple(math.gcd(each, WIDEST) for each in self._of_array(value))
        return (math.gcd(self._of_integer(value), WIDEST),)

    def _of_array(self, array: SSAValue) -> tuple[int, ...]:
        op, type_ = array.owner, types.type_of_array(array)
        if isinstance(op, memref.CastOp | nvvm.MapSharedOp):
            return self._get(op.operands[0])
        if isinstance(op, memref.SubviewOp):
            slices = slices_of(op)
            pairs = zip(slices, self._get(op.source)[1:], strict=True)
            strides = [stride * self._of(each.step) for each, stride in pairs if each.is_kept]
            return self.of_address(op.source, [each.offset for each in slices]), *strides
        element = types.bytes_of(type_.element_type)
        base = max(self._facts[array].align, element) if array in self._facts else WIDEST  # type: ignore[index]
        return base, *(base if each is None else each * element for each in types.strides_of(type_))

    def _of_integer(self, value: SSAValue) -> int:
        op = value.owner
        if isinstance(value, BlockArgument):
            loop = value.block.parent_op()
            return min(self._of(loop.lb), self._of(loop.step)) if isinstance(loop, scf.ForOp) else 1
        if (constant := types.constant_integer(value)) is not None:
            return constant
        if isinstance(op, _CASTS + _SUMS + _CHOICES):
            return min(map(self._of, op.operands))
        if isinstance(op, arith.MuliOp):
            return self._of(op.lhs) * self._of(op.rhs)
        if isinstance(op, arith.AndIOp):
            return max(self._of(op.lhs), self._of(op.rhs))
        if isinstance(op, arith.ShLIOp):
            return self._of(op.lhs) << ((types.constant_integer(op.rhs) or 0) & 63)
        return 1
