"""Reads the IR from text."""

import bisect
import re
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, builtin, func, math, memref, scf, ub, vector
from xdsl.ir import Operation, TypeAttribute
from xdsl.parser import Parser
from xdsl.utils.exceptions import DiagnosticException, MultipleSpansParseError, ParseError
from xdsl.utils.lexer import Span

from gpucoop.dialects import coop, copy, host, kernel, kmeans, norm, nvvm, tile
from gpucoop.dialects.locations import location_attribute
from gpucoop.dialects.verify import verify
from gpucoop.encodings.dialect import dialect as codec_dialect
from gpucoop.errors import CompileError, InvalidValueError, Location

OWN_DIALECTS = (
    kernel.Kernel,
    host.Host,
    coop.Coop,
    copy.Copy,
    norm.Norm,
    tile.Tile,
    kmeans.KMeans,
    codec_dialect(),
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

# A few characters can ask xDSL for any amount of memory or time, before a verifier sees them.
_MOST_WIDTH_DIGITS, _MOST_DENSE_ELEMENTS, _LONGEST_ALIAS = 4, 2**20, 2**16


def make_context() -> Context:
    context = Context()
    for dialect in (*_STANDARD_DIALECTS, *OWN_DIALECTS):
        context.load_dialect(dialect)
    return context


class _LimitedParser(Parser):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(make_context(), text, file)
        self._alias_lengths: dict[str, int] = {}

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        width = self._builtin_integer_type_regex.match(self._current_token.text)
        if width and len(width[1]) > _MOST_WIDTH_DIGITS:
            self.raise_error(f"an integer has at most 64 bits; got {width[0]}")
        return super()._parse_optional_integer_or_float_type()

    def _parse_dense_literal_type(self) -> Any:
        type_ = super()._parse_dense_literal_type()
        if prod(type_.get_shape()) > _MOST_DENSE_ELEMENTS:
            self.raise_error(f"a literal has at most {_MOST_DENSE_ELEMENTS} elements; got {type_}")
        return type_

    def _parse_alias_def(self) -> None:
        """Parse an alias, and limit its length: aliases of aliases can double with each line."""
        name = self._current_token
        super()._parse_alias_def()  # type: ignore[no-untyped-call]
        words = re.findall(r"[!#]?[\w$.-]+|\S", self.lexer.input.content[name.span.end : self.pos])
        length = self._alias_lengths[name.text] = sum(self._alias_lengths.get(w, 1) for w in words)
        if length > _LONGEST_ALIAS:
            self.raise_error(f"an alias stands for at most {_LONGEST_ALIAS} tokens", name.span)


class _LocatingParser(_LimitedParser):
    """Gives each op that states no location its place in the text."""

    def __init__(self, text: str, file: str, lines_before: int) -> None:
        self._file, self._lines_before = file, lines_before
        # xDSL would count the lines anew for each op.
        self._line_starts = [0, *(each.end() for each in re.finditer("\n", text))]
        try:
            super().__init__(text, file)
        except ParseError as error:  # The first token is read at once.
            raise CompileError(error.msg, self.locate(error.span)) from None

    def locate(self, span: Span | None = None) -> Location:
        position = (span or self._current_token.span).start
        line = bisect.bisect(self._line_starts, position)
        column = position - self._line_starts[line - 1] + 1
        return Location(self._file, line + self._lines_before, column)

    def parse_operation(self) -> Operation:
        start = self.locate()
        try:
            op = super().parse_operation()
        except ParseError as error:
            if "is not registered" in error.msg:  # xDSL points at whatever follows the name.
                raise CompileError(error.msg, start) from None
            raise
        except (CompileError, RecursionError):
            raise
        except Exception as error:
            raise CompileError(_complaint(error), start) from None
        if isinstance(op.location, builtin.UnknownLoc):
            op.location = location_attribute(start)
        return op


def _complaint(error: Exception) -> str:
    """The message for an error of xDSL's, whose ops and types fail in many ways as it parses."""
    if isinstance(error, RecursionError):
        return "the input is nested too deeply"
    if "integer string conversion" in str(error):
        return "this has a number with too many digits"
    if isinstance(error, DiagnosticException | ValueError):
        return str(error)
    return f"this is malformed ({error!r})"


def parse(text: str, file: str = "<text>", lines_before: int = 0) -> builtin.ModuleOp:
    """Parse and verify a module."""
    parser = _LocatingParser(text, file, lines_before)
    try:
        module = parser.parse_module()
    except ParseError as error:
        uses = error.refs if isinstance(error, MultipleSpansParseError) else []
        span = uses[0][0] if uses and "not defined" in error.msg else error.span
        raise CompileError(error.msg, parser.locate(span)) from None
    except CompileError:
        raise
    except Exception as error:
        raise CompileError(_complaint(error), parser.locate()) from None
    verify(module)
    return module


def host_function(module: builtin.ModuleOp, name: str) -> func.FuncOp:
    for op in module.ops:
        if isinstance(op, func.FuncOp) and op.sym_name.data == name and op.body.blocks:
            return op
    raise InvalidValueError(f"the file defines no func.func @{name}")
