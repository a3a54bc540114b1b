"""What the passes that add assertions share."""

from gpucoop.builder import dtypes
from gpucoop.builder.reporting import check
from gpucoop.builder.values import Condition, Integer, number_of
from gpucoop.dialects import types
from gpucoop.dialects.views import Index


def check_when_run(holds: Condition, *message: object) -> None:
    """Check at run time even a constant condition, since its branch may never be taken."""
    check(dtypes.bool(False) if holds is False else holds, *message)


def integer_of(index: Index) -> Integer:
    """Python's own integer, if it is a constant."""
    if isinstance(index, int):
        return index
    if (constant := types.constant_integer(index)) is not None:
        return constant
    return number_of(index)
