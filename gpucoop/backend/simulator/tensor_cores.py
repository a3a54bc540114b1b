"""The simulator's tensor cores. They multiply for one warp at a time.

Each lane has put its registers in a row of words. The layouts here are those of the PTX manual,
and owe nothing to the compiler's own.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpucoop.backend.simulator.layout import Product
from gpucoop.backend.simulator.swizzle import swizzled

Numbers: TypeAlias = NDArray[Any]

_TF32_MASK = 0xFFFFE000
_BYTES = {"s8": np.int8, "u8": np.uint8}


@np.errstate(all="ignore")
def multiply(instruction: str, kind: str, lanes: Numbers, shared: Numbers) -> None:
    """Run one mma or wgmma for a warp. The sums lead each lane's row, and are updated there."""
    if instruction == "wgmma":
        _wgmma(kind, lanes, shared)
    elif kind == "f64":
        doubles = lanes.view(np.float64)
        product = doubles[:, 2].reshape(8, 4) @ doubles[:, 3].reshape(8, 4).T
        doubles[:, :2] += product.reshape(32, 2)
    else:
        right = lanes[:, 8:10].reshape(8, 4, 2).transpose(0, 2, 1).reshape(8, 8)
        _accumulate(kind, lanes[:, :4], _left_rows(lanes[:, 4:8]), right)


def _wgmma(kind: str, lanes: Numbers, shared: Numbers) -> None:
    columns, steps, has_shared_left, warp = map(int, lanes[0, Product.SHAPE :][:4])
    right = _described(lanes[0, Product.RIGHT :], steps, np.arange(columns), shared)
    if has_shared_left:
        left = _described(lanes[0, Product.LEFT :], steps, 16 * warp + np.arange(16), shared)
    else:
        left = _left_rows(lanes[:, Product.LEFT :][:, : 4 * steps])
    _accumulate(kind, lanes[:, : columns // 2], left, right)


def _left_rows(registers: Numbers) -> Numbers:
    """The left operand's rows. A step's registers are upper and lower rows of 16 bytes, twice."""
    return registers.reshape(8, 4, -1, 2).transpose(3, 0, 2, 1).reshape(16, -1)


def _described(words: Numbers, steps: int, rows: Numbers, shared: Numbers) -> Numbers:
    """The words of some rows of a matrix, given a descriptor for each step of 32 bytes."""
    low, high = words[: 2 * steps].reshape(steps, 2, 1).astype(np.int64).transpose(1, 0, 2)
    start, eight_rows, width = (low & 0x3FFF) << 4, (high & 0x3FFF) << 4, 256 >> (high >> 30)
    rows = rows[:, None, None]
    places = start + rows // 8 * eight_rows + rows % 8 * width + np.arange(0, 32, 4)
    found: Numbers = shared.view(np.uint32)[swizzled(places, width) // 4]
    return found.reshape(len(rows), -1)


def _decoded(words: Numbers, kind: str) -> Numbers:
    if kind in _BYTES:
        return np.ascontiguousarray(words).view(_BYTES[kind]).astype(np.float64)
    if kind == "tf32":
        return (words & _TF32_MASK).view(np.float32).astype(np.float64)
    halves = np.ascontiguousarray(words).view(np.float16)
    if kind == "bf16":
        halves = (halves.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return halves.astype(np.float64)


def _accumulate(kind: str, registers: Numbers, left: Numbers, right: Numbers) -> None:
    """Add a product to the sums. Of 8 columns, a lane has two in its upper row and in its lower."""
    sums, product = registers.view(np.float32), _decoded(left, kind) @ _decoded(right, kind).T
    if kind in _BYTES:
        sums, product = registers.view(np.int32), product.astype(np.int32)
    sums[...] = sums + product.reshape(2, 8, -1, 4, 2).transpose(1, 3, 2, 0, 4).reshape(32, -1)
