"""The types of values that are distributed over the registers of a group of warps."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import IntAttr, f32, f64, i32
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types

WARP_ROWS, HALF_ROWS, QUAD = 16, 8, 4
"""A warp holds 16 rows at a time, in two halves. The four lanes of a quad share each row."""
PRODUCT_RUN = 2
KEPT_COUNTS = (1, 2, 4, 8)
_MOST_REGISTERS = 256


class DistributedType(ParametrizedAttribute, TypeAttribute):
    @property
    @abstractmethod
    def registers(self) -> list[Attribute]:
        """The types of the registers that one thread holds, which are all the same."""


def operand_run(element: Attribute) -> int:
    """How many neighbouring columns a lane holds of the tensor cores' left operand."""
    return {8: 4, 16: 2}.get(types.bits_of(element), 1)


def _parse_numbers(parser: AttrParser, *words: str) -> list[IntAttr]:
    numbers = []
    for word in words:
        parser.parse_punctuation(",")
        parser.parse_keyword(word)
        numbers.append(IntAttr(parser.parse_integer(allow_negative=False)))
    return numbers


def _parse_shape(parser: AttrParser, rank: int) -> list[Attribute]:
    shape, element = parser.parse_ranked_shape()
    if len(shape) != rank or min(shape) < 1:
        parser.raise_error(f"expected {rank} constant, positive extents")
    return [*map(IntAttr, shape), element]


def _verify_rows(rows: int, warps: int) -> None:
    if warps < 1 or rows % (WARP_ROWS * warps):
        raise VerifyException(
            f"{warps} warps hold a multiple of {WARP_ROWS * warps} rows; got {rows}"
        )


@irdl_attr_definition
class TileType(DistributedType):
    """A matrix in the registers of so many warps, as tensor cores lay it out.

    The warps take 16 rows each, in turn. Of these, lane `l` holds the rows `l // 4` and
    `l // 4 + 8`. The four lanes of a row take `run` columns each, in turn. Products have the run 2,
    as do 16-bit operands; 8-bit operands have the run 4, and wider ones 1. An axis of extent 1 is
    held by all, and broadcasts.

    ```mlir
    !tile.registers<64x128xf32, warps 4, run 2>
    ```
    """

    name = "tile.registers"

    row_count: IntAttr
    column_count: IntAttr
    element: Attribute
    warp_count: IntAttr
    run_length: IntAttr

    def __init__(self, shape: Sequence[int], element: Attribute, warps: int, run: int) -> None:
        rows, columns = shape
        run = run if columns > 1 else 1
        super().__init__(IntAttr(rows), IntAttr(columns), element, IntAttr(warps), IntAttr(run))

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count.data, self.column_count.data

    @property
    def warps(self) -> int:
        return self.warp_count.data

    @property
    def run(self) -> int:
        return self.run_length.data

    @property
    def row_offsets(self) -> list[int]:
        """The rows of the first thread. Any other's lie a constant further on."""
        return [first + half for first in self.m_tiles for half in (0, HALF_ROWS)][: self.shape[0]]

    @property
    def m_tiles(self) -> range:
        """Where each round of 16 rows for every warp starts."""
        return range(0, self.shape[0], WARP_ROWS * self.warps)

    @property
    def column_offsets(self) -> list[int]:
        starts = range(0, self.shape[1], QUAD * self.run)
        return [start + place for start in starts for place in range(self.run)]

    @property
    def is_packed(self) -> bool:
        """Whether the neighbours of a run share a register."""
        return self.run > 1 and self.run * types.bits_of(self.element) == 32

    @property
    def registers(self) -> list[Attribute]:
        items = len(self.row_offsets) * len(self.column_offsets)
        return [i32] * (items // self.run) if self.is_packed else [self.element] * items

    def verify(self) -> None:
        rows, columns = self.shape
        if not types.is_element(self.element) or self.run not in (1, 2, 4):
            raise VerifyException(
                f"a tile holds numbers, in runs of 1, 2 or 4; got {self.element} and {self.run}"
            )
        _verify_rows(0 if rows == 1 else rows, self.warps)
        if columns != 1 and columns % (step := max(self.run, 2) * QUAD):
            raise VerifyException(f"a tile has 1 column or a multiple of {step}; got {columns}")
        if rows * columns > 2**20 or len(self.registers) > _MOST_REGISTERS:
            raise VerifyException(
                f"a tile of {self.shape} does not fit in the registers of {self.warps} warps"
            )

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            rows, columns, element = _parse_shape(parser, 2)
            warps, run = _parse_numbers(parser, "warps", "run")
            return rows, columns, element, warps, IntAttr(1) if columns == IntAttr(1) else run

    def print_parameters(self, printer: Printer) -> None:
        rows, columns = self.shape
        printer.print_string(
            f"<{rows}x{columns}x{self.element}, warps {self.warps}, run {self.run}>"
        )


@irdl_attr_definition
class MinimaType(DistributedType):
    """The least score so far in each of so many rows, and its column.

    Each thread compares only the least of `keep` scores with its best. It keeps the winning few,
    and looks for the winner among them at the very end. More of them save instructions, and take
    more registers. With `runner_up` at the end, it also follows each row's second least score.

    ```mlir
    !tile.minima<64xf32, warps 4, keep 4>
    ```
    """

    name = "tile.minima"

    row_count: IntAttr
    element: Attribute
    warp_count: IntAttr
    kept_count: IntAttr
    runner_up_count: IntAttr

    def __init__(
        self, rows: int, element: Attribute, warps: int, keep: int, has_runner_up: bool = False
    ) -> None:
        counts = map(IntAttr, (warps, keep, int(has_runner_up)))
        super().__init__(IntAttr(rows), element, *counts)

    @property
    def warps(self) -> int:
        return self.warp_count.data

    @property
    def keep(self) -> int:
        return self.kept_count.data

    @property
    def has_runner_up(self) -> bool:
        return bool(self.runner_up_count.data)

    @property
    def registers_of_a_row(self) -> int:
        """A row's registers: the least, the bits of its column, and all but the last of those kept.

        The runner-up takes that last one too, and then the least of all that were not kept.
        """
        return self.keep + (3 if self.has_runner_up else 1)

    @property
    def results(self) -> list[TileType]:
        """The result types of `tile.argmin`."""
        elements = [self.element, i32] + [self.element] * self.has_runner_up
        return list(map(self.as_column, elements))

    def as_column(self, element: Attribute) -> TileType:
        return TileType((self.row_count.data, 1), element, self.warps, 1)

    @property
    def registers(self) -> list[Attribute]:
        return self.as_column(self.element).registers * self.registers_of_a_row

    def verify(self) -> None:
        _verify_rows(self.row_count.data, self.warps)
        if self.element not in (f32, f64):
            raise VerifyException(f"scores are f32 or f64; got {self.element}")
        if self.keep not in KEPT_COUNTS:
            raise VerifyException(f"keep is one of {KEPT_COUNTS}; got {self.keep}")
        if len(self.registers) > _MOST_REGISTERS:
            raise VerifyException(
                f"the minima of {self.row_count.data} rows do not fit in registers"
            )

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            parameters = *_parse_shape(parser, 1), *_parse_numbers(parser, "warps", "keep")
            if parser.parse_optional_punctuation(",") is None:
                return *parameters, IntAttr(0)
            parser.parse_keyword("runner_up")
            return *parameters, IntAttr(1)

    def print_parameters(self, printer: Printer) -> None:
        rows, flag = self.row_count.data, ", runner_up" * self.has_runner_up
        printer.print_string(f"<{rows}x{self.element}, warps {self.warps}, keep {self.keep}{flag}>")


def type_of_tile(value: SSAValue) -> TileType:
    return cast(TileType, value.type)


def type_of_minima(value: SSAValue) -> MinimaType:
    return cast(MinimaType, value.type)
