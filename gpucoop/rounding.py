"""Rounds counts up, alike for Python's integers, NumPy's and run-time ones."""

from typing import Any


def ceil_divide(count: Any, size: Any) -> Any:
    """How many parts of this size cover the count."""
    return (count + (size - 1)) // size
