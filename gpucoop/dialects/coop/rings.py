"""A ring of stages in shared memory, which TMA fills while threads read others."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, BlockArgument, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import kernel, syntax, types
from gpucoop.dialects.coop.group_types import BLOCK, ROLE, WARPS, GroupType
from gpucoop.dialects.coop.groups import CollectiveOp
from gpucoop.dialects.swizzles import SwizzleAttr, layout_problem
from gpucoop.dialects.tensor_maps import box_of
from gpucoop.dialects.traits import CooperativeOp, DialectType, Reads, Synchronizes
from gpucoop.target import WIDEST_ACCESS_BYTES
from gpucoop.tma import box_problem


@irdl_attr_definition
class RingType(ParametrizedAttribute, TypeAttribute, DialectType):
    """The type of a `coop.ring`. It cannot pass through a branch or a loop."""

    name = "coop.ring"


@irdl_op_definition
class RingOp(CooperativeOp):
    """A ring of so many stages, each with one array of every given type.

    One role, or the block, fills the stages in turn. Groups of one type take and release them in
    the same order, and sibling groups get one each in turn, so their number must divide that of
    the stages. `lower-rings` derives the barriers.

    TMA does the loads, which needs sm_90. The first filling thread starts them, or the
    first of the warp `on_warp`. With `by_threads` all filling threads copy, from sm_80 on: the
    arrays are then matrices, and their tiles can come from any array. With `or_threads` they do so
    only if the target, or what is known of a source, rules TMA out.

    A swizzled array that is `transposed` takes tiles of an array that is contiguous along its last
    axis but one.

    `multicast` lists the arrays that are the same tile in every block of the cluster. The blocks
    fill the ring equally often, and one load may then serve them all.

    `count-stages` sets `counted`, which spares the run-time checks of takes and releases.

    ```mlir
    %stages = coop.ring 4 of [memref<4xf32, "shared">, memref<8x16xi32, "shared">]
    ```
    """

    name = "coop.ring"

    stages = prop_def(IntegerAttr.constr(i64))
    buffers = prop_def(ArrayAttr[MemRefType])
    warp = opt_prop_def(IntegerAttr.constr(i64))
    by_threads = opt_prop_def(UnitAttr)
    or_threads = opt_prop_def(UnitAttr)
    multicast = opt_prop_def(DenseArrayBase.constr(i64))
    counted = opt_attr_def(UnitAttr)

    result = result_def(RingType)

    traits = traits_def(MemoryAllocEffect())
    assembly_format = (
        "$stages `of` $buffers (`on_warp` $warp^)? (`by_threads` $by_threads^)? "
        "(`or_threads` $or_threads^)? (`multicast` $multicast^)? attr-dict"
    )

    @property
    def multicast_arrays(self) -> frozenset[int]:
        return frozenset(() if self.multicast is None else self.multicast.get_values())

    def verify_(self) -> None:
        if self.stages.value.data < 1 or not self.buffers.data:
            raise VerifyException("a ring has at least one stage, of at least one array")
        if others := self.multicast_arrays - set(range(count := len(self.buffers))):
            raise VerifyException(f"a stage has {count} arrays; cannot multicast {min(others)}")
        for type_ in self.buffers:
            is_fixed = types.is_supported(type_) and types.is_shared_whole(type_)
            if not is_fixed or not types.bytes_of(type_):
                raise VerifyException(
                    f'a stage holds "shared" arrays of constant shape; got {type_}'
                )
            if isinstance(type_.layout, SwizzleAttr) and (
                problem := layout_problem(
                    type_.layout, type_.get_shape(), types.bytes_of(type_.element_type)
                )
            ):
                raise VerifyException(problem)
            if self.by_threads is not None and not threads_can_fill(type_):
                raise VerifyException(
                    f"threads fill matrices whose rows are multiples of 16 bytes; got {type_}"
                )


def threads_can_fill(buffer: types.ArrayType) -> bool:
    shape, itemsize = as_it_lies(buffer).get_shape(), types.bytes_of(buffer.element_type)
    return len(shape) == 2 and shape[1] * itemsize % WIDEST_ACCESS_BYTES == 0


def as_it_lies(buffer: types.ArrayType) -> types.ArrayType:
    return types.transposed(buffer) if types.is_transposed(buffer) else buffer


def without_transposes(array: SSAValue) -> tuple[SSAValue, bool]:
    """The array that this one is, or is the transpose of, and whether it is the latter."""
    if not isinstance(array.owner, kernel.TransposeOp):
        return array, False
    source, is_transposed = without_transposes(array.owner.source)
    return source, not is_transposed


def ring_of(value: SSAValue) -> RingOp:
    if not isinstance(value.owner, RingOp):
        raise VerifyException("a ring comes straight from coop.ring")
    return value.owner


class Source(NamedTuple):
    array: SSAValue
    origin: Sequence[SSAValue]
    """Where a tile starts; nothing for a bulk load."""


@irdl_op_definition
class FillOp(CooperativeOp):
    """Waits until the next stage is free, and starts a load into each of its arrays.

    All threads of the role or the block reach it, and its ring says who works. A source is a
    contiguous 1-d array, whose address and size are multiples of 16 bytes, for the start of the
    stage's array; or a kernel's argument or its transpose, and an origin, for a tile of that
    array's shape, with zeros wherever it sticks out. The tile has extent 1 on any further, leading
    axes.

    ```mlir
    coop.fill %ring (%line, %matrix[%row, %bin]) : memref<?xf32>, memref<?x?xi32>
    ```
    """

    name = "coop.fill"

    ring = operand_def(RingType)
    parts = var_operand_def()
    ranks = prop_def(DenseArrayBase.constr(i64))
    role = opt_attr_def(GroupType)
    """The role that the op stood in, which `launch-shape` notes here."""

    traits = traits_def(Reads("parts"), Synchronizes())

    def __init__(self, ring: SSAValue, sources: Sequence[Source]) -> None:
        parts = [each for array, origin in sources for each in (array, *origin)]
        ranks = DenseArrayBase.from_list(i64, [len(origin) for _, origin in sources])
        super().__init__(operands=[ring, parts], properties={"ranks": ranks})

    @property
    def sources(self) -> list[Source]:
        parts = iter(self.parts)
        ranks = self.ranks.get_values()
        return [Source(next(parts), [next(parts) for _ in range(rank)]) for rank in ranks]

    def verify_(self) -> None:
        buffers, by_threads = (ring := ring_of(self.ring)).buffers.data, ring.by_threads is not None
        if len(self.ranks) != len(buffers):
            raise VerifyException(
                f"a stage has {len(buffers)} arrays; got {len(self.ranks)} sources"
            )
        if len(self.parts) != len(buffers) + sum(self.ranks.get_values()):
            raise VerifyException("each source is an array, followed by its origin")
        if not all(self.sources[each].origin for each in ring.multicast_arrays):
            raise VerifyException("an array that is multicast takes tiles")
        for source, buffer in zip(self.sources, buffers, strict=True):
            if problem := _source_problem(source, buffer, by_threads):
                raise VerifyException(problem)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_origin() -> Sequence[SSAValue]:
            found = parser.parse_optional_comma_separated_list(
                parser.Delimiter.SQUARE, lambda: parser.parse_operand(IndexType())
            )
            return found or []

        ring = parser.parse_operand(RingType())
        named = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: (parser.parse_unresolved_operand(), parse_origin())
        )
        attributes = parser.parse_optional_attr_dict()
        arrays = syntax.parse_types_of(parser, [name for name, _ in named])
        op = cls(ring, list(map(Source, arrays, (origin for _, origin in named))))
        op.attributes.update(attributes)
        return op

    def print(self, printer: Printer) -> None:
        def print_source(source: Source) -> None:
            printer.print_ssa_value(source.array)
            syntax.print_operands(printer, source.origin, "[]" if source.origin else "")

        printer.print_string(" ")
        printer.print_ssa_value(self.ring)
        printer.print_string(" ")
        with printer.in_parens():
            printer.print_list(self.sources, print_source)
        printer.print_op_attributes(self.attributes)
        syntax.print_types_of(printer, [source.array for source in self.sources])


def _source_problem(source: Source, buffer: types.ArrayType, by_threads: bool) -> str | None:
    type_: Attribute = source.array.type
    if not isinstance(type_, MemRefType) or types.space_of(type_) != types.GLOBAL:
        return f"a stage is filled from a global array; got {type_}"
    if type_.element_type != buffer.element_type:
        return f"a load does not cast; got {type_.element_type} for {buffer.element_type}"
    if not source.origin and (by_threads or types.swizzle_of(buffer)):
        return "a ring that is swizzled, or filled by threads, takes tiles"
    if not source.origin:
        is_run = types.strides_of(type_) == (1,)
        strides = str(types.strides_of(type_)).replace("None", "?")
        return (
            None
            if is_run
            else f"a bulk load takes a contiguous 1-d array; got the strides {strides}"
        )
    array, _ = without_transposes(source.array)
    if not isinstance(array, BlockArgument) or not isinstance(
        array.block.parent_op(), kernel.FuncOp | None
    ):
        return "a tile is taken from an argument of the kernel or its transpose, and no other view"
    ranks = [len(type_.shape), len(source.origin), len(buffer.shape)]
    if not ranks[0] == ranks[1] >= ranks[2] > 0 or any(
        each.type != IndexType() for each in source.origin
    ):
        return (
            f"an array and its origin have the same rank, and its tile no higher one; got {ranks}"
        )
    box = box_of(as_it_lies(buffer), len(source.origin))
    return None if by_threads else box_problem(box, types.bytes_of(buffer.element_type))


class ReaderOp(CollectiveOp):
    def verify_reader(self) -> None:
        group = self.group_type
        if group.kind not in (WARPS, ROLE, BLOCK) or group.is_partial:
            raise VerifyException(
                "a ring is read by a block, a role, or groups from their group_by(n) that leave "
                f"no thread out; got {group}"
            )


@irdl_op_definition
class TakeOp(ReaderOp):
    """Waits until the group's next stage is filled, and gives its arrays.

    ```mlir
    %a, %b = coop.take %group, %ring : !coop.group<block> -> memref<4xf32, "shared">, memref<8x16xi32, "shared">
    ```
    """  # noqa: E501

    name = "coop.take"

    group = operand_def(GroupType)  # Repeated, since xDSL puts inherited operands last.
    ring = operand_def(RingType)
    arrays = var_result_def(MemRefType)

    assembly_format = "$group `,` $ring attr-dict `:` type($group) `->` type($arrays)"

    def verify_(self) -> None:
        self.verify_reader()
        if self.arrays.types != (buffers := ring_of(self.ring).buffers).data:
            raise VerifyException(f"the ring's stages hold {buffers}")


@irdl_op_definition
class ReleaseOp(ReaderOp):
    """Gives back the oldest stage that the group holds. It is free once all members have.

    ```mlir
    coop.release %group, %ring : !coop.group<block>
    ```
    """

    name = "coop.release"

    group = operand_def(GroupType)
    ring = operand_def(RingType)

    assembly_format = "$group `,` $ring attr-dict `:` type($group)"

    def verify_(self) -> None:
        self.verify_reader()
        ring_of(self.ring)
