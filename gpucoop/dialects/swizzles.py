"""The layout in shared memory that tensor cores read and TMA writes."""

from collections.abc import Sequence
from typing import NamedTuple, NoReturn, TypeVar

from xdsl.dialects.builtin import IntAttr, MemRefLayoutAttr
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from gpucoop.target import WIDEST_ACCESS_BYTES

Index = TypeVar("Index")

WIDTHS = (128, 64, 32)
PERIOD_ROWS = 8
"""The number of rows after which the pattern repeats."""


@irdl_attr_definition
class SwizzleAttr(MemRefLayoutAttr, ParametrizedAttribute):
    """The layout of a shared matrix whose columns are cut into panels 32, 64 or 128 bytes wide.

    The panels lie one after the other. In each, the 16-byte pieces of a row change places, so that
    8 rows' pieces of one column lie in different banks: bits 7 and up of an offset are xored into
    bits 4 and up. The matrix has a multiple of 8 rows.

    With `transposed`, all that holds of the matrix's transpose. A `tile.view` also says `of` how
    many rows a panel is, and `from` which byte of its first panel on it starts.

    ```mlir
    memref<64x64xf16, #tile.swizzle<128>, "shared">
    memref<16x32xf16, #tile.swizzle<128, transposed, of 64, from 32>, "shared">
    ```
    """

    name = "tile.swizzle"

    width: IntAttr
    transposed: IntAttr
    panel_rows: IntAttr
    first_byte: IntAttr

    def __init__(
        self, width: int, is_transposed: bool = False, panel_rows: int = 0, first_byte: int = 0
    ) -> None:
        super().__init__(*map(IntAttr, (width, int(is_transposed), panel_rows, first_byte)))

    def verify(self) -> None:
        if self.width.data not in WIDTHS:
            raise VerifyException(f"a swizzle is 32, 64 or 128 bytes wide; got {self.width.data}")
        starts = range(0, self.width.data if self.panel_rows.data else 1, WIDEST_ACCESS_BYTES)
        if self.panel_rows.data % PERIOD_ROWS or self.first_byte.data not in starts:
            raise VerifyException("a view is of a multiple of 8 rows, from a multiple of 16 bytes")

    def get_affine_map(self) -> NoReturn:
        raise NotImplementedError("a swizzle is not affine")

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        options = dict.fromkeys(["transposed", "of", "from"], 0)
        with parser.in_angle_brackets():
            width = parser.parse_integer()
            while parser.parse_optional_punctuation(","):
                if (word := parser.parse_identifier()) not in options:
                    parser.raise_error(f"expected one of {', '.join(options)}")
                options[word] = word == "transposed" or parser.parse_integer(allow_negative=False)
        return [IntAttr(int(each)) for each in (width, *options.values())]

    def print_parameters(self, printer: Printer) -> None:
        numbers = ("of", self.panel_rows.data), ("from", self.first_byte.data)
        view = "".join(f", {word} {number}" for word, number in numbers if number)
        printer.print_string(f"<{self.width.data}{', transposed' * self.transposed.data}{view}>")


class Panels(NamedTuple):
    """A swizzled matrix as it lies. So the rows here are the columns of a transposed one."""

    width: int
    rows: int
    row_bytes: int
    is_transposed: bool
    panel_rows: int
    first_byte: int
    is_view: bool

    @classmethod
    def of(cls, layout: SwizzleAttr, shape: Sequence[int], itemsize: int) -> "Panels":
        is_transposed, whole = bool(layout.transposed.data), layout.panel_rows.data
        rows, columns = shape[::-1] if is_transposed else shape
        view = whole or rows, layout.first_byte.data, whole > 0
        return cls(layout.width.data, rows, columns * itemsize, is_transposed, *view)

    @property
    def panel_bytes(self) -> int:
        return self.panel_rows * self.width

    def as_it_lies(self, row: Index, column: Index) -> tuple[Index, Index]:
        return (column, row) if self.is_transposed else (row, column)

    def start_of(self, row: int, byte: int) -> int:
        """The offset of a byte of a row that is a multiple of 8, which the swizzle leaves alone."""
        panel, byte = divmod(self.first_byte + byte, self.width)
        return panel * self.panel_bytes + row * self.width + byte


def swizzle_problem(shape: Sequence[int], itemsize: int, width: int = WIDTHS[-1]) -> str | None:
    if len(shape) != 2 or min(shape) < 1 or shape[0] % PERIOD_ROWS or shape[1] * itemsize % width:
        return (
            f"a swizzled array has a multiple of {PERIOD_ROWS} rows, each of a multiple of {width} "
            f"bytes; got {tuple(shape)} elements of {itemsize} bytes"
        )
    return None


def layout_problem(layout: SwizzleAttr, shape: Sequence[int], itemsize: int) -> str | None:
    unit = WIDEST_ACCESS_BYTES if layout.panel_rows.data else layout.width.data
    return swizzle_problem(shape[::-1] if layout.transposed.data else shape, itemsize, unit)


def widest_swizzle(row_bytes: int) -> SwizzleAttr:
    return SwizzleAttr(next(width for width in WIDTHS if row_bytes % width == 0))
