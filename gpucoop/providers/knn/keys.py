"""The keys that order candidates: tuples of integers, by distance and then by index.

The score in a key is the distance without its root, negated if the largest wins.
"""

from abc import ABC, abstractmethod
from typing import TypeAlias

from gpucoop.builder import math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.keys import sort_key
from gpucoop.builder.dtypes import DType, float32, float64, int8, int32, int64, uint64
from gpucoop.builder.values import Condition, Integer, Value
from gpucoop.metrics import COSINE, INNER_PRODUCT
from gpucoop.providers.matrices import ranges
from gpucoop.providers.matrices.base import reported

Key: TypeAlias = tuple[Value, ...]

_SPARE_BITS = 29
"""The bits that a float64 has more than a float32."""


def dtypes_for(inputs: DType) -> tuple[DType, ...]:
    return (int8, uint64, int32) if inputs is float64 else (uint64,)


def keys_for(metric: str, inputs: DType, count: Integer) -> "Keys":
    return _WideKeys(metric) if inputs is float64 else _PackedKeys(metric, count)


class Keys(ABC):
    dtypes: tuple[DType, ...]
    _slack: float
    """More than the relative error of a score, and of any sum of a few squares."""

    def __init__(self, metric: str) -> None:
        self.metric, self._sign = metric, -1 if metric == INNER_PRODUCT else 1

    @abstractmethod
    def _packed(self, score: Value, level: Integer, index: Value) -> Key: ...

    @abstractmethod
    def _unpacked(self, key: Key) -> tuple[Value, Integer, Value]: ...

    def none(self) -> Key:
        """The last of all keys, which stands for no candidate."""
        return tuple(each(each.highest) for each in self.dtypes)

    def of(self, distance: Value, level: Integer, index: Value) -> Key:
        pairs = zip(self._packed(distance * self._sign, level, index), self.none(), strict=True)
        return tuple(select(math.isfinite(distance), *pair) for pair in pairs)

    def score(self, key: Key) -> Value:
        """It is scaled as the key's level says, and is NaN for no candidate."""
        return self._unpacked(key)[0]

    def index(self, key: Key) -> Value:
        score, _, index = self._unpacked(key)
        return select(math.isnan(score), -1, index)

    def least_score(self, is_zero: Condition) -> Value:
        """That of any candidate, given whether the query is a zero vector."""
        if self.metric == INNER_PRODUCT:
            return select(is_zero, float64(0), -math.inf)
        least: Value = float64(is_zero if self.metric == COSINE else 0)
        return least

    def distance(self, key: Key) -> Value:
        score, level, _ = self._unpacked(key)
        return reported(self.metric, score * self._sign + 0, ranges.unit_of(level, float64))

    def bound(self, key: Key) -> Value:
        """A distance without its root, which is a little worse than the key's."""
        score, level, _ = self._unpacked(key)
        unit = ranges.unit_of(level, float64)
        bound: Value = (score + self._slack * abs(score)) * self._sign * unit * unit
        return bound


class _PackedKeys(Keys):
    """One word, whose low bits are the index. The score has float64's range, and float32's digits.

    So what float32 cannot tell apart is a tie. Over 2^29 rows take up to two of those bits.
    """

    dtypes, _slack = dtypes_for(float32), 1e-5

    def __init__(self, metric: str, count: Integer) -> None:
        super().__init__(metric)
        bits = math.maximum(int64.bits - math.clz(int64(count)), _SPARE_BITS)
        self._mask = (uint64(1) << uint64(bits)) - 1

    def _packed(self, score: Value, level: Integer, index: Value) -> Key:
        return ((sort_key(score) + (self._mask >> 1)) & ~self._mask | uint64(index),)

    def _unpacked(self, key: Key) -> tuple[Value, Integer, Value]:
        return _from_sort_key(key[0] & ~self._mask), ranges.NORMAL, int32(key[0] & self._mask)


class _WideKeys(Keys):
    """The level of the score with its sign, the score, and the index."""

    dtypes, _slack = dtypes_for(float64), 1e-12

    def _packed(self, score: Value, level: Integer, index: Value) -> Key:
        order = int8(level - ranges.SMALL + 1)
        return select(score < 0, -order, order), sort_key(score), index

    def _unpacked(self, key: Key) -> tuple[Value, Integer, Value]:
        return _from_sort_key(key[1]), abs(key[0]) + ranges.SMALL - 1, key[2]


def _from_sort_key(key: Value) -> Value:
    sign = uint64(1 << 63)
    return select(key >= sign, key - sign, (sign - key) | sign).view(float64)
