"""Works out a host function's integers from its arguments' sizes, which may be torch's symbols."""

import operator
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IntegerAttr, i1
from xdsl.ir import Operation, OpResult, SSAValue

from gpucoop.builder.values import Value
from gpucoop.dialects import types
from gpucoop.dialects.arrays import extent_source
from gpucoop.dialects.flow import incoming
from gpucoop.jit.frameworks import is_symbolic

_ANY_SIZE = 16
"""The example of a size that torch has seen no value of."""


class UnknownSizeError(Exception):
    """A number takes more than integer arithmetic and branches."""


def example_of(number: Any) -> Any:
    """The value that a symbol has in this call. Unlike `int`, it does not tie the graph to that."""
    if not is_symbolic(number):
        return number
    return _ANY_SIZE if number.node.hint is None else int(number.node.hint)


def _extreme(plain: Callable[..., Any]) -> Callable[..., Any]:
    def of(*pair: Any) -> Any:
        name = f"sym_{plain.__name__}"
        return (getattr(sys.modules["torch"], name) if any(map(is_symbolic, pair)) else plain)(
            *pair
        )

    return of


def _of_sizes(function: Callable[..., Any]) -> Callable[..., Any]:
    """For an op that is this function of Python's only where no operand is negative."""

    def checked(*operands: Any) -> Any:
        if any(each < 0 for each in operands):
            raise UnknownSizeError
        return function(*operands)

    return checked


_FUNCTIONS: dict[type[Operation], Callable[..., Any]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.FloorDivSIOp: operator.floordiv,
    arith.CeilDivSIOp: lambda a, b: -(-a // b),
    arith.MinSIOp: _extreme(min),
    arith.MaxSIOp: _extreme(max),
    **dict.fromkeys((arith.IndexCastOp, arith.ExtSIOp, arith.TruncIOp), lambda a: a),
    **dict.fromkeys((arith.DivSIOp, arith.DivUIOp), _of_sizes(operator.floordiv)),
    **dict.fromkeys((arith.RemSIOp, arith.RemUIOp), _of_sizes(operator.mod)),
    arith.ExtUIOp: _of_sizes(lambda a: a),
    arith.ShLIOp: _of_sizes(lambda a, b: a * 2 ** int(b)),
    **dict.fromkeys((arith.ShRSIOp, arith.ShRUIOp), _of_sizes(lambda a, b: a // 2 ** int(b))),
}
_LOGIC = {arith.AndIOp: operator.and_, arith.OrIOp: operator.or_, arith.XOrIOp: operator.xor}


class Sizes:
    """A condition is always decided, and so torch compiles again where it would be otherwise."""

    def __init__(self, arguments: dict[SSAValue, Any]) -> None:
        """Takes the value of each number among the arguments, and the shape of each array."""
        self._known = arguments

    def shape(self, array: SSAValue) -> list[Any]:
        rank = types.type_of_array(array).get_num_dims()
        return [self._extent(array, axis) for axis in range(rank)]

    def result(self, value: Value) -> Any:
        """A number as the call returns it, if that is as a Python integer."""
        if value.dtype.is_float or not (value.is_weak or value.is_wide):
            raise UnknownSizeError
        return self._number(value.ssa)

    def assume(self, answers: Iterable[SSAValue], *, all_of_them: bool) -> None:
        """Ties the graph to what the trace has asked of its example.

        The library's conditions only choose kernels, so they can be left out.
        """
        for value in answers:
            with suppress(UnknownSizeError):  # It is about addresses, or strides.
                if all_of_them or value.type != i1:
                    int(self._number(value))

    def _extent(self, array: SSAValue, axis: int) -> Any:
        source = extent_source(array, axis)
        if not isinstance(source, tuple):
            return source if isinstance(source, int) else self._number(source)
        array, axis = source
        return (
            self._known[array][axis]
            if array in self._known
            else self._extent(self._chosen(array), axis)
        )

    def _chosen(self, value: SSAValue) -> SSAValue:
        """What a branch passes on as this value."""
        if not isinstance(op := value.owner, scf.IfOp | arith.SelectOp):
            raise UnknownSizeError
        return incoming(value)[0 if self._number(op.cond) else 1]

    def _number(self, value: SSAValue) -> Any:
        if value not in self._known:
            if not isinstance(value, OpResult) or types.is_float(value.type):
                raise UnknownSizeError
            self._known[value] = self._computed(value)
        return bool(self._known[value]) if value.type == i1 else self._known[value]

    def _computed(self, value: OpResult) -> Any:
        match op := value.op:
            case arith.ConstantOp(value=IntegerAttr() as number):
                return number.value.data
            case memref.DimOp():
                return self._extent(op.source, types.constant_integer(op.index) or 0)
            case arith.CmpiOp():
                predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
                compare = getattr(operator, predicate[-2:])
                return self._apply(_of_sizes(compare) if predicate[0] == "u" else compare, op)
        functions: dict[Any, Any] = _LOGIC if value.type == i1 else _FUNCTIONS
        if type(op) not in functions:
            return self._number(self._chosen(value))
        number, half = self._apply(functions[type(op)], op), 1 << types.bits_of(value.type) - 1
        if value.type != i1 and not -half <= example_of(number) < half:
            raise UnknownSizeError  # It wraps.
        return number

    def _apply(self, function: Callable[..., Any], op: Operation) -> Any:
        try:
            return function(*map(self._number, op.operands))
        except ZeroDivisionError:
            raise UnknownSizeError from None
