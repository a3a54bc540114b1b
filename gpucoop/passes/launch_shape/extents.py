"""The extents of parallel loops, as expressions of a kernel's arguments."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce

from xdsl.dialects import arith, memref
from xdsl.ir import BlockArgument, Operation, SSAValue

from gpucoop.builder import host
from gpucoop.builder.math import maximum
from gpucoop.builder.tracer import current_tracer
from gpucoop.builder.values import Integer, Value, from_index, number_of
from gpucoop.dialects import kernel, types
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.types import INTEGER_DIVISIONS

_TEMPLATES: dict[type[Operation], str] = {
    arith.AddiOp: "({0} + {1})",
    arith.SubiOp: "({0} - {1})",
    arith.MuliOp: "{0}*{1}",
    arith.CeilDivSIOp: "ceil({0}/{1})",
    arith.CeilDivUIOp: "ceil({0}/{1})",
    arith.FloorDivSIOp: "floor({0}/{1})",
    arith.DivUIOp: "floor({0}/{1})",
    arith.ShRSIOp: "({0} >> {1})",
    arith.MinSIOp: "min({0}, {1})",
    arith.MaxSIOp: "max({0}, {1})",
    arith.IndexCastOp: "{0}",
    arith.ExtSIOp: "{0}",
    arith.ExtUIOp: "{0}",
    arith.TruncIOp: "{0}",
    memref.DimOp: "{0}.shape[{1}]",
}
_LONGEST_TEXT = 200


@dataclass(frozen=True)
class Extent:
    text: str
    constant: int | None
    factor: int
    """A number that the extent is known to be a multiple of."""
    evaluate: Callable[[Sequence[SSAValue]], Integer] = field(compare=False)
    """Emits the code that computes it from the arguments of a launch."""
    identity: object = None

    @classmethod
    def of_constant(cls, number: int) -> "Extent":
        return cls(str(number), number, number, lambda arguments: number)

    def rounded_up(self, unit: int) -> "Extent":
        if self.factor % unit == 0:
            return self
        if self.constant is not None:
            return Extent.of_constant(-(-self.constant // unit) * unit)
        text = f"ceil({self.text}/{unit})*{unit}"
        return Extent(text, None, unit, lambda given: -(-self.evaluate(given) // unit) * unit)


def largest(extents: Sequence[Extent]) -> Extent:
    constants = [each.constant for each in extents if each.constant is not None]
    parts = list(dict.fromkeys(each for each in extents if each.constant is None))
    parts += [Extent.of_constant(max(constants))] if constants else []
    if len(parts) == 1:
        return parts[0]
    return Extent(
        f"max({', '.join(each.text for each in parts)})",
        None,
        math.gcd(*(each.factor for each in parts)),
        lambda arguments: reduce(maximum, [each.evaluate(arguments) for each in parts]),
    )


def extent_of(loop: kernel.ParallelOp) -> Extent:
    value = loop.extent
    if (constant := _constant(value)) is not None:
        if constant < 1:
            raise error_at(loop, f"a parallel loop's constant extent is positive; got {constant}")
        return Extent.of_constant(constant)
    ops: dict[Operation, None] = {}
    _collect(value, loop, ops)
    parameters = kernel.enclosing_kernel(loop).body.block.args

    def evaluate(arguments: Sequence[SSAValue]) -> Value:
        renamed: dict[SSAValue, SSAValue] = dict(zip(parameters, arguments, strict=True))
        for op in ops:
            if isinstance(op, INTEGER_DIVISIONS) and types.constant_integer(op.rhs) in (None, 0):
                host.require(
                    number_of(renamed[op.rhs]) != 0, "the extent of this loop divides by zero"
                )
            current_tracer().block.add_op(op.clone(renamed))
        return from_index(renamed[value])

    text, identity = _describe(value, list(ops))
    return Extent(text, None, _factor(value), evaluate, identity)


def _constant(value: SSAValue) -> int | None:
    is_cast = isinstance(value.owner, arith.IndexCastOp | arith.ExtSIOp)
    return _constant(value.owner.operands[0]) if is_cast else types.constant_integer(value)  # type: ignore[union-attr]


def _collect(value: SSAValue, loop: kernel.ParallelOp, found: dict[Operation, None]) -> None:
    """Add the ops that a value is computed by, each after those that it needs."""
    op = value.owner
    if isinstance(value, BlockArgument) and isinstance(value.block.parent_op(), kernel.FuncOp):
        return
    if not isinstance(op, Operation) or not (
        op.dialect_name() == "arith" or type(op) in _TEMPLATES
    ):
        origin = op.name if isinstance(op, Operation) else "a loop's variable"
        raise error_at(
            loop,
            "the extent of a parallel loop is arithmetic on the kernel's numbers and on the shapes "
            f"of its arrays, so that the launch can be checked; this one depends on {origin}",
        )
    if op not in found:
        for operand in op.operands:
            _collect(operand, loop, found)
        found[op] = None


def _describe(value: SSAValue, ops: Sequence[Operation]) -> tuple[str, object]:
    """The value as text, and as a key that is equal for the same computation."""
    texts: dict[SSAValue, str] = {}
    keys: dict[SSAValue, object] = {}

    def text(each: SSAValue) -> str:
        if isinstance(each, BlockArgument):
            return each.name_hint or f"argument{each.index}"
        return texts[each]

    for op in ops:
        parts = list(map(text, op.operands))
        template = _TEMPLATES.get(type(op), f"{op.name}({', '.join(parts)})")
        for position, result in enumerate(op.results):
            number = types.constant_integer(result)
            texts[result] = (template.format(*parts) if number is None else str(number))[
                :_LONGEST_TEXT
            ]
            operands = tuple(keys.get(each, each) for each in op.operands)
            keys[result] = (op.name, position, result.type, *op.properties.values(), operands)
    return text(value), keys.get(value, value)


def _factor(value: SSAValue) -> int:
    if (constant := _constant(value)) is not None:
        return abs(constant)
    if isinstance(op := value.owner, arith.MuliOp | arith.IndexCastOp | arith.ExtSIOp):
        return math.prod(map(_factor, op.operands))
    return 1
