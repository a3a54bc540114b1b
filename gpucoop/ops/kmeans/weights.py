"""The weights of `gp.kmeans` must be finite, and not negative."""

import numpy as np

from gpucoop.builder import host, math
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import this_grid
from gpucoop.builder.syntax.functions import func
from gpucoop.errors import InvalidValueError
from gpucoop.jit.programs import program
from gpucoop.ops.kmeans.buffers import THREADS
from gpucoop.runtime.views import ArrayView

_RULE = "the weights of kmeans are finite, and not negative"


def check_on_host(view: ArrayView) -> None:
    weights = view.as_numpy()
    with np.errstate(invalid="ignore"):
        is_bad = ~(np.isfinite(weights) & (weights >= 0))
    if is_bad.any():
        place = np.unravel_index(is_bad.argmax(), weights.shape)
        raise InvalidValueError(f"{_RULE}; got {float(weights[place]):g} for row {place[-1]}")


@program
def check_on_device(weights: Array) -> None:
    """The host would have to wait for them, so the error is recorded there, and raised later."""
    host.launch(check_weights, ceil_divide(weights.size, THREADS), THREADS, weights)


@func
def check_weights(weights: Array) -> None:
    index, rows = this_grid().rank(), weights.shape[1]
    if index < weights.size:
        weight = weights[index // rows, index % rows]
        assert 0 <= weight < math.inf, f"{_RULE}; got {weight} for row {index % rows}"
