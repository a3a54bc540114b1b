"""Finds what the integers and the addresses of a kernel are multiples of."""

import math
from collections import defaultdict, deque

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import BlockArgument, SSAValue

from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.facts import Facts, argument_facts
from gpucoop.dialects.flow import incoming
from gpucoop.dialects.views import Index, slices_of
from gpucoop.dialects.walks import ops_in
from gpucoop.target import WIDEST_ACCESS_BYTES

_CASTS = (arith.IndexCastOp, arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp)
_SUMS = (arith.AddiOp, arith.SubiOp, arith.OrIOp, arith.XOrIOp)
_CHOICES = (arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp)


class Divisors:
    """Powers of two, up to a limit, that divide each integer, address and stride.

    Everything starts at the limit and falls until nothing changes, which sees through loops.
    """

    def __init__(self, function: kernel.FuncOp, most: int = WIDEST_ACCESS_BYTES) -> None:
        self._most = most
        pairs = zip(function.body.block.args, argument_facts(function), strict=True)
        self._facts: dict[SSAValue, Facts] = dict(pairs)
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
        steps = (self.of(index) * stride for index, stride in zip(indices, strides, strict=True))
        return math.gcd(base, *steps)

    def _get(self, value: SSAValue) -> tuple[int, ...]:
        self._read.append(value)
        rank = value.type.get_num_dims() if isinstance(value.type, MemRefType) else 0
        return self._known.get(value) or (self._most,) * (1 + rank)

    def of(self, index: Index) -> int:
        return math.gcd(index, self._most) if isinstance(index, int) else self._get(index)[0]

    def _derive(self, value: SSAValue) -> tuple[int, ...]:
        if sources := incoming(value):
            return tuple(map(math.gcd, *map(self._get, sources)))
        if isinstance(value.type, MemRefType):
            return tuple(math.gcd(each, self._most) for each in self._of_array(value))
        return (math.gcd(self._of_integer(value), self._most),)

    def _of_array(self, array: SSAValue) -> tuple[int, ...]:
        op, type_ = array.owner, types.type_of_array(array)
        if isinstance(op, memref.CastOp | nvvm.MapSharedOp):
            return self._get(op.operands[0])
        if isinstance(op, kernel.AlignedOp):
            start, *strides = self._get(op.source)
            return max(start, op.multiple.value.data), *strides
        if isinstance(op, kernel.TransposeOp):
            *others, down, across = self._get(op.source)
            return *others, across, down
        if isinstance(op, memref.SubviewOp):
            slices = slices_of(op)
            pairs = zip(slices, self._get(op.source)[1:], strict=True)
            strides = [stride * self.of(each.step) for each, stride in pairs if each.is_kept]
            return self.of_address(op.source, [each.offset for each in slices]), *strides
        element = types.bytes_of(type_.element_type)
        base = (
            max(self._facts[array].align, element) if array in self._facts else WIDEST_ACCESS_BYTES
        )
        return base, *(base if each is None else each * element for each in types.strides_of(type_))

    def _of_integer(self, value: SSAValue) -> int:
        op = value.owner
        if isinstance(value, BlockArgument):
            loop = value.block.parent_op()
            return min(self.of(loop.lb), self.of(loop.step)) if isinstance(loop, scf.ForOp) else 1
        if (constant := types.constant_integer(value)) is not None:
            return constant
        if isinstance(op, _CASTS + _SUMS + _CHOICES):
            return min(map(self.of, op.operands))
        if isinstance(op, arith.MuliOp):
            return self.of(op.lhs) * self.of(op.rhs)
        if isinstance(op, arith.AndIOp):
            return max(self.of(op.lhs), self.of(op.rhs))
        if isinstance(op, arith.ShLIOp):
            return self.of(op.lhs) << ((types.constant_integer(op.rhs) or 0) & 63)
        return 1
