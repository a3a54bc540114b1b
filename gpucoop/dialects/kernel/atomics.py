"""Atomics, fences, and the pause of a loop that polls."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IndexType, MemRefType, StringAttr, i1, i32
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_result_def,
    prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import syntax, types
from gpucoop.dialects.traits import (
    AccessesElement,
    DeviceOp,
    KnownAttributes,
    Reads,
    Synchronizes,
    Writes,
)

ORDERS = ("relaxed", "acquire", "release", "acq_rel", "seq_cst")
SCOPES = ("block", "cluster", "device", "system")


class OrderedOp(DeviceOp):
    """An op with a memory order and a scope, which mean what they do in CUDA C++."""

    order_name = opt_attr_def(StringAttr, attr_name="order")
    scope_name = opt_attr_def(StringAttr, attr_name="scope")

    traits = traits_def(Synchronizes(), KnownAttributes())

    @property
    def orders(self) -> Sequence[str]:
        """The orders that the op can have, the default first."""
        return ORDERS

    @property
    def order(self) -> str:
        return self.order_name.data if self.order_name else self.orders[0]

    @property
    def scope(self) -> str:
        return self.scope_name.data if self.scope_name else "device"

    @property
    def acquires(self) -> bool:
        return self.order not in ("relaxed", "release") and "acquire" in self.orders

    @property
    def releases(self) -> bool:
        return self.order not in ("relaxed", "acquire") and "release" in self.orders

    def verify_(self) -> None:
        syntax.verify_choice("the order here", self.order, self.orders)
        syntax.verify_choice("the scope", self.scope, SCOPES)


@irdl_op_definition
class AtomicOp(OrderedOp):
    """Reads an element and updates it in one indivisible step. Gives the old value.

    The kinds are `add`, `min`, `max`, `exchange`; for integers also `umin`, `umax`, `and`, `or`,
    `xor`; `load`, which takes no value; `store`, which gives none; and `compare_exchange`, which
    takes the expected bits and then the new value.

    The `order` is `"relaxed"` by default, or `"acquire"`, `"release"`, `"acq_rel"` or `"seq_cst"`.
    The `scope` is `"device"` by default, or `"block"`, `"cluster"` or `"system"`.

    ```mlir
    %old = kernel.atomic add %counts[%bin], %one {order = "release"} : memref<?xi32>
    ```
    """

    name = "kernel.atomic"

    kind = prop_def(StringAttr)
    array = operand_def(MemRefType)
    indices_and_values = var_operand_def()
    result = opt_result_def()

    traits = traits_def(Reads("array"), Writes("changed"), AccessesElement())

    def __init__(
        self, kind: str, array: SSAValue, indices: Sequence[SSAValue], values: Sequence[SSAValue]
    ) -> None:
        super().__init__(
            properties={"kind": StringAttr(kind)},
            operands=[array, [*indices, *values]],
            result_types=[[] if kind == "store" else [types.element_of(array.type)]],
        )

    @property
    def orders(self) -> Sequence[str]:
        lacking = {"load": ("release", "acq_rel"), "store": ("acquire", "acq_rel")}
        return [each for each in ORDERS if each not in lacking.get(self.kind.data, ())]

    @property
    def changed(self) -> SSAValue | None:
        return None if self.kind.data == "load" else self.array

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.indices_and_values[: types.type_of_array(self.array).get_num_dims()]

    @property
    def values(self) -> Sequence[SSAValue]:
        return self.indices_and_values[len(self.indices) :]

    def verify_(self) -> None:
        super().verify_()
        kind, type_ = self.kind.data, types.type_of_array(self.array)
        if problem := atomic_problem(kind, type_):
            raise VerifyException(problem)
        count = {"load": 0, "compare_exchange": 2}.get(kind, 1)
        expected = [IndexType()] * type_.get_num_dims() + [type_.element_type] * count
        if [operand.type for operand in self.indices_and_values] != expected:
            raise VerifyException(
                f"atomic {kind} on {type_} takes an index for each axis and {count} of its elements"
            )
        if list(self.result_types) != [type_.element_type] * (kind != "store"):
            raise VerifyException("an atomic gives an element of its array, and a store nothing")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind, name = parser.parse_identifier(), parser.parse_unresolved_operand()
        square = parser.Delimiter.SQUARE
        indices = parser.parse_comma_separated_list(
            square, lambda: parser.parse_operand(IndexType())
        )
        has_values = parser.parse_optional_punctuation(",")
        values = syntax.parse_operands(parser, parser.Delimiter.NONE) if has_values else []
        attributes = parser.parse_optional_attr_dict()
        (array,) = syntax.parse_types_of(parser, [name])
        element = types.element_of(array.type)
        op = cls(kind, array, indices, [parser.resolve_operand(each, element) for each in values])
        op.attributes.update(attributes)
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.kind.data} ")
        printer.print_ssa_value(self.array)
        syntax.print_operands(printer, self.indices, "[]")
        printer.print_string(", " if self.values else "")
        syntax.print_operands(printer, self.values)
        printer.print_op_attributes(self.attributes)
        syntax.print_types_of(printer, [self.array])


def atomic_problem(kind: str, array: types.ArrayType) -> str | None:
    integer_kinds = ("umin", "umax", "and", "or", "xor")
    moves = ("exchange", "compare_exchange", "load", "store")
    if kind not in ("add", "min", "max", *moves, *integer_kinds):
        return f"unknown atomic kind {kind!r}"
    if types.space_of(array) == types.LOCAL:
        return "atomics work on global and shared arrays, not on a thread's own data"
    element = array.element_type
    if (
        element == i1
        or types.is_float8(element)
        or (kind in integer_kinds and types.is_float(element))
    ):
        return f"atomic {kind} does not work on elements of type {array.element_type}"
    return None


@irdl_op_definition
class FenceOp(OrderedOp):
    """Orders the thread's earlier memory accesses before its later ones.

    The `order` is `"seq_cst"` by default, or `"acquire"`, `"release"` or `"acq_rel"`. The `scope`
    is as for `kernel.atomic`.

    ```mlir
    kernel.fence {order = "acq_rel", scope = "block"}
    ```
    """

    name = "kernel.fence"
    assembly_format = "attr-dict"

    @property
    def orders(self) -> Sequence[str]:
        return ORDERS[:0:-1]


@irdl_op_definition
class SleepOp(DeviceOp):
    """Suspends the thread for about so many nanoseconds, and for a millisecond at most.

    ```mlir
    kernel.sleep %n
    ```
    """

    name = "kernel.sleep"

    nanoseconds = operand_def(i32)

    traits = traits_def(Synchronizes())
    assembly_format = "$nanoseconds attr-dict"
