"""The manual's rules for numbers, in NumPy.

A run-time number is an array with an element for each thread, and a weak one is a Python number.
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
    return next(dtype for dtype in (BOOL, INT32, INT64, UINT64, FLOAT32) if holds(dtype, number))


def promote(left, right):
    is_two_halves = {left, right} == {FLOAT16, BFLOAT16}
    return FLOAT32 if is_two_halves else max(left, right, key=WEAKEST_FIRST.index)


def common_dtype(*numbers):
    dtype = reduce(promote, [each.dtype for each in numbers if not is_weak(each)], BOOL)
    for literal in filter(is_weak, numbers):
        if not holds(dtype, literal):
            dtype = promote(dtype, dtype_alone(literal))
            dtype = INT64 if dtype == UINT32 else dtype  # It would not hold a negative one either.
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
    return compute(function, *numbers, dtype=None if common_dtype(*numbers) in FLOATS else FLOAT32)


def shift(function, number, count):
    """The count has no say in the type, unless the number is weak."""
    dtype = common_dtype(number, count) if is_weak(number) else number.dtype
    bits, count = 8 * dtype.itemsize, _exact(count)
    count = np.where((count < 0) | (count > bits), bits, count)
    return (function(_exact(number), count) % 2**64).astype(UINT64).astype(dtype)


def _exact(integers):
    return np.atleast_1d(integers).astype(object)


def compare(relation, left, right):
    if (dtype := common_dtype(left, right)) in FLOATS:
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
    "float": lambda x: cast(x, promote(x.dtype, FLOAT32)),
    "int": lambda x: cast(x, INT64),
    "max": partial(extreme, operator.gt),
    "min": partial(extreme, operator.lt),
    "round": lambda x: cast(compute(np.rint, x), INT64),
    "sum": lambda items: reduce(partial(arithmetic, np.add), items, 0),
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
