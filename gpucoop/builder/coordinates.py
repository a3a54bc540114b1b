"""Where the calling thread is in its launch."""

from collections.abc import Callable, Iterator
from typing import Generic, NoReturn, TypeVar

from gpucoop.builder import dtypes
from gpucoop.builder.bounds import Bounds
from gpucoop.builder.dtypes import DType
from gpucoop.builder.tracer import current_tracer, emit
from gpucoop.builder.values import Value, from_index
from gpucoop.dialects import kernel
from gpucoop.errors import InvalidTypeError
from gpucoop.target import AXES, MAX_BLOCK_SHAPE, MAX_GRID_SHAPE

Component = TypeVar("Component")


class Triple(Generic[Component]):
    """A quantity with the components `.x`, `.y` and `.z`."""

    def __init__(self, name: str, component: Callable[[int], Component]) -> None:
        self._name = name
        self._component = component

    @property
    def x(self) -> Component:
        return self._component(0)

    @property
    def y(self) -> Component:
        return self._component(1)

    @property
    def z(self) -> Component:
        return self._component(2)

    def __iter__(self) -> Iterator[Component]:
        return map(self._component, range(3))

    def __bool__(self) -> NoReturn:
        raise InvalidTypeError(f"expected a number; got {self!r}")

    def __eq__(self, other: object) -> bool:
        return bool(self)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"gp.{self._name} (without .x, .y or .z)"


def _reader(
    op_type: type[kernel.AxisOp], dtype: DType, least: int, counts: tuple[int, ...]
) -> Callable[[int], Value]:
    def read(axis: int) -> Value:
        bounds = Bounds(least, least + counts[axis] - 1)
        return from_index(emit(op_type(AXES[axis])).result, dtype, bounds)

    return read


thread_idx = Triple("thread_idx", _reader(kernel.ThreadIndexOp, dtypes.int32, 0, MAX_BLOCK_SHAPE))
block_idx = Triple("block_idx", _reader(kernel.BlockIndexOp, dtypes.int64, 0, MAX_GRID_SHAPE))
grid_dim = Triple("grid_dim", _reader(kernel.GridExtentOp, dtypes.int64, 1, MAX_GRID_SHAPE))
block_dim = Triple("block_dim", lambda axis: current_tracer().block_shape[axis])
