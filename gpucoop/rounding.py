"""Rounds counts up, alike for Python's integers, NumPy's and run-time ones."""

from typing import Any


def ceil_divide(count: Any, size: Any) -> Any:
    """How many parts of this size cover the count: their quotient, rounded up."""
    if getattr(count, "is_weak", isinstance(count, int)) and isinstance(size, int) and size > 0:
        return (count + (size - 1)) // size  # A step shorter, but a narrow type would wrap.
    quotient, remainder = divmod(count, size)
    return quotient + (remainder != 0)
