"""Runs a function of numbers in one thread."""

import numpy as np

import gpucoop as gp


@gp.kernel
def _evaluate(function, out, x, number):
    results = function(x, number)
    for place, result in enumerate(results if isinstance(results, tuple) else [results]):
        out[place] = result


def evaluated(function, x, number=0, *, dtype=np.float64, results=1):
    """`function(x, number)` in one thread."""
    _evaluate[1, 1](gp.func(function), out := np.zeros(results, dtype), np.asarray(x), number)
    gp.synchronize()
    return out.tolist() if results > 1 else out.item()
