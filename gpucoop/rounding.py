"""Rounds counts up, alike for Python's integers, NumPy's and run-time ones."""

from typing import Any


def ceil_divide(count: Any, size: Any) -> Any:
    """How many parts of this size cover the count: their quotient, rounded up."""
    # The test of the type comes first for the sake of torch.compile.
    is_pythons = type(count) is int or getattr(count, "is_weak", isinstance(count, int))
    if is_pythons and isinstance(size, int) and size > 0:
        return (count + (size - 1)) // size  # A step shorter, but a narrow type would wrap.
    quotient, remainder = divmod(count, size)
    return quotient + (remainder != 0)


def next_power_of_two(count: int) -> int:
    """The smallest one that is at least the count."""
    return 1 << (count - 1).bit_length()
