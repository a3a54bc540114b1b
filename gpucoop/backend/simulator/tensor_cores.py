"""The simulator's tensor cores. They multiply for one warp at a time.

Each lane has put its registers in a row of words. The layouts here are those of the PTX manual,
and owe nothing to the compiler's own.
"""

from collections import deque
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpucoop.backend.simulator.layout import Product
from gpucoop.backend.simulator.swizzle import swizzled
from gpucoop.builder.dtypes import numpy_dtype

Numbers: TypeAlias = NDArray[Any]

_TF32_MASK = 0xFFFFE000
_ELEMENTS = {
    "s8": "int8",
    "u8": "uint8",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "f16": "float16",
    "bf16": "bfloat16",
    "tf32": "float32",
}
_NUMBERED = 1024
_NAN_OF_LANES = 0x7FC00000 + np.arange(32, dtype=np.uint32)[:, None] * (
    _NUMBERED * int(Product.SHAPE)
)


class TensorCores:
    """Those of one warp. A wgmma is as late as the rules allow: it runs when a wait demands it.

    Until then each of its sums is a NaN, whose other bits say which sum of which product it is.
    """

    def __init__(self, shared: Numbers) -> None:
        self._shared, self._started = shared, 0
        self._in_flight: deque[tuple[int, str, Numbers]] = deque()
        self._finished: dict[int, Numbers] = {}

    @np.errstate(all="ignore")
    def run(self, instruction: str, kind: str, lanes: Numbers) -> None:
        """The sums lead each lane's row, and are updated there."""
        if instruction == "mma":
            _mma(kind, lanes)
        elif instruction == "wgmma":
            self._start(kind, lanes)
        else:
            self._wait(lanes)

    def _start(self, kind: str, lanes: Numbers) -> None:
        self._started = (self._started + 1) % _NUMBERED
        self._in_flight.append((self._started, kind, lanes.copy()))
        count = lanes[0, Product.SHAPE] // 2
        lanes[:, :count] = _NAN_OF_LANES + self._started * Product.SHAPE + np.arange(count)

    def _wait(self, lanes: Numbers) -> None:
        count, pending = lanes[0, Product.WAIT :][:2]
        while len(self._in_flight) > pending:
            number, kind, own = self._in_flight.popleft()
            self._fill_in(own[:, : own[0, Product.SHAPE] // 2])
            _wgmma(kind, own, self._shared)
            self._finished[number] = own
        self._fill_in(lanes[:, :count])

    def _fill_in(self, sums: Numbers) -> None:
        """Replaces the NaNs that stand for sums of finished products."""
        codes = sums - _NAN_OF_LANES
        numbers, places = np.divmod(codes[0], int(Product.SHAPE))
        is_code = (codes == codes[0]).all(axis=0)
        for number in self._finished.keys() & numbers[is_code].tolist():
            own = is_code & (numbers == number)
            sums[:, own] = self._finished.pop(number)[:, places[own]]


def _mma(kind: str, lanes: Numbers) -> None:
    if kind == "f64":
        doubles = lanes.view(np.float64)
        product = doubles[:, 2].reshape(8, 4) @ doubles[:, 3].reshape(8, 4).T
        doubles[:, :2] += product.reshape(32, 2)
    else:
        right = lanes[:, 8:10].reshape(8, 4, 2).transpose(0, 2, 1).reshape(8, 8)
        _accumulate(kind, lanes[:, :4], _left_rows(lanes[:, 4:8]), right)


def _wgmma(kind: str, lanes: Numbers, shared: Numbers) -> None:
    columns, steps, has_shared_left, *orders, warp = map(int, lanes[0, Product.SHAPE :][:6])
    of_left, of_right = (_transposed if each else _described for each in orders)
    right = of_right(lanes[0, Product.RIGHT :][: 2 * steps], np.arange(columns), shared)
    if has_shared_left:
        left = of_left(lanes[0, Product.LEFT :][: 2 * steps], 16 * warp + np.arange(16), shared)
    else:
        left = _left_rows(lanes[:, Product.LEFT :][:, : 4 * steps])
    _accumulate(kind, lanes[:, : columns // 2], left, right)


def _left_rows(registers: Numbers) -> Numbers:
    """The left operand's rows. A step's registers are upper and lower rows of 16 bytes, twice."""
    return registers.reshape(8, 4, -1, 2).transpose(3, 0, 2, 1).reshape(16, -1)


def _fields(descriptors: Numbers) -> tuple[Numbers, ...]:
    """Of each step: the start, the leading and the stride byte offset, and the swizzle's width."""
    low, high = descriptors.reshape(-1, 2, 1).astype(np.int64).transpose(1, 0, 2)
    return *((each & 0x3FFF) << 4 for each in (low, low >> 16, high)), 256 >> (high >> 30)


def _described(descriptors: Numbers, rows: Numbers, shared: Numbers) -> Numbers:
    """The words of some rows of a K-major matrix, given a descriptor for each step of 32 bytes."""
    (start, _, stride, width), rows = _fields(descriptors), rows[:, None, None]
    places = start + rows // 8 * stride + rows % 8 * width + np.arange(0, 32, 4)
    found: Numbers = shared.view(np.uint32)[swizzled(places, width) // 4]
    return found.reshape(len(rows), -1)


def _transposed(descriptors: Numbers, rows: Numbers, shared: Numbers) -> Numbers:
    """The same for an MN-major matrix of 16 bits."""
    (start, leading, stride, width), k = _fields(descriptors), np.arange(16)
    panel, byte = np.divmod(2 * rows[:, None, None], width)
    places = start + panel * leading + byte + k // 8 * stride + k % 8 * width
    found: Numbers = shared.view(np.uint16)[swizzled(places, width) // 2]
    return found.reshape(len(rows), -1).view(np.uint32)


def _decoded(words: Numbers, kind: str) -> Numbers:
    words = words & _TF32_MASK if kind == "tf32" else np.ascontiguousarray(words)
    return words.view(numpy_dtype(_ELEMENTS[kind])).astype(np.float64)


def _accumulate(kind: str, registers: Numbers, left: Numbers, right: Numbers) -> None:
    """Add a product to the sums. Of 8 columns, a lane has two in its upper row and in its lower."""
    sums, product = registers.view(np.float32), _decoded(left, kind) @ _decoded(right, kind).T
    if kind in ("s8", "u8"):
        sums, product = registers.view(np.int32), product.astype(np.int32)
    sums[...] = sums + product.reshape(2, 8, -1, 4, 2).transpose(1, 3, 2, 0, 4).reshape(32, -1)
