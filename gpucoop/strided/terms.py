"""Extents and strides that are known only up to run-time factors, such as `3 * width`."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Term:
    """An integer times some symbols. Two terms are equal only if they are for any symbols."""

    coefficient: int
    symbols: tuple[int, ...]

    def __mul__(self, other: "Count") -> "Count":
        symbols = tuple(sorted(self.symbols + symbols_of(other)))
        coefficient = self.coefficient * coefficient_of(other)
        return Term(coefficient, symbols) if coefficient else 0

    __rmul__ = __mul__

    def __neg__(self) -> "Count":
        return self * -1


Count: TypeAlias = int | Term


def coefficient_of(count: Count) -> int:
    return count.coefficient if isinstance(count, Term) else count


def symbols_of(count: Count) -> tuple[int, ...]:
    return count.symbols if isinstance(count, Term) else ()


def magnitude(count: Count) -> tuple[int, int]:
    """A key that sorts by size, on the guess that a symbol is larger than any integer."""
    return len(symbols_of(count)), abs(coefficient_of(count))


def substituted(count: Count, values: dict[int, Count]) -> Count:
    result: Count = coefficient_of(count)
    for symbol in symbols_of(count):
        result = result * values.get(symbol, Term(1, (symbol,)))
    return result
