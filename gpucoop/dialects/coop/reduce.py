"""The Reduce collective."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import MemRefType, StringAttr, UnitAttr, i32, i64
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    opt_prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsolatedFromAbove, IsTerminator
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import syntax, types
from gpucoop.dialects.coop.groups import CollectiveOp, GroupType

_INTEGER_OPERATORS = ("umin", "umax", "and", "or", "xor")
_FLOAT_OPERATORS = ("fmin", "fmax")
OPERATORS = ("sum", "product", "min", "max", *_FLOAT_OPERATORS, *_INTEGER_OPERATORS)
ALGORITHMS = ("warp_reductions", "raking", "raking_commutative_only")


@irdl_op_definition
class ReduceOp(CollectiveOp):
    """Folds the values of all members into one, in rank order, with the same bits on every run.

    A vector operand holds several items of each thread. Several operands are the fields of one
    tuple. The operator is `sum`, `product`, `min` or `max`; for floats also `fmin` and `fmax`,
    which skip NaN; for integers also `umin`, `umax`, `and`, `or` and `xor`. In its place a region
    can combine two tuples, the lower ranks first. It must be associative, and can use nothing
    from outside.

    `valid_items` folds only that many leading items. With the attribute `root_only`, the result
    is defined at rank 0 alone. `algorithm` narrows the choice of provider, and `provider` makes
    it. `in_range` promises that `valid_items` needs no check.

    ```mlir
    %total = coop.reduce sum %group, %mean {root_only} : !coop.group<block>, f32
    %last = coop.reduce %group, %mean valid_items(%n : i32) : !coop.group<block>, f32 {
    ^bb0(%left: f32, %right: f32):
      coop.yield %right : f32
    }
    ```
    """

    name = "coop.reduce"

    group = operand_def(GroupType)  # Repeated, since xDSL puts inherited operands last.
    values = var_operand_def()
    valid_items = opt_operand_def()
    totals = var_result_def()
    operator_name = opt_prop_def(StringAttr)
    root_only = opt_attr_def(UnitAttr)
    in_range = opt_attr_def(UnitAttr)
    algorithm = opt_attr_def(StringAttr)
    provider = opt_attr_def(StringAttr)
    combiner = region_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(IsolatedFromAbove())

    def __init__(
        self,
        group: SSAValue,
        values: Sequence[SSAValue],
        operator: str | Region,
        valid_items: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[group, values, valid_items],
            result_types=[[types.element_of(value.type) for value in values]],
            properties={
                "operator_name": StringAttr(operator) if isinstance(operator, str) else None
            },
            regions=[Region() if isinstance(operator, str) else operator],
        )

    @property
    def operator(self) -> str | None:
        """The built-in operator; None where the region combines."""
        return None if self.operator_name is None else self.operator_name.data

    @property
    def items_per_thread(self) -> int:
        return types.length_of(self.values[0].type)

    def verify_(self) -> None:
        self.verify_group()
        self._verify_values()
        if self.operator is None:
            self._verify_combiner()
        else:
            self._verify_operator(self.operator)
        self._verify_algorithm()
        self._verify_valid_items()

    def _verify_values(self) -> None:
        if not self.values:
            raise VerifyException("a reduction needs at least one value")
        for type_ in self.values.types:
            if isinstance(type_, MemRefType) or not types.is_element(types.element_of(type_)):
                raise VerifyException(f"a reduction takes numbers and vectors; got {type_}")
        lengths = [types.length_of(type_) for type_ in self.values.types]
        if len(set(lengths)) > 1:
            raise VerifyException(f"every field needs the same number of items; got {lengths}")
        if self.totals.types != tuple(map(types.element_of, self.values.types)):
            raise VerifyException("each result has the element type of its operand")

    def _verify_operator(self, operator: str) -> None:
        if operator not in OPERATORS:
            raise VerifyException(f"the operator is one of {', '.join(OPERATORS)}; got {operator}")
        if self.combiner.blocks:
            raise VerifyException("a reduction has an operator or a region, not both")
        for type_ in self.totals.types:
            if operator in (_INTEGER_OPERATORS if types.is_float(type_) else _FLOAT_OPERATORS):
                needed = "integers" if types.is_float(type_) else "floats"
                raise VerifyException(f"the operator {operator} needs {needed}; got {type_}")

    def _verify_combiner(self) -> None:
        fields = self.totals.types
        written = ", ".join(map(str, fields))
        if len(self.combiner.blocks) != 1 or self.combiner.block.arg_types != fields * 2:
            raise VerifyException(f"without an operator, a region must take ({written}) twice")
        last = self.combiner.block.last_op
        if not isinstance(last, YieldOp) or last.operand_types != fields:
            raise VerifyException(f"the region must end by yielding ({written})")
        for op in self.combiner.walk():
            if op.dialect_name() in ("coop", "kernel", "nvvm") and op.name not in _STATELESS:
                raise VerifyException(
                    f"a callback must be stateless, a function of its two operands alone; "
                    f"this one uses {op.name}"
                )

    def _verify_algorithm(self) -> None:
        if self.algorithm is None:
            return
        algorithm = self.algorithm.data
        if algorithm not in ALGORITHMS:
            is_refused = "nondeterministic" in algorithm
            rule = "must give the same bits on every run, so it " if is_refused else ""
            raise VerifyException(
                f"the algorithm {rule}is one of {', '.join(ALGORITHMS)}; got {algorithm!r}"
            )
        if algorithm == "raking_commutative_only" and self.operator is None:
            raise VerifyException(
                "raking_commutative_only reorders operands, so it cannot run a callback"
            )

    def _verify_valid_items(self) -> None:
        if self.valid_items is None:
            return
        if self.valid_items.type not in (i32, i64):
            raise VerifyException(f"valid_items is an i32 or an i64; got {self.valid_items.type}")
        count = types.constant_integer(self.valid_items)
        if count is not None and (problem := prefix_problem(count, self.group_type, self.values)):
            raise VerifyException(problem)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operator = parser.parse_optional_identifier()
        operands, valid_items = syntax.parse_operands(parser, parser.Delimiter.NONE), None
        if parser.parse_optional_keyword("valid_items"):
            with parser.in_parens():
                (valid_items,) = syntax.parse_types_of(parser, [parser.parse_unresolved_operand()])
        attributes = parser.parse_optional_attr_dict()
        group, *values = syntax.parse_types_of(parser, operands)
        op = cls(group, values, operator or parser.parse_region(), valid_items)
        op.attributes.update(attributes)
        return op

    def print(self, printer: Printer) -> None:
        operands = [self.group, *self.values]
        printer.print_string(f" {self.operator} " if self.operator else " ")
        syntax.print_operands(printer, operands)
        if self.valid_items is not None:
            printer.print_string(" valid_items")
            with printer.in_parens():
                printer.print_ssa_value(self.valid_items)
                syntax.print_types_of(printer, [self.valid_items])
        printer.print_op_attributes(self.attributes)
        syntax.print_types_of(printer, operands)
        if self.operator is None:
            printer.print_string(" ")
            printer.print_region(self.combiner)


_STATELESS = ("coop.yield", "kernel.print", "kernel.assert", "nvvm.ex2", "nvvm.rsqrt")


def prefix_problem(count: int, group: GroupType, values: Sequence[SSAValue]) -> str | None:
    limit = group.size * types.length_of(values[0].type)
    if count < 1 or 0 < limit < count:
        return f"valid_items must lie in 1..{limit or 'the number of items'}; got {count}"
    return None


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Gives the result of a collective's region.

    ```mlir
    coop.yield %right : f32
    ```
    """

    name = "coop.yield"

    values = var_operand_def(Attribute)

    traits = lazy_traits_def(lambda: (IsTerminator(), HasParent(ReduceOp)))
    assembly_format = "$values attr-dict `:` type($values)"
