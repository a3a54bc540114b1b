"""The manual's rules for typed numbers, in NumPy.

A run-time number is an array with an element for each thread, and a literal is a Python number.
Where the manual gives a run-time Python number, this gives one of 64 bits, and the random kernels
cast it at once. `random_python.py` tests those.
"""

import operator
from functools import partial, reduce

import ml_dtypes
import numpy as np

BOOL, INT32, INT64, UINT32, UINT64 = map(np.dtype, ("?", "i4", "i8", "u4", "u8"))
FLOAT16, BFLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("f2", ml_dtypes.bfloat16, "f4", "f8"))
INTEGERS = [np.dtype(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]
FLOATS = [FLOAT16, BFLOAT16, FLOAT32, FLOAT64]
WEAKEST_FIRST = [BOOL, *INTEGERS, *FLOATS]


def is_weak(number):
    return not isinstance(number, np.ndarray)


def holds(dtype, literal):
    if dtype in FLOATS or isinstance(literal, bool):
        return True
    if dtype == BOOL or isinstance(literal, float):
        return False
    return np.iinfo(dtype).min <= literal <= np.iinfo(dtype).max


def dtype_alone(number):
    if not is_weak(number):
        return number.dtype
    return next(dtype for dtype in (BOOL, INT64, UINT64, FLOAT64) if holds(dtype, number))


def promote(left, right):
    if left == right or BOOL in (left, right):
        return max(left, right, key=WEAKEST_FIRST.index)
    if left in FLOATS or right in FLOATS:
        return max(left, right, FLOAT32, key=WEAKEST_FIRST.index)
    return UINT64 if UINT64 in (left, right) else np.promote_types(left, right)


def common_dtype(*numbers):
    dtype = reduce(promote, [each.dtype for each in numbers if not is_weak(each)], BOOL)
    for literal in filter(is_weak, numbers):
        if dtype in FLOATS:
            dtype = promote(dtype, FLOAT32)
        elif not holds(dtype, literal):
            dtype = FLOAT64 if isinstance(literal, float) else promote(dtype, dtype_alone(literal))
    return dtype


def cast(number, dtype):
    number = np.atleast_1d(number)
    if number.dtype in FLOATS and dtype in INTEGERS:
        return _saturate(number.astype(FLOAT64), dtype)
    return (_widened(number) if number.dtype != dtype else number).astype(dtype)


def _saturate(floats, dtype):
    info = np.iinfo(dtype)
    is_inside = (floats > info.min) & (floats < info.max)
    result = np.where(is_inside, floats, 0).astype(dtype)
    result[floats <= info.min], result[floats >= info.max] = info.min, info.max
    return result


def _widened(number):
    """float32 has digits enough for one operation on halves to round as if only once."""
    return number.astype(FLOAT32) if number.dtype in (FLOAT16, BFLOAT16) else number


def truth(number):
    return cast(number, BOOL)


def compute(function, *numbers, dtype=None):
    dtype = common_dtype(*numbers) if dtype is None else dtype
    return function(*(_widened(cast(number, dtype)) for number in numbers)).astype(dtype)


def arithmetic(function, *numbers):
    return compute(function, *numbers, dtype=INT32 if common_dtype(*numbers) == BOOL else None)


def of_floats(function, *numbers):
    return compute(function, *numbers, dtype=None if common_dtype(*numbers) in FLOATS else FLOAT64)


def shift(function, number, count):
    """The count has no say in the type."""
    dtype = dtype_alone(number)
    bits, count = 8 * dtype.itemsize, _exact(count)
    count = np.where((count < 0) | (count > bits), bits, count)
    return (function(_exact(number), count) % 2**64).astype(UINT64).astype(dtype)


def _exact(numbers):
    return _widened(np.atleast_1d(numbers)).astype(object)


def _is_float(number):
    return isinstance(number, float) if is_weak(number) else number.dtype in FLOATS


def compare(relation, left, right):
    if _is_float(left) and _is_float(right):
        dtype = common_dtype(left, right)
        return relation(_widened(cast(left, dtype)), _widened(cast(right, dtype)))
    return relation(_exact(left), _exact(right))


def select(condition, if_true, if_false):
    dtype = common_dtype(if_true, if_false)
    return np.where(truth(condition), cast(if_true, dtype), cast(if_false, dtype))


def extreme(beats, left, right, *, takes_nan=None):
    """Python's `min` or `max`. With `takes_nan`, the order no longer decides what a NaN does."""
    chosen = select(compare(beats, right, left), right, left)
    if takes_nan is not None:
        chosen = select(compare(operator.ne, left, left), left if takes_nan else right, chosen)
        chosen = select(compare(operator.ne, right, right), right if takes_nan else left, chosen)
    is_negative = compare(operator.lt, left, 0) | compare(operator.lt, right, 0)
    is_mixed = chosen.dtype.kind == "u" and beats is operator.lt and is_negative.any()
    return chosen.view(f"i{chosen.itemsize}") if is_mixed else chosen


def _count_bits(count, number):
    patterns = number.view(f"u{number.itemsize}").tolist()
    return np.array([count(each, 8 * number.itemsize) for each in patterns], number.dtype)


BUILTINS = {
    "abs": partial(compute, np.abs),
    "bool": truth,
    "float": lambda x: cast(x, FLOAT64),
    "max": partial(extreme, operator.gt),
    "min": partial(extreme, operator.lt),
}
MATH = {
    name: partial(of_floats, getattr(np, name))
    for name in ("ceil", "copysign", "floor", "fmod", "rint", "trunc")
} | {
    "clz": partial(_count_bits, lambda pattern, bits: bits - pattern.bit_length()),
    "popcount": partial(_count_bits, lambda pattern, _: pattern.bit_count()),
    "fmax": partial(extreme, operator.gt, takes_nan=False),
    "fmin": partial(extreme, operator.lt, takes_nan=False),
    "maximum": partial(extreme, operator.gt, takes_nan=True),
    "minimum": partial(extreme, operator.lt, takes_nan=True),
    "isfinite": np.isfinite,
    "isinf": np.isinf,
    "isnan": np.isnan,
    "inf": np.inf,
    "nan": np.nan,
}
