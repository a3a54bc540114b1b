"""`gp.random`: random numbers as functions of a seed and a counter, by Philox4x32-10.

They use only integers and those functions of floats that have the same bits on every device.
"""

from collections.abc import Callable
from typing import Any

from gpucoop.builder import dtypes, limits, math
from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.dtypes import DType, DTypeLike, float32, float64, uint32, uint64
from gpucoop.builder.instructions import join_words, split_words
from gpucoop.builder.values import Integer, Value, cast, require_integer, require_positive_constant
from gpucoop.errors import InvalidTypeError
from gpucoop.rounding import ceil_divide

__all__ = ["bits", "normal", "uniform"]

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def bits(
    seed: Integer, counter: Integer, dtype: DTypeLike = uint32, *, count: int | None = None
) -> Any:
    """An integer whose bits are random, or with `count` a ThreadData of that many.

    Each pair of a seed and a counter, both of 64 bits, has numbers of its own.
    """
    if (type_ := dtypes.as_dtype(dtype)).is_float or type_ is dtypes.bool:
        raise InvalidTypeError(f"random bits make an integer; got {type_}")
    return _some(count, lambda n: _integers(seed, counter, type_, n))


def uniform(
    seed: Integer, counter: Integer, dtype: DTypeLike = float32, *, count: int | None = None
) -> Any:
    """A float that is at least 0 and less than 1."""
    return _some(count, lambda n: _uniform(seed, counter, _float_type(dtype), n))


def normal(
    seed: Integer, counter: Integer, dtype: DTypeLike = float32, *, count: int | None = None
) -> Any:
    """A float of the standard normal distribution."""
    return _some(count, lambda n: _normal(seed, counter, _float_type(dtype), n))


def _some(count: int | None, draw: Callable[[int], list[Value]]) -> Any:
    if count is None:
        return draw(1)[0]
    return ThreadData.of(draw(limits.items(require_positive_constant(count, "the count"))))


def _float_type(dtype: DTypeLike) -> DType:
    if not (type_ := dtypes.as_dtype(dtype)).is_float:
        raise InvalidTypeError(f"this distribution is of floats; got {type_}")
    return type_


def _philox(key: list[Value], counter: list[Value]) -> list[Value]:
    for _ in range(_ROUNDS):
        (low, high), (other_low, other_high) = (
            split_words(cast(word, uint64) * multiplier)
            for word, multiplier in zip(counter[::2], _MULTIPLIERS, strict=True)
        )
        counter = [other_high ^ counter[1] ^ key[0], other_low, high ^ counter[3] ^ key[1], low]
        key = [word + step for word, step in zip(key, _KEY_STEPS, strict=True)]
    return counter


def _integers(seed: Integer, counter: Integer, dtype: DType, count: int) -> list[Value]:
    """The third word of Philox's counter numbers the calls that a large count takes."""
    require_integer(seed, "the seed")
    require_integer(counter, "the counter")
    key, place = (split_words(cast(each, uint64)) for each in (seed, counter))
    width = ceil_divide(dtype.bits, 32)
    calls = ([*place, uint32(n), uint32(0)] for n in range(ceil_divide(count * width, 4)))
    words = [word for each in calls for word in _philox(key, each)]
    return [join_words(words[n * width :][:width], dtype) for n in range(count)]


def _uniform(seed: Integer, counter: Integer, dtype: DType, count: int) -> list[Value]:
    """Takes only as many bits as the type holds, since more could round up to 1."""
    source, wide = (uint64, float64) if dtype is float64 else (uint32, float32)
    kept = dtype.significant_bits
    drawn = _integers(seed, counter, source, count)
    return [cast(cast(each >> source.bits - kept, wide) * 2.0**-kept, dtype) for each in drawn]


def _normal(seed: Integer, counter: Integer, dtype: DType, count: int) -> list[Value]:
    """Box and Muller's transform, which turns two uniform numbers into two normal ones."""
    source, wide = (uint64, float64) if dtype is float64 else (uint32, float32)
    drawn = _integers(seed, counter, source, count + count % 2)
    fractions = [(cast(each, wide) + 0.5) * 2.0**-source.bits for each in drawn]
    normals = []
    for size, turn in zip(fractions[::2], fractions[1::2], strict=True):
        radius, angle = math.sqrt(math.log(size) * -2), turn * (2 * math.pi)
        normals += [radius * math.cos(angle), radius * math.sin(angle)]
    return [cast(each, dtype) for each in normals[:count]]
