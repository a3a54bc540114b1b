"""Emits copies in their normal form, for `normalize-copies` and for providers that nest them."""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import SSAValue

from gpucoop.builder import control, host
from gpucoop.builder.arrays import Array
from gpucoop.builder.tracer import emit, emit_plain
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects import copy, types
from gpucoop.dialects.arrays import facts_of
from gpucoop.dialects.flow import array_roots
from gpucoop.providers.copy.base import operands_of
from gpucoop.providers.copy.symbols import Description, Symbols, alignment_of
from gpucoop.strided import layout, rules
from gpucoop.strided.layout import Axis
from gpucoop.strided.terms import Count, Term, coefficient_of, substituted
from gpucoop.strided.traits import Operand, Traits, orders_by_source, traits_of
from gpucoop.target import WIDEST_ACCESS_BYTES


def emit_as_is(
    destination: Array, source: Array | Value, traits: Traits, provider: str | None = None
) -> None:
    op = emit(copy.StridedOp(source.ssa, destination.ssa, traits))
    op.provider = None if provider is None else StringAttr(provider)
    op.unsigned_source = UnitAttr() if source.dtype.is_unsigned else None
    op.unsigned_destination = UnitAttr() if destination.dtype.is_unsigned else None


def emit_copy(destination: Array, source: Array | Value) -> None:
    """Emits a copy that the caller knows to be valid, not empty, and between disjoint arrays."""
    pair = _Pair(destination, source)
    # Tiles are many times slower than the general kernel if the runs turn out to be tiny.
    pair.emit(disjoint=True, distrusts_tiles=True)


def check_and_normalize(op: copy.StridedOp) -> list[SSAValue]:
    written = types.type_of_array(op.destination)
    if None in types.shape_of(written) + types.strides_of(written) + op.source_shape:
        emit_plain(copy.CheckOp, op.operands)
    pair = _Pair(*operands_of(op))
    provider = None if op.provider is None else op.provider.data
    control.cond(pair.has_elements(), lambda: pair.emit(pair.are_disjoint(), provider))
    return []


class _Pair:
    """The two sides of a copy, in terms of shared symbols."""

    def __init__(self, destination: Array, source: Array | Value) -> None:
        self._symbols = Symbols()
        self._destination, self._source = destination, source
        self._written = self._symbols.describe(destination.ssa)
        is_array = isinstance(source, Array)
        self._read = (
            self._symbols.describe(source.ssa) if is_array else Description((), (), source.ssa)
        )
        # An extent that merely turns out to be 1 is not broadcast, so the type decides.
        stated = copy.stated_shape(source.ssa)
        extra = len(stated) - destination.ndim
        self._matched = {axis: axis - extra for axis, extent in enumerate(stated) if extent != 1}
        """The destination's axis for each of the source's that moves; negative if there is none."""

    def _extents(self, axis: int) -> tuple[Count, Count]:
        place = self._matched[axis]
        return self._written.shape[place] if place >= 0 else 1, self._read.shape[axis]

    def has_elements(self) -> Value | bool:
        extents = [self._symbols.emit(axis.extent) for axis in self._axes()]
        tests = [extent > 0 for extent in extents if isinstance(extent, Value)]
        is_empty = any(extent <= 0 for extent in extents if isinstance(extent, int))
        return not is_empty and (reduce(operator.and_, tests) if tests else True)

    def are_disjoint(self) -> bool:
        written, read = self._written, self._read
        if not isinstance(self._source, Array):
            return True
        if types.space_of(self._source.type) != types.space_of(self._destination.type):
            return True
        if written.root is read.root:
            first, second = _footprint(written), _footprint(read)
            return bool(first and second and not rules.may_overlap(first, second))
        return all(
            a is not b and any(facts_of(each).disjoint for each in (a, b))
            for a in array_roots(written.root)
            for b in array_roots(read.root)
        )

    def emit(
        self, disjoint: bool, provider: str | None = None, *, distrusts_tiles: bool = False
    ) -> None:
        sides = {"destination": self._destination, "source": self._source}
        by_source = orders_by_source(*(_operand(each, [], 1) for each in sides.values()))
        axes, reversed_axes = layout.normalize(self._axes(), by_source=by_source)
        operands, views = [], []
        for (name, side), known in zip(sides.items(), (self._written, self._read), strict=True):
            jumps = [(axis.extent, getattr(axis, name)) for axis in reversed_axes]
            offsets = [*known.offsets, *(_jump(*each) for each in jumps)]
            operands.append(_operand(side, offsets, alignment_of(known.root)))
            views.append(self._view(side, axes, name, jumps) if isinstance(side, Array) else side)
        traits = traits_of(axes, *operands, disjoint=disjoint)
        if distrusts_tiles and traits.source_run:
            traits = traits._replace(narrow=True)
        emit_as_is(views[0], views[1], traits, provider)  # type: ignore[arg-type]

    def _axes(self) -> list[Axis[Count]]:
        """The copy's axes. The checks have passed, so one of two equal extents stands for both."""
        equal: dict[int, Count] = {}
        for extents in map(self._extents, self._matched):
            for kept, other in (extents, extents[::-1]):
                if isinstance(other, Term) and other == Term(1, other.symbols[:1]):
                    equal.setdefault(other.symbols[0], kept)
                    break
        read = {place: self._read.strides[axis] for axis, place in self._matched.items()}
        strides = (read.get(axis, 0) for axis in range(self._destination.ndim))
        axes = zip(self._written.shape, self._written.strides, strides, strict=True)
        return [Axis._make(substituted(each, equal) for each in axis) for axis in axes]

    def _view(
        self, array: Array, axes: Sequence[Axis[Count]], side: str, jumps: list[tuple[Count, Count]]
    ) -> Array:
        number = self._symbols.emit
        offset: Integer = sum((number(extent) - 1) * number(stride) for extent, stride in jumps)
        shape = [number(axis.extent) for axis in axes]
        return host.view(array, shape, [number(getattr(axis, side)) for axis in axes], offset)


def _jump(extent: Count, stride: Count) -> Count:
    """A count that the distance to the far end of an axis is a multiple of."""
    return (extent - 1) * stride if isinstance(extent, int) else stride


def _operand(side: Array | Value, offsets: Sequence[Count], root_alignment: int) -> Operand:
    size = side.dtype.itemsize
    known = sum(each for each in offsets if isinstance(each, int))
    steps = (coefficient_of(each) * size for each in offsets if isinstance(each, Term))
    is_aligned = math.gcd(root_alignment, known * size, *steps) % WIDEST_ACCESS_BYTES == 0
    return Operand(size, is_aligned or isinstance(side, Value), types.is_on_host(side.ssa.type))


def _footprint(array: Description) -> rules.Footprint | None:
    parts: list[Any] = [array.offsets, array.shape, array.strides]
    if all(isinstance(each, int) for part in parts for each in part):
        return rules.Footprint(sum(parts[0]), parts[1], parts[2])
    return None
