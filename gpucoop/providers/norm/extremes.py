"""The rare rows whose squares overflow or underflow in float32."""

from typing import Any

from gpucoop.builder import math
from gpucoop.builder.coop import reduce as coop
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import float32, float64
from gpucoop.builder.syntax.functions import func


@func
def is_in_range(mean_square: Any) -> Any:
    """Below this, what the squares have lost to underflow could show."""
    return 2.0**-120 <= mean_square < math.inf


@func
def normalize_rescaled(
    group: Group, row: Any, weight: Any, out: Any, eps: Any, is_small: Any
) -> None:
    """A power of two brings the squares into range, whatever the row holds.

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
