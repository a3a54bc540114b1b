"""The collectives that combine values: Reduce, its batched form, and Scan."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from xdsl.dialects.builtin import MemRefType, StringAttr, UnitAttr, VectorType, i32, i64
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    VarOperand,
    irdl_op_definition,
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
from xdsl.traits import IsolatedFromAbove, IsTerminator
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import syntax, types
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.coop.groups import CollectiveOp
from gpucoop.dialects.syntax import verify_choice
from gpucoop.dialects.traits import CooperativeOp
from gpucoop.rounding import ceil_divide

_INTEGER_OPERATORS = ("umin", "umax", "and", "or", "xor")
_FLOAT_OPERATORS = ("fmin", "fmax")
OPERATORS = ("sum", "product", "min", "max", *_FLOAT_OPERATORS, *_INTEGER_OPERATORS)
ALGORITHMS = ("warp_reductions", "raking", "raking_commutative_only")


def operators_for(element: Attribute) -> list[str]:
    others = _INTEGER_OPERATORS if types.is_float(element) else _FLOAT_OPERATORS
    return [each for each in OPERATORS if each not in others]


class FoldOp(CollectiveOp):
    """An op that combines the items of a group with a built-in operator, or with its region."""

    if TYPE_CHECKING:  # Each op defines these, in its own order.
        values: VarOperand
        valid_items: SSAValue | None
        operator_name: StringAttr | None
        combiner: Region

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(IsolatedFromAbove())

    OPTIONS: ClassVar[tuple[str, ...]]
    """The names of the op's operands after the values."""

    @classmethod
    def of(
        cls,
        group: SSAValue,
        values: Sequence[SSAValue],
        operator: str | Region,
        *sizes: int,
        **options: Any,
    ) -> Self:
        is_named = isinstance(operator, str)
        return cls.build(
            operands=[group, values, *(options.get(name, ()) for name in cls.OPTIONS)],
            result_types=[cls.result_types_for([value.type for value in values], *sizes)],
            properties={"operator_name": StringAttr(str(operator)) if is_named else None},
            regions=[Region() if isinstance(operator, str) else operator],
        )

    @staticmethod
    def result_types_for(values: Sequence[Attribute]) -> tuple[Attribute, ...]:
        return tuple(map(types.element_of, values))

    @property
    def operator(self) -> str | None:
        """The built-in operator; None where the region combines."""
        return None if self.operator_name is None else self.operator_name.data

    @property
    def items_per_thread(self) -> int:
        return types.length_of(self.values[0].type)

    @property
    def fields(self) -> tuple[Attribute, ...]:
        return tuple(map(types.element_of, self.values.types))

    def verify_(self) -> None:
        self._verify_values()
        if self.operator is None:
            self._verify_combiner()
        else:
            self._verify_operator(self.operator)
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

    def _verify_operator(self, operator: str) -> None:
        verify_choice("the operator", operator, OPERATORS)
        if self.combiner.blocks:
            raise VerifyException("a reduction has an operator or a region, not both")
        for type_ in self.fields:
            if operator in (_INTEGER_OPERATORS if types.is_float(type_) else _FLOAT_OPERATORS):
                needed = "integers" if types.is_float(type_) else "floats"
                raise VerifyException(f"the operator {operator} needs {needed}; got {type_}")

    def _verify_combiner(self) -> None:
        fields = self.fields
        written = ", ".join(map(str, fields))
        if len(self.combiner.blocks) != 1 or self.combiner.block.arg_types != fields * 2:
            raise VerifyException(f"without an operator, a region must take ({written}) twice")
        last = self.combiner.block.last_op
        if not isinstance(last, YieldOp) or last.operand_types != fields:
            raise VerifyException(f"the region must end by yielding ({written})")
        verify_stateless(self.combiner)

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
        operands, options = syntax.parse_operands(parser, parser.Delimiter.NONE), {}
        for name in cls.OPTIONS:
            if parser.parse_optional_keyword(name):
                with parser.in_parens():
                    given = syntax.parse_operands(parser, parser.Delimiter.NONE)
                    options[name] = syntax.parse_types_of(parser, given)
        attributes = parser.parse_optional_attr_dict()
        group, *values = syntax.parse_types_of(parser, operands)
        sizes = cls.parse_sizes(parser)
        op = cls.of(group, values, operator or parser.parse_region(), *sizes, **options)
        op.attributes.update(attributes)
        return op

    @classmethod
    def parse_sizes(cls, parser: Parser) -> Sequence[int]:
        """What the types of the results depend on, besides those of the operands."""
        return ()

    def print_sizes(self, printer: Printer) -> None:
        pass

    def print(self, printer: Printer) -> None:
        operands = [self.group, *self.values]
        printer.print_string(f" {self.operator} " if self.operator else " ")
        syntax.print_operands(printer, operands)
        for name in self.OPTIONS:
            given = getattr(self, name)
            if values := [given] if isinstance(given, SSAValue) else given:
                printer.print_string(f" {name}")
                with printer.in_parens():
                    syntax.print_operands(printer, values)
                    syntax.print_types_of(printer, values)
        printer.print_op_attributes(self.attributes)
        syntax.print_types_of(printer, operands)
        self.print_sizes(printer)
        if self.operator is None:
            printer.print_string(" ")
            printer.print_region(self.combiner)


@irdl_op_definition
class ReduceOp(FoldOp):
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

    OPTIONS: ClassVar = ("valid_items",)

    def verify_(self) -> None:
        super().verify_()
        if self.totals.types != self.fields:
            raise VerifyException("each result has the element type of its operand")
        self._verify_algorithm()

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


@irdl_op_definition
class ScanOp(FoldOp):
    """Gives each item the fold of the items up to it, and every member the fold of all.

    The operands, the operator and `valid_items` are as for `coop.reduce`, and what the items past
    `valid_items` get is not defined. The results are the scanned fields, and then their totals.

    The fold of an item starts from `initial`, if that is given; the totals leave it out. With
    `exclusive` it stops before the item itself, which needs `initial`. With `reverse` it runs from
    the item to the end, and `initial` comes last. Operands always keep the order of the items.

    ```mlir
    %sum, %total = coop.scan sum %group, %mean initial(%mean : f32) {exclusive}
      : !coop.group<block>, f32
    ```
    """

    name = "coop.scan"

    group = operand_def(GroupType)
    values = var_operand_def()
    initial = var_operand_def()
    valid_items = opt_operand_def()
    folds = var_result_def()
    operator_name = opt_prop_def(StringAttr)
    exclusive = opt_attr_def(UnitAttr)
    reverse = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)
    combiner = region_def()

    OPTIONS: ClassVar = ("initial", "valid_items")

    @staticmethod
    def result_types_for(values: Sequence[Attribute]) -> tuple[Attribute, ...]:
        return *values, *map(types.element_of, values)

    def verify_(self) -> None:
        super().verify_()
        self.verify_within_a_block()
        if self.folds.types != self.result_types_for(self.values.types):
            raise VerifyException("the results have the operands' types, and then their elements'")
        if self.initial and self.initial.types != self.fields:
            raise VerifyException("initial has a number of each field's type")
        if self.exclusive is not None and not self.initial:
            raise VerifyException("an exclusive scan needs an initial value")


@irdl_op_definition
class ReduceBatchedOp(FoldOp):
    """Folds item b of all members into result b, in rank order, and deals the results out.

    The operands and the operator are as for `coop.reduce`. Each member gets as many results as it
    takes to hold them all: striped, unless they are `blocked`. Those left over are not defined.

    ```mlir
    %items = vector.broadcast %mean : f32 to vector<64xf32>
    %sums = coop.reduce_batched sum %warp, %items : !coop.group<warp>, vector<64xf32> -> 2
    ```
    """

    name = "coop.reduce_batched"

    group = operand_def(GroupType)
    values = var_operand_def()
    valid_items = opt_operand_def()
    totals = var_result_def()
    operator_name = opt_prop_def(StringAttr)
    blocked = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)
    combiner = region_def()

    OPTIONS: ClassVar = ("valid_items",)

    @staticmethod
    def result_types_for(values: Sequence[Attribute], count: int = 1) -> tuple[Attribute, ...]:
        return tuple(VectorType(types.element_of(each), [count]) for each in values)

    @classmethod
    def parse_sizes(cls, parser: Parser) -> Sequence[int]:
        parser.parse_punctuation("->")
        return [parser.parse_integer(allow_negative=False)]

    def print_sizes(self, printer: Printer) -> None:
        printer.print_string(f" -> {types.length_of(self.totals[0].type)}")

    def verify_(self) -> None:
        super().verify_()
        self.verify_within_a_block()
        if self.valid_items is not None:
            raise VerifyException("a batched reduction takes all its items")
        size, count = self.group_type.size, types.length_of(self.totals[0].type)
        count = ceil_divide(self.items_per_thread, size) if size else count
        if self.totals.types != self.result_types_for(self.values.types, count):
            raise VerifyException(f"each member gets {count} results of each field")


def verify_stateless(region: Region) -> None:
    harmless = ("coop.yield", "kernel.print", "kernel.assert", "nvvm.ex2", "nvvm.rsqrt")
    for op in region.walk():
        if op.dialect_name() in ("coop", "kernel", "nvvm") and op.name not in harmless:
            raise VerifyException(
                f"a callback must be stateless, a function of its two operands alone; "
                f"this one uses {op.name}"
            )


def prefix_problem(count: int, group: GroupType, values: Sequence[SSAValue]) -> str | None:
    limit = group.size * types.length_of(values[0].type)
    if count < 1 or 0 < limit < count:
        return f"valid_items must lie in 1..{limit or 'the number of items'}; got {count}"
    return None


@irdl_op_definition
class YieldOp(CooperativeOp):
    """Gives the result of a collective's region.

    ```mlir
    coop.yield %right : f32
    ```
    """

    name = "coop.yield"

    values = var_operand_def(Attribute)

    traits = traits_def(IsTerminator())
    assembly_format = "$values attr-dict `:` type($values)"

    def verify_(self) -> None:
        if not isinstance(self.parent_op(), CollectiveOp):
            raise VerifyException("coop.yield ends the region of a collective")
