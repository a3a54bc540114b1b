"""Array accesses and views, read in one way whichever op makes them."""

from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from xdsl.dialects import memref, vector
from xdsl.dialects.builtin import DYNAMIC_INDEX, I64, DenseArrayBase, StridedLayoutAttr
from xdsl.ir import Operation, SSAValue
from xdsl.traits import MemoryEffectKind
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.traits import AccessesElement, IsView, arrays_with_effect

Index: TypeAlias = SSAValue | int

_STANDARD_VIEWS = (memref.SubviewOp, memref.CastOp)
_STANDARD_ACCESSES = (memref.LoadOp, memref.StoreOp, vector.LoadOp, vector.StoreOp)
"""The accesses among xDSL's own ops, which cannot carry our traits."""


class Access(NamedTuple):
    array: SSAValue
    indices: Sequence[SSAValue]
    writes: bool
    length: int = 1
    """How many consecutive elements of the last axis it touches."""

    @property
    def is_local(self) -> bool:
        return types.space_of(types.type_of_array(self.array)) == types.LOCAL


def access_of(op: Operation) -> Access | None:
    if not _is_access(type(op)):  # Far quicker than to fail every case.
        return None
    match op:
        case memref.LoadOp() | memref.StoreOp():
            return Access(op.memref, op.indices, isinstance(op, memref.StoreOp))
        case vector.LoadOp():
            return Access(op.base, op.indices, False, types.length_of(op.result.type))
        case vector.StoreOp():
            return Access(op.base, op.indices, True, types.length_of(op.vector.type))
    (trait,) = op.get_traits_of_type(AccessesElement)
    array, indices = attrgetter("array", trait.indices)(op)
    return Access(array, indices, bool(arrays_with_effect(op, MemoryEffectKind.WRITE)))


@cache
def _is_access(op_type: type[Operation]) -> bool:
    return op_type in _STANDARD_ACCESSES or op_type.has_trait(AccessesElement)


def source_of_view(array: SSAValue) -> SSAValue | None:
    """The array that this one is a view of, if an op has made it so."""
    op = array.owner
    is_view = isinstance(op, Operation) and (type(op) in _STANDARD_VIEWS or op.has_trait(IsView))
    return op.operands[0] if is_view else None  # type: ignore[union-attr]


class Slice(NamedTuple):
    """What a subview takes from one axis of its source."""

    offset: Index
    size: Index
    step: Index
    is_kept: bool


def slices_of(op: memref.SubviewOp) -> list[Slice]:
    offsets = _mixed(op.static_offsets, op.offsets)
    sizes = _mixed(op.static_sizes, op.sizes)
    steps = _mixed(op.static_strides, op.strides)
    if not len(offsets) == len(sizes) == len(steps) == _rank(op.source):
        raise VerifyException("a subview takes an offset, a size and a stride for each axis")
    for axis, size in enumerate(sizes):
        if isinstance(size, int) and size < 0:
            raise VerifyException(f"an extent cannot be negative; got {size} on axis {axis}")
    wanted = list(types.shape_of(types.type_of_array(op.result)))
    slices = []
    for offset, size, step in zip(offsets, sizes, steps, strict=True):
        is_kept = wanted[:1] == [size if isinstance(size, int) else None]
        if is_kept:
            del wanted[0]
        elif size != 1:
            break
        slices.append(Slice(offset, size, step, is_kept))
    if wanted or len(slices) < len(sizes):
        raise VerifyException(f"the sizes of the subview do not give {op.result.type}")
    return slices


def verify_subview(op: memref.SubviewOp) -> None:
    source, result = types.type_of_array(op.source), types.type_of_array(op.result)
    if (source.element_type, source.memory_space) != (result.element_type, result.memory_space):
        raise VerifyException("a subview keeps the element type and the memory space")
    kept = [
        (
            each.size,
            None if stride is None or not isinstance(each.step, int) else stride * each.step,
        )
        for each, stride in zip(slices_of(op), types.strides_of(source), strict=True)
        if each.is_kept
    ]
    claims_order = not isinstance(result.layout, StridedLayoutAttr)
    for (size, stride), claimed in zip(kept, types.strides_of(result), strict=True):
        is_wrong = claims_order if claimed is None else claimed != stride
        if is_wrong and size != 1:
            raise VerifyException(f"the strides of the subview are not those of {result}")


def verify_cast(op: memref.CastOp) -> None:
    def essentials(type_: types.ArrayType) -> tuple[object, ...]:
        return type_.element_type, type_.memory_space, type_.get_num_dims()

    source, result = types.type_of_array(op.source), types.type_of_array(op.dest)
    numbers = (types.shape_of(each) + types.strides_of(each) for each in (source, result))
    is_promise = (new is not None and new != old for old, new in zip(*numbers, strict=True))
    packs = not isinstance(result.layout, StridedLayoutAttr) and result.layout != source.layout
    if essentials(source) != essentials(result) or packs or any(is_promise):
        raise VerifyException(
            f"a cast can only forget extents and strides; got {source} to {result}"
        )


def _rank(array: SSAValue) -> int:
    return types.type_of_array(array).get_num_dims()


def _mixed(static: DenseArrayBase[I64], dynamic: Sequence[SSAValue]) -> list[Index]:
    values = iter(dynamic)
    return [next(values) if each == DYNAMIC_INDEX else each for each in static.get_values()]
