"""The rare rows whose squares overflow or underflow in float32."""

from gpucoop.builder import math
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop import reduce as coop
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import float32, float64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Condition, Value


@func
def is_in_range(mean_square: Value) -> Condition:
    """Whether a mean square is finite, and too large for losses to underflow to show."""
    return 2.0**-120 <= mean_square < math.inf


@func
def normalize_rescaled(
    group: Group, row: Array, weight: Array | None, out: Array, eps: Value, is_small: Condition
) -> None:
    """Normalizes a row after a power of two has brought its squares into range.

    It reads the row again, so that it takes no registers from the common path.
    """
    up, down = (float32(2**104), float32(1)) if is_small else (float32(1), float32(2**-80))
    own, squares = range(group.rank(), len(row), group.count()), float32(0)
    for i in own:
        squares += (row[i] * up * down) ** 2
    padding = float32(float64(eps) * (float64(up) * down) ** 2)
    padding = max(padding, float32(2**-126)) if eps > 0 else padding  # It keeps zeros from NaN.
    scale = math.rsqrt(coop.sum(group, squares) / float32(len(row)) + padding)
    for i in own:
        out[i] = row[i] * up * scale * down * (1 if weight is None else weight[i])
