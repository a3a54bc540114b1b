"""Random numbers as functions of their place, so that no state lives on the host or the device."""

from gpucoop.builder import math
from gpucoop.builder.dtypes import float32, int64, uint64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value


def hashed(key: Integer, *counters: Integer) -> Value:
    """64 random bits. Each counter picks an output of SplitMix64, which seeds the next."""
    bits: Value = uint64(key)
    for counter in counters:
        bits += (uint64(counter) + 1) * 0x9E3779B97F4A7C15
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
        bits ^= bits >> 31
    return bits


def exponential(bits: Value) -> Value:
    """An exponential variate from random bits. Small ones, which win races, stay precise."""
    return -math.log1p(float32(bits) * -(2.0**-64))


@func
def shuffled(key: Value, index: Integer, count: Integer) -> Integer:
    """Item `index` of a random permutation of `range(count)`.

    A Feistel network permutes a power of four, and is applied until it lands in the range.
    """
    half = (65 - math.clz(int64(count))) // 2
    mask = (int64(1) << half) - 1
    while True:
        for round_ in range(6):
            high, low = index >> half, index & mask
            index = low << half | high ^ int64(hashed(key, round_, low)) & mask
        if index < count:
            return index
