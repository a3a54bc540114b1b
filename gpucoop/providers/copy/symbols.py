"""Reads the extents, strides and alignment of arrays off the IR that makes them."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import SSAValue

from gpucoop.builder import host as builder
from gpucoop.builder.arrays import array_of
from gpucoop.builder.values import Integer, from_index
from gpucoop.dialects import host, types
from gpucoop.dialects.arrays import facts_of
from gpucoop.dialects.views import Index, slices_of
from gpucoop.strided.layout import packed_strides
from gpucoop.strided.terms import Count, Term, coefficient_of, symbols_of
from gpucoop.target import WIDEST_ACCESS_BYTES


class Description(NamedTuple):
    shape: Sequence[Count]
    strides: Sequence[Count]
    root: SSAValue
    offsets: Sequence[Count] = ()
    """The terms whose sum leads from the root's first element to this array's."""


def alignment_of(root: SSAValue) -> int:
    """The alignment of an array's first element. `facts_of` also speaks for the strides."""
    return WIDEST_ACCESS_BYTES if isinstance(root.owner, host.AllocOp) else facts_of(root).align


class Symbols:
    """Gives each run-time number a symbol, and can emit the code for a term again."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._readers: list[Callable[[], Integer]] = []

    def emit(self, count: Count) -> Integer:
        factors = [self._readers[symbol]() for symbol in symbols_of(count)]
        if coefficient_of(count) != 1 or not factors:
            factors.append(coefficient_of(count))
        return math.prod(factors[1:], start=factors[0])

    def describe(self, array: SSAValue) -> Description:
        match op := array.owner:
            case memref.CastOp():
                return self.describe(op.source)
            case memref.SubviewOp():
                return self._subview(op)
            case host.ViewOp():
                return self._view(op)
        type_ = types.type_of_array(array)
        shape = [self._extent(array, axis) for axis in range(type_.get_num_dims())]
        if isinstance(type_.layout, NoneAttr):
            return Description(shape, packed_strides(shape), array)
        strides = [self._stride(array, axis) for axis in range(len(shape))]
        return Description(shape, strides, array)

    def _subview(self, op: memref.SubviewOp) -> Description:
        whole = self.describe(op.source)
        axes = list(zip(slices_of(op), whole.strides, strict=True))
        kept = [(each, self._count(each.step), stride) for each, stride in axes if each.is_kept]
        return Description(
            [self._count(each.size) for each, _, _ in kept],
            [step * stride for _, step, stride in kept],
            whole.root,
            [*whole.offsets, *(self._count(each.offset) * stride for each, stride in axes)],
        )

    def _view(self, op: host.ViewOp) -> Description:
        whole, shape = self.describe(op.array), list(map(self._count, op.shape))
        offsets = [*whole.offsets, self._count(op.offset or 0)]
        if op.all_strides is None:
            return Description(shape, packed_strides(shape), whole.root, offsets)
        strides = list(map(self._count, op.all_strides))
        return Description(shape, strides, whole.root, offsets)

    def _extent(self, root: SSAValue, axis: int) -> Count:
        shape = types.shape_of(types.type_of_array(root))
        if (extent := shape[axis]) is not None:
            return extent
        if isinstance(root.owner, host.AllocOp):
            return self._count(root.owner.extents[shape[:axis].count(None)])
        return self._symbol((root, "shape", axis), lambda: array_of(root).shape[axis])

    def _stride(self, root: SSAValue, axis: int) -> Count:
        if (stride := types.strides_of(types.type_of_array(root))[axis]) is not None:
            return stride
        return self._symbol(
            (root, "strides", axis), lambda: builder.strides_of(array_of(root))[axis]
        )

    def _count(self, index: Index) -> Count:
        if isinstance(index, int):
            return index
        if (constant := types.constant_integer(index)) is not None:
            return constant
        match op := index.owner:
            case arith.MuliOp():
                return self._count(op.lhs) * self._count(op.rhs)
            case memref.DimOp():
                return self.describe(op.source).shape[types.constant_integer(op.index) or 0]
            case host.StrideOp():
                return self.describe(op.array).strides[op.axis.value.data]
        return self._symbol(index, lambda: from_index(index))

    def _symbol(self, key: Hashable, read: Callable[[], Integer]) -> Term:
        if key not in self._numbers:
            self._numbers[key] = len(self._readers)
            self._readers.append(read)
        return Term(1, (self._numbers[key],))
