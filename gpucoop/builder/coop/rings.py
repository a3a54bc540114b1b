"""`coop.Ring`."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, UnitAttr

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array, Window, shared_type
from gpucoop.builder.coop.groups import Group, collective_group
from gpucoop.builder.dtypes import DTypeLike
from gpucoop.builder.tracer import current_tracer, emit, emit_plain, verified
from gpucoop.builder.values import require_positive_constant, to_index
from gpucoop.dialects.coop import rings
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe


class Ring:
    """Stages in shared memory, which are filled in turn while groups read others.

    Each stage holds one array for each pair of a shape and a dtype.

    Args:
        swizzled: whether the arrays are laid out for `tile.matmul`.
        copier: "tma", which needs sm_90; or "threads", for tiles of any array from sm_80 on.
        warp: which warp's first thread starts the loads of "tma". Rings on different warps do not
            hold each other up.
    """

    def __init__(
        self,
        stages: int,
        *arrays: tuple[int | Sequence[int], DTypeLike],
        swizzled: bool = False,
        copier: str = "tma",
        warp: int = 0,
    ) -> None:
        if copier not in ("tma", "threads"):
            raise InvalidValueError(f"the copier is 'tma' or 'threads'; got {describe(copier)}")
        if not isinstance(warp, int):
            raise InvalidTypeError(f"the warp is a constant integer; got {describe(warp)}")
        count = require_positive_constant(stages, "the number of stages")
        if not arrays or not all(isinstance(each, tuple) and len(each) == 2 for each in arrays):
            raise InvalidTypeError(
                f"a ring takes a (shape, dtype) pair for each array; got {describe(arrays)}"
            )
        self._dtypes = [dtypes.as_dtype(dtype) for _, dtype in arrays]
        self._types = [shared_type(*each, swizzled) for each in arrays]
        properties = {"stages": IntegerAttr(count, 64), "buffers": ArrayAttr(self._types)}
        op = rings.RingOp.create(result_types=[rings.RingType()], properties=properties)
        op.warp = IntegerAttr(warp, 64) if warp else None
        op.by_threads = UnitAttr() if copier == "threads" else None
        self._ssa = verified(current_tracer().prepend(op)).result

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
        verified(emit(rings.FillOp(self._ssa, parts)))

    def take(self, group: Group) -> Any:
        """Wait for the group's next stage, and give its array, or a tuple of several."""
        op = emit_plain(rings.TakeOp, [collective_group(group).emit(), self._ssa], self._types)
        arrays = tuple(map(Array, verified(op).results, self._dtypes))
        return arrays if len(arrays) > 1 else arrays[0]

    def release(self, group: Group) -> None:
        """Give back the oldest stage that the group holds. Every member calls this."""
        verified(emit_plain(rings.ReleaseOp, [collective_group(group).emit(), self._ssa]))

    def __repr__(self) -> str:
        return "a coop.Ring"
