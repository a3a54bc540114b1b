"""Memory for a provider's own use."""

from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import TypeVar

from xdsl.dialects import memref, vector
from xdsl.dialects.builtin import UnitAttr

from gpucoop.builder import instructions
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import DType
from gpucoop.builder.tracer import current_tracer, emit_plain
from gpucoop.builder.values import Integer, Number, Value
from gpucoop.dialects import types
from gpucoop.dialects.coop.groups import ScratchOp, WorkspaceOp, workspace_type
from gpucoop.dialects.kernel import MAY_BE_UNWRITTEN

Read = TypeVar("Read")


class Slots:
    """A row of tuples, kept as one array for each field so that no access has bank conflicts."""

    def __init__(self, arrays: Iterable[Array]) -> None:
        self._arrays = list(arrays)

    def __getitem__(self, slot: Integer) -> tuple[Value, ...]:
        return tuple(array[slot] for array in self._arrays)

    def __setitem__(self, slot: Integer, payload: Sequence[Value]) -> None:
        for array, field in zip(self._arrays, payload, strict=True):
            array[slot] = field

    def load(self, first: Integer, count: int) -> list[tuple[Value, ...]]:
        return list(zip(*(array.load(first, count) for array in self._arrays), strict=True))

    def store(self, first: Integer, payloads: Sequence[Sequence[Value]]) -> None:
        for array, fields in zip(self._arrays, zip(*payloads, strict=True), strict=True):
            array.store(first, fields)

    def in_block(self, block: Number) -> "Slots":
        """These slots as another block of the cluster holds them."""
        return Slots(instructions.peer(array, block) for array in self._arrays)


def scratch_array(group: Group, shape: int | tuple[int, ...], dtype: DType) -> Array:
    """An array of the group's own. `plan-storage` keeps it safe from earlier and later users."""
    type_ = types.array_type(
        dtype.ir_type, (shape,) if isinstance(shape, int) else shape, space=types.SHARED
    )
    return Array(emit_plain(ScratchOp, [group.emit()], [type_]).results[0], dtype)


def even_if_unwritten(read: Callable[[], Read]) -> Read:
    """Tells the race checker that what `read` loads from unwritten shared memory does no harm."""
    block = current_tracer().block
    earlier, result = block.last_op, read()
    for op in takewhile(lambda op: op is not earlier, reversed(block.ops)):
        for each in op.walk():
            if isinstance(each, memref.LoadOp | vector.LoadOp):
                each.attributes[MAY_BE_UNWRITTEN] = UnitAttr()
    return result


def scratch(group: Group, count: int, fields: Iterable[DType]) -> Slots:
    return Slots(scratch_array(group, count, dtype) for dtype in fields)


def workspace(grid: Group, fields: Iterable[DType]) -> Slots:
    """A slot for each block, in global memory that belongs to this launch."""

    def array(dtype: DType) -> Array:
        type_ = workspace_type(dtype.ir_type)
        return Array(emit_plain(WorkspaceOp, [grid.emit()], [type_]).results[0], dtype)

    return Slots(map(array, fields))
