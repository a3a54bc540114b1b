"""Reads and writes the IR as text."""

from io import StringIO

from xdsl.context import Context
from xdsl.dialects import arith, builtin, func, math, memref, scf, ub, vector
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, MultipleSpansParseError, ParseError
from xdsl.utils.lexer import Span

from gpucoop.dialects import codec, coop, copy, host, kernel, norm, nvvm, tile
from gpucoop.dialects.locations import location_attribute
from gpucoop.dialects.verify import verify
from gpucoop.errors import CompileError, Location

OWN_DIALECTS = (
    kernel.Kernel,
    host.Host,
    coop.Coop,
    copy.Copy,
    norm.Norm,
    tile.Tile,
    codec.Codec,
    nvvm.NVVM,
)
_STANDARD_DIALECTS = (
    builtin.Builtin,
    arith.Arith,
    func.Func,
    math.Math,
    memref.MemRef,
    scf.Scf,
    ub.UB,
    vector.Vector,
)


def make_context() -> Context:
    context = Context()
    for dialect in (*_STANDARD_DIALECTS, *OWN_DIALECTS):
        context.load_dialect(dialect)
    return context


class _LocatingParser(Parser):
    """Gives each op that states no location its place in the text."""

    def __init__(self, text: str, file: str, lines_before: int) -> None:
        super().__init__(make_context(), text, file)
        self._lines_before = lines_before

    def locate(self, span: Span | None = None) -> Location:
        file, line, column = (span or self._current_token.span).get_location()
        return Location(file, line + self._lines_before, column)

    def parse_operation(self) -> Operation:
        start = self.locate()
        try:
            op = super().parse_operation()
        except ParseError as error:
            if "is not registered" in error.msg:  # xDSL points at whatever follows the name.
                raise CompileError(error.msg, start) from None
            raise
        except (DiagnosticException, ValueError) as error:
            raise CompileError(str(error), start) from None
        if isinstance(op.location, builtin.UnknownLoc):
            op.location = location_attribute(start)
        return op


def parse(text: str, file: str = "<text>", lines_before: int = 0) -> builtin.ModuleOp:
    """Parse and verify a module."""
    parser = _LocatingParser(text, file, lines_before)
    try:
        module = parser.parse_module()
    except ParseError as error:
        uses = error.refs if isinstance(error, MultipleSpansParseError) else []
        span = uses[0][0] if uses and "not defined" in error.msg else error.span
        raise CompileError(error.msg, parser.locate(span)) from None
    except (DiagnosticException, ValueError) as error:
        raise CompileError(str(error), parser.locate()) from None
    verify(module)
    return module


def to_text(op: Operation, *, locations: bool = False) -> str:
    stream = StringIO()
    Printer(stream, print_debuginfo=locations).print_op(op)
    return stream.getvalue() + "\n"
