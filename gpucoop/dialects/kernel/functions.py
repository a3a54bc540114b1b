"""Kernels, and the coordinates of a thread in a launch."""

import math
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    i64,
)
from xdsl.ir import Block, Operation, Region
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, region_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.facts import argument_facts
from gpucoop.dialects.kernel.shapes import Shape, launch_shape_problem
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.tensor_maps import TensorMapType
from gpucoop.dialects.traits import DeviceOp
from gpucoop.target import AXES, WIDEST_ACCESS_BYTES

OCCUPANCIES = range(1, 33)


@irdl_op_definition
class FuncOp(DeviceOp):
    """A kernel: the code that each thread of a launch runs.

    The block shape, and the cluster shape if there is one, are part of the kernel; `launch-shape`
    can fill in the former. Arguments are scalars and global arrays.
    An array's attributes promise what its type cannot say:
    `kernel.align` (the base address and each open stride is a multiple of so many bytes),
    `kernel.small` (extents and strides lie in 0 .. 2^31 - 1) and `kernel.disjoint` (no other
    argument overlaps it). `propagate-facts` fills them in. The attribute `occupancy` limits the
    registers of a thread so that that many blocks fit on a multiprocessor. With `fast_math`,
    `expand-math` takes quick approximations.

    ```mlir
    kernel.func @name(%x: memref<?xf32>, %n: i32) block [128, 1, 1] cluster [2, 1, 1] {
      kernel.return
    }
    ```
    """

    name = "kernel.func"

    sym_name = prop_def(StringAttr)
    block_shape = prop_def(DenseArrayBase.constr(i64))
    cluster_shape = prop_def(DenseArrayBase.constr(i64))
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    body = region_def("single_block")

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    def __init__(self, name: str, block: Shape, cluster: Shape, body: Region) -> None:
        properties = {
            "sym_name": StringAttr(name),
            "block_shape": DenseArrayBase.from_list(i64, block),
            "cluster_shape": DenseArrayBase.from_list(i64, cluster),
        }
        super().__init__(properties=properties, regions=[body])

    @property
    def block(self) -> Shape:
        return tuple(self.block_shape.get_values())

    @property
    def cluster(self) -> Shape:
        return tuple(self.cluster_shape.get_values())

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def shared_bytes(self) -> int:
        """The shared memory of a block, once `plan-storage` has laid it out."""
        size = self.attributes.get("shared_bytes")
        return size.value.data if isinstance(size, IntegerAttr) else 0

    @property
    def occupancy(self) -> int | None:
        """How many blocks are to fit on a multiprocessor, which limits a thread's registers."""
        count = self.attributes.get("occupancy")
        return count.value.data if isinstance(count, IntegerAttr) else None

    def require_block(self) -> None:
        if not self.block:
            raise error_at(
                self,
                "this kernel's block shape is unknown; write `block [x, y, z]` on it, or pass "
                "block=x,y,z to launch-shape or compile",
            )

    def verify_(self) -> None:
        if problem := launch_shape_problem(self.block or (1, 1, 1), self.cluster):
            raise VerifyException(problem)
        if self.shared_bytes not in range(0, 2**20, WIDEST_ACCESS_BYTES):
            raise VerifyException(
                f"shared_bytes is a multiple of 16 below 2^20; got {self.shared_bytes}"
            )
        if "occupancy" in self.attributes and (self.occupancy or 0) not in OCCUPANCIES:
            raise VerifyException(f"occupancy is 1 to 32; got {self.attributes['occupancy']}")
        if not isinstance(self.body.block.last_op, ReturnOp):
            raise VerifyException("a kernel ends with kernel.return")
        for argument, facts in zip(self.body.block.args, argument_facts(self), strict=True):
            type_ = argument.type
            is_array = types.is_global(type_)
            if not is_array and not types.is_scalar(type_) and type_ != TensorMapType():
                raise VerifyException(f"a kernel takes scalars and global arrays; got {type_}")
            if facts.align < 1 or facts.align.bit_count() != 1:
                raise VerifyException(f"kernel.align is a power of two; got {facts.align}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_shape() -> Shape:
            square = parser.Delimiter.SQUARE
            return tuple(parser.parse_comma_separated_list(square, parser.parse_integer))

        name = parser.parse_symbol_name().data
        arguments = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN,
            lambda: (parser.parse_argument(), parser.parse_optional_attr_dict()),
        )
        block = parse_shape() if parser.parse_optional_keyword("block") else ()
        cluster = parse_shape() if parser.parse_optional_keyword("cluster") else (1, 1, 1)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        op = cls(name, block, cluster, parser.parse_region([each for each, _ in arguments]))
        op.arg_attrs = ArrayAttr([DictionaryAttr(facts) for _, facts in arguments])
        op.attributes.update(attributes.data if attributes else {})
        return op

    def print(self, printer: Printer) -> None:
        def print_argument(position: int) -> None:
            printer.print_ssa_value(argument := self.body.block.args[position])
            printer.print_string(f": {argument.type}")
            if self.arg_attrs is not None:
                printer.print_op_attributes(self.arg_attrs.data[position].data)

        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name.data)
        with printer.in_parens():
            printer.print_list(range(len(self.body.block.args)), print_argument)
        printer.print_string(f" block {list(self.block)}" if self.block else "")
        if self.cluster != (1, 1, 1):
            printer.print_string(f" cluster {list(self.cluster)}")
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)


def enclosing_kernel(op: Operation) -> FuncOp:
    around: Operation | None = op
    while around is not None:
        if isinstance(around, FuncOp):
            return around
        around = around.parent_op()
    raise error_at(op, f"{op.name} belongs inside a kernel.func")


def kernels_of(module: Operation) -> list[FuncOp]:
    top: Block = module.regions[0].block
    return [op for op in top.ops if isinstance(op, FuncOp)]


@irdl_op_definition
class ReturnOp(DeviceOp):
    """Ends a kernel, or one of its roles.

    ```mlir
    kernel.return
    ```
    """

    name = "kernel.return"
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"

    def verify_(self) -> None:
        if getattr(self.parent_op(), "name", None) not in ("kernel.func", "kernel.roles"):
            raise VerifyException("kernel.return ends a kernel or a role, and nothing else")


class AxisOp(DeviceOp):
    """A coordinate or an extent of the launch, along `x`, `y` or `z`."""

    axis_name = prop_def(StringAttr)
    result = result_def(IndexType)

    traits = traits_def(Pure())

    def __init__(self, axis: str) -> None:
        super().__init__(properties={"axis_name": StringAttr(axis)}, result_types=[IndexType()])

    @property
    def axis(self) -> int:
        return AXES.index(self.axis_name.data)

    def verify_(self) -> None:
        if self.axis_name.data not in AXES:
            raise VerifyException(f"the axis is x, y or z; got {self.axis_name.data}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_identifier())

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.axis_name.data}")


@irdl_op_definition
class ThreadIndexOp(AxisOp):
    """The thread's coordinate in its block, as an `index`.

    ```mlir
    %thread = kernel.thread_idx x
    ```
    """

    name = "kernel.thread_idx"


@irdl_op_definition
class BlockIndexOp(AxisOp):
    """The block's coordinate in the grid, as an `index`.

    ```mlir
    %block = kernel.block_idx y
    ```
    """

    name = "kernel.block_idx"


@irdl_op_definition
class GridExtentOp(AxisOp):
    """The number of blocks along an axis of the grid, as an `index`.

    ```mlir
    %blocks = kernel.grid_dim x
    ```
    """

    name = "kernel.grid_dim"
