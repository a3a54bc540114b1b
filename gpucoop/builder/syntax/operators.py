"""Python's operators in a kernel. Where Python would answer a slip in silence, they refuse it."""

import ast
import inspect
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from gpucoop.builder import control, limits
from gpucoop.builder.introspection.packages import is_own
from gpucoop.builder.promotion import common_type
from gpucoop.builder.reporting import Text
from gpucoop.builder.values import Condition, Value, is_number, truth
from gpucoop.errors import InvalidTypeError, describe


def with_numpy_scalars_promoted(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """The operands, with NumPy's constants widened where run-time items would be."""
    if not any(isinstance(each, np.generic) for each in operands):
        return operands
    if not all(is_number(each) and not isinstance(each, Value) for each in operands):
        return operands
    type_ = common_type(*operands)
    scalar = (float if type_.dtype.is_float else int) if type_.is_weak else type_.dtype.dtype.type
    return tuple(scalar(each) if isinstance(each, np.generic) else each for each in operands)


def truth_of(condition: object) -> Condition:
    if isinstance(condition, control.Range):
        return truth(condition.is_not_empty)
    _require_known(condition)
    return truth(condition)


def _require_known(thing: object) -> None:
    """Refuse a method that was not called, and an f-string of a run-time value.

    Python would take either as true, and as equal to nothing.
    """
    if inspect.ismethod(thing) and is_own(thing.__self__):
        raise InvalidTypeError(f"{thing.__name__} is a method; call it, as in {thing.__name__}()")
    if isinstance(thing, Text):
        raise InvalidTypeError("a string with a run-time value in it can only be printed")


def _equality(relation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def compare(left: object, right: object) -> Any:
        if type(left) is type(right) is tuple and len(left) == len(right):
            pairs = map(compare, left, right)
            is_equality = relation is operator.eq
            return reduce(operator.and_ if is_equality else operator.or_, pairs, is_equality)
        for one, other in ((left, right), (right, left)):
            _require_known(one)
            is_mistake = is_own(one) or (callable(one) and isinstance(other, Value))
            if (
                is_mistake
                and is_number(other)
                and not is_number(one)
                and not isinstance(one, tuple)
            ):
                relation(left, right)  # An array or a tile has more to say.
                raise InvalidTypeError(f"a number never equals {describe(one)}")
        return relation(left, right)

    return compare


def negate(condition: object) -> Condition:
    holds = truth_of(condition)
    return ~holds if isinstance(holds, Value) else not holds


def _is(left: object, right: object) -> bool:
    sides = left, right
    if left is not right and all(map(is_number, sides)) and Value in map(type, sides):
        raise InvalidTypeError(
            "a run-time value is never `True`, `False` or any number itself; use `==`"
        )
    return left is right


def _is_in(item: object, container: Any) -> Condition:
    if isinstance(container, range | control.Range) and isinstance(item, Value):
        raise InvalidTypeError("test a run-time value against a range with `low <= value < high`")
    parts = container if isinstance(container, tuple | list) else ()
    if not any(isinstance(each, Value) for each in (item, *parts)):
        return item in container
    found: Condition = False
    for candidate in limits.unrolled(container):
        found = found | (item == candidate)
    return found


OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: negate,
    ast.Eq: _equality(operator.eq),
    ast.NotEq: _equality(operator.ne),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: _is,
    ast.IsNot: lambda left, right: not _is(left, right),
    ast.In: _is_in,
    ast.NotIn: lambda item, container: negate(_is_in(item, container)),
}
