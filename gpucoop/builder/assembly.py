"""`gp.asm`: one PTX instruction, with a Python function as its meaning on the simulator."""

import functools
from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Region

from gpucoop.builder.context import is_tracing
from gpucoop.builder.syntax.declarations import as_declared
from gpucoop.builder.syntax.functions import Function
from gpucoop.builder.tracer import current_tracer, emit, emit_plain, verified
from gpucoop.builder.values import Value, cast, is_number
from gpucoop.dialects.kernel.assembly import AsmOp, YieldOp, opcode_problem
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe


class Instruction:
    """What `@gp.asm` gives. Outside a kernel it is the plain function."""

    def __init__(self, opcode: str, function: Callable[..., Any]) -> None:
        self._opcode, self._meaning = opcode, Function(function)
        functools.update_wrapper(self, function)
        names = [*self._meaning.signature.parameters, "return"]
        self._dtypes: dict[str, Any] = {name: self._meaning.declared.get(name) for name in names}
        if untyped := [name for name, dtype in self._dtypes.items() if dtype is None]:
            raise InvalidTypeError(
                "each operand of an instruction, and its result, is annotated with a type such as "
                f"gp.uint32; {untyped[0]!r} is not",
                self._meaning.location,
            )

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if not is_tracing():
            return self._meaning(*arguments, **keywords)
        bound = self._meaning.signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        operands = [self._typed(each, name) for name, each in bound.arguments.items()]
        with current_tracer().isolated(block := Block(arg_types=[x.ssa.type for x in operands])):
            own = (
                Value(inner, outer.dtype) for inner, outer in zip(block.args, operands, strict=True)
            )
            result = self._typed(self._meaning(*own), "return")
            emit_plain(YieldOp, [result.ssa])
        op = AsmOp.create(
            operands=[each.ssa for each in operands],
            result_types=[result.ssa.type],
            properties={"opcode": StringAttr(self._opcode)},
            regions=[Region(block)],
        )
        return Value(verified(emit(op)).result, result.dtype)

    def _typed(self, number: Any, name: str) -> Value:
        if not is_number(number):
            raise InvalidTypeError(
                f"{name!r} of an instruction is a number; got {describe(number)}"
            )
        return cast(as_declared(number, self._dtypes[name], repr(name)), self._dtypes[name])


def asm(opcode: str, /) -> Callable[[Callable[..., Any]], Instruction]:
    """Make a function of numbers one PTX instruction. Its body is what the simulator computes.

    Args:
        opcode: such as "prmt.b32". The result and the parameters are its operands, in that order,
            and are annotated with their types. An integer that is a constant becomes an immediate.
    """
    if problem := opcode_problem(opcode):
        raise InvalidValueError(problem)
    return functools.partial(Instruction, opcode)
