"""Arrays and offsets for the algorithms' tests."""

from itertools import pairwise

import numpy as np
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from gpucoop import codec

LONG = 9000
"""A row of several tiles, for any type."""


def for_any(count, **strategies):
    return lambda test: seed(0)(settings(max_examples=count)(given(**strategies)(test)))


def shapes(*lengths):
    """Shapes whose rows lie in few size classes, since each class compiles anew."""
    ranges = [st.integers(low, high) for low, high in lengths]
    return st.tuples(st.integers(1, 3), st.one_of(ranges))


def integers(shape, dtype=np.int32, high=100):
    low = 0 if np.dtype(dtype).kind == "u" else -high
    return np.random.default_rng(np.prod(shape)).integers(low, high, shape).astype(dtype)


def ragged(length):
    """Offsets with empty segments at both ends and between, and one of half the row."""
    cuts = np.random.default_rng(length).integers(0, length // 2 + 1, length // 9)
    return np.sort([0, 0, *cuts, *cuts[:3], length, length])


def by_segment(function, x, offsets):
    return [function(x[..., start:end]) for start, end in pairwise(offsets)]


def nullable_column(values):
    """A column with a null in every third row, and which rows are valid."""
    valid = np.arange(len(values)) % 3 != 0
    return codec.validity(codec.plain(values), codec.plain(valid)), valid
