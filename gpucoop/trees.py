"""The limits and the types of a column's tree, which the compiler and the readers of files share.

Types go by their names in the IR, such as "i32", so that checking a file needs no xDSL.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

MOST_ROWS = 2**48
INDEX_ROWS = 256
"""An index has an entry for every so many rows."""
START, STOP, TREE = range(3)
"""What a record of `codec.dispatch` starts with."""

_INTEGERS = ("i8", "i16", "i32", "i64")


class TypeRule(NamedTuple):
    """What an element type must be, given that of the node's result."""

    wanted: str
    holds: Callable[[str, str], bool]


def _one_of(*allowed: str) -> TypeRule:
    return TypeRule(" or ".join(allowed), lambda given, result: given in allowed)


SAME = TypeRule("the result's type", lambda given, result: given == result)
INTEGER = TypeRule("an integer type", lambda given, result: given in _INTEGERS)
SAME_WIDTH = TypeRule(
    "an integer type of the result's width",
    lambda given, result: given in _INTEGERS and given[1:] == result.lstrip("bfi"),
)
BOOL, BYTE, SIZE, LONG = map(_one_of, ("i1", "i8", "i32", "i64"))
REAL, COUNT = _one_of("f32", "f64"), _one_of("i32", "i64")


def type_problem(
    op_name: str, rules: Mapping[str, TypeRule], types: Mapping[str, str]
) -> str | None:
    """Which rule a node breaks, given the element types of its operands and of its "result"."""
    for name, rule in {**rules, "patches": SAME}.items():
        if name in types and not rule.holds(types[name], types["result"]):
            return f"the {name} of {op_name} must be of {rule.wanted}; got {types[name]}"
    return None
