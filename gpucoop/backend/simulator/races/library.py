"""Compiles the checker into the function that simulated kernels call."""

from llvmlite import ir
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, Region

from gpucoop.backend.export.exporter import I64, POINTER, VOID
from gpucoop.backend.interface import SiteKind
from gpucoop.backend.simulator import native
from gpucoop.backend.simulator.fibers import FiberExporter
from gpucoop.backend.simulator.races.checker import check_races
from gpucoop.backend.simulator.races.hooks import OPERANDS, SYMBOL
from gpucoop.backend.simulator.races.state import FOUND
from gpucoop.builder.arrays import array_of
from gpucoop.builder.tracer import Tracer, emit
from gpucoop.builder.values import number_of
from gpucoop.dialects import kernel, types
from gpucoop.target import DEFAULT_ARCHITECTURE, target_named

_ALONE = (1, 1, 1)


class _CheckerExporter(FiberExporter):
    def export(self) -> None:
        entry = ir.Function(
            self.module, ir.FunctionType(VOID, [POINTER, *[I64] * OPERANDS]), SYMBOL
        )
        self.enter(entry)
        state = self.of_machine("races", POINTER)
        with self.builder.if_then(self.builder.icmp_unsigned("==", state, POINTER(None))):
            self.builder.ret_void()
        launch = self.of_machine("launch_races", POINTER)
        whose = self.of_thread("index"), self.of_machine("cluster")
        self.export_body(iter([state, launch, *whose, *entry.args[1:]]))

    def at_back_edge(self, loop: Operation) -> None:
        """Never yield, since no other thread may run in the middle of a check."""

    def add_site(self, op: Operation, kind: SiteKind, detail: str = "") -> int:
        return FOUND


def compile_checker() -> bytes:
    # Nothing checks its indices, so the length need only be enough.
    body = Block(arg_types=[*[types.array_type(i64, [2**48])] * 2, *[i64] * (2 + OPERANDS)])
    with Tracer(body, _ALONE, _ALONE).active():
        check_races(array_of(body.args[0]), array_of(body.args[1]), *map(number_of, body.args[2:]))
        emit(kernel.ReturnOp())
    function = kernel.FuncOp("races", _ALONE, _ALONE, Region(body))
    exporter = _CheckerExporter(function, target_named(DEFAULT_ARCHITECTURE))
    exporter.export()
    return native.compile_for_host(str(exporter.module), 2)
