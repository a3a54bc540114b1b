"""Writes the IR as text."""

from io import StringIO

from xdsl.ir import Operation
from xdsl.printer import Printer


def to_text(op: Operation, *, locations: bool = False) -> str:
    stream = StringIO()
    Printer(stream, print_debuginfo=locations).print_op(op)
    return stream.getvalue() + "\n"
