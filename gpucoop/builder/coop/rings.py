"""`coop.Ring`."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IntegerAttr, UnitAttr, i64

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array, Window, shared_type
from gpucoop.builder.coop.groups import Group, collective_group
from gpucoop.builder.dtypes import DTypeLike
from gpucoop.builder.tracer import current_tracer, emit, emit_plain, verified
from gpucoop.builder.values import require_positive_constant, to_index
from gpucoop.dialects import types
from gpucoop.dialects.coop import rings
from gpucoop.dialects.swizzles import swizzle_problem
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe


class Ring:
    """Stages in shared memory, which are filled in turn while groups read others.

    Each stage holds one array for each pair of a shape and a dtype.

    Args:
        swizzled: whether the arrays are laid out for `tile.matmul`.
        copier: "tma", which needs sm_90; or "threads", for tiles of any array from sm_80 on. By
            default it is TMA wherever that can serve.
        warp: which warp's first thread starts the loads of "tma". Rings on different warps do not
            hold each other up.
        multicast: the positions of the arrays for which all blocks of a cluster give the same tile,
            so that one load can serve them all. The blocks must fill the ring equally often.
    """

    def __init__(
        self,
        stages: int,
        *arrays: tuple[int | Sequence[int], DTypeLike],
        swizzled: bool = False,
        copier: str | None = None,
        warp: int = 0,
        multicast: Sequence[int] = (),
    ) -> None:
        if copier not in (None, "tma", "threads"):
            raise InvalidValueError(f"the copier is 'tma' or 'threads'; got {describe(copier)}")
        if not isinstance(warp, int):
            raise InvalidTypeError(f"the warp is a constant integer; got {describe(warp)}")
        if not isinstance(multicast, list | tuple) or any(type(n) is not int for n in multicast):
            raise InvalidTypeError(f"multicast lists positions; got {describe(multicast)}")
        count = require_positive_constant(stages, "the number of stages")
        if not arrays or not all(isinstance(each, tuple) and len(each) == 2 for each in arrays):
            raise InvalidTypeError(
                f"a ring takes a (shape, dtype) pair for each array; got {describe(arrays)}"
            )
        self._dtypes = [dtypes.as_dtype(dtype) for _, dtype in arrays]
        buffers = ArrayAttr([shared_type(*each, swizzled) for each in arrays])
        properties = {"stages": IntegerAttr(count, 64), "buffers": buffers}
        op = rings.RingOp.create(result_types=[rings.RingType()], properties=properties)
        op.warp = IntegerAttr(warp, 64) if warp else None
        op.by_threads = UnitAttr() if copier == "threads" else None
        op.or_threads = None if copier else UnitAttr()
        op.multicast = DenseArrayBase.from_list(i64, multicast) if multicast else None
        self._op = verified(current_tracer().prepend(op))
        self._ssa = op.result

    def fill(self, *sources: Array | Window) -> None:
        """Wait for the next stage to be free, and start loading a source into each of its arrays.

        A source is a contiguous 1-d view, or `array.tile(origin)`.
        """
        if not all(isinstance(each, Array | Window) for each in sources):
            raise InvalidTypeError(f"a source is a 1-d view or a tile; got {describe(sources)}")
        tiles = [each if isinstance(each, Window) else Window(each, ()) for each in sources]
        for tile, dtype in zip(tiles, self._dtypes, strict=False):
            if tile.array.dtype is not dtype:
                raise InvalidTypeError(f"a load does not cast; got {tile.array.dtype} for {dtype}")
        parts = [rings.Source(array.ssa, list(map(to_index, origin))) for array, origin in tiles]
        if self._ssa.first_use is None and len(tiles) == len(self._dtypes):
            self._op.buffers = ArrayAttr(map(self._like, self._op.buffers, tiles))
        verified(emit(rings.FillOp(self._ssa, parts)))

    def _like(self, buffer: types.ArrayType, source: Window) -> types.ArrayType:
        """The layout that takes the source as it lies, so that it is copied in whole vectors."""
        shape, dtype = buffer.get_shape()[::-1], source.array.dtype
        if not types.swizzle_of(buffer) or not types.is_column_major(source.array.type):
            return buffer
        # Threads can transpose as they copy, which wgmma needs of all but 16-bit operands.
        is_needed = self._op.by_threads is None or dtype.bits == 16
        if not is_needed or swizzle_problem(shape, dtype.itemsize):
            return buffer
        return types.transposed(shared_type(shape, dtype, swizzled=True))

    def take(self, group: Group) -> Any:
        """Wait for the group's next stage, and give its array, or a tuple of several."""
        operands = [collective_group(group).emit(), self._ssa]
        op = emit_plain(rings.TakeOp, operands, self._op.buffers.data)
        arrays = tuple(map(Array, verified(op).results, self._dtypes))
        return arrays if len(arrays) > 1 else arrays[0]

    def release(self, group: Group) -> None:
        """Give back the oldest stage that the group holds. Every member calls this."""
        verified(emit_plain(rings.ReleaseOp, [collective_group(group).emit(), self._ssa]))

    def __repr__(self) -> str:
        return "a coop.Ring"
