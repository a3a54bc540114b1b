"""The rule for the weights of rows."""

from typing import Any

import numpy as np

from gpucoop.builder import host
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import this_grid
from gpucoop.builder.dtypes import float64
from gpucoop.builder.syntax.functions import func
from gpucoop.errors import InvalidValueError
from gpucoop.jit.programs import program
from gpucoop.ops.kmeans.buffers import THREADS

HEAVIEST = 1e100
"""Sums of such weights, times squared distances, stay within float64."""
_RULE = f"must not be negative, NaN or above {HEAVIEST}"


def check_on_host(weights: np.ndarray[Any, Any], name: str) -> None:
    with np.errstate(invalid="ignore"):
        is_bad = ~((weights >= 0) & (weights <= np.float64(HEAVIEST)))
    if is_bad.any():
        place = np.unravel_index(is_bad.argmax(), weights.shape)
        raise InvalidValueError(
            f"{name} {_RULE}; got {float(weights[place]):g} for row {place[-1]}"
        )


@program
def check_on_device(weights: Array) -> None:
    """The host would have to wait for them, so the error is recorded there, and raised later."""
    host.launch(check_weights, ceil_divide(weights.size, THREADS), THREADS, weights)


@func
def check_weights(weights: Array) -> None:
    index, rows = this_grid().rank(), weights.shape[1]
    if index < weights.size:
        weight = float64(weights[index // rows, index % rows])
        assert 0 <= weight <= HEAVIEST, (
            f"the weights of kmeans {_RULE}; got {weight} for row {index % rows}"
        )
