"""The layout in shared memory that tensor cores read and TMA writes."""

from collections.abc import Sequence
from typing import NoReturn

from xdsl.dialects.builtin import IntAttr, MemRefLayoutAttr
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

WIDTHS = (128, 64, 32)
PERIOD_ROWS = 8
"""The number of rows after which the pattern repeats."""


@irdl_attr_definition
class SwizzleAttr(MemRefLayoutAttr, ParametrizedAttribute):
    """The layout of a shared matrix whose columns are cut into panels 32, 64 or 128 bytes wide.

    The panels lie one after the other. In each, the 16-byte pieces of a row change places, so that
    8 rows' pieces of one column lie in different banks: bits 7 and up of an offset are xored into
    bits 4 and up. The matrix has a multiple of 8 rows, and no views.

    ```mlir
    memref<64x64xf16, #tile.swizzle<128>, "shared">
    ```
    """

    name = "tile.swizzle"

    width: IntAttr

    def verify(self) -> None:
        if self.width.data not in WIDTHS:
            raise VerifyException(f"a swizzle is 32, 64 or 128 bytes wide; got {self.width.data}")

    def get_affine_map(self) -> NoReturn:
        raise NotImplementedError("a swizzle is not affine")

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [IntAttr(parser.parse_integer())]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.width.data}>")


def swizzle_problem(shape: Sequence[int], itemsize: int, width: int = WIDTHS[-1]) -> str | None:
    if len(shape) != 2 or min(shape) < 1 or shape[0] % PERIOD_ROWS or shape[1] * itemsize % width:
        return (
            f"a swizzled array has a multiple of {PERIOD_ROWS} rows, each of a multiple of {width} "
            f"bytes; got {tuple(shape)} elements of {itemsize} bytes"
        )
    return None


def widest_swizzle(row_bytes: int) -> SwizzleAttr:
    return SwizzleAttr(IntAttr(next(width for width in WIDTHS if row_bytes % width == 0)))
