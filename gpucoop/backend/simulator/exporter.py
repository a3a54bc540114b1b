"""The exporter that the simulator's rules are written for. `export.py` gathers the rules."""

from xdsl.ir import Operation

from gpucoop.backend.export.exporter import LLVM, Rules
from gpucoop.backend.simulator.fibers import FiberExporter
from gpucoop.backend.simulator.polls import Polls
from gpucoop.backend.simulator.races.hooks import RaceHooks
from gpucoop.backend.simulator.races.state import Access
from gpucoop.dialects import kernel
from gpucoop.dialects.polling import blocks_talk
from gpucoop.dialects.views import access_of
from gpucoop.target import Target


class SimulatorExporter(FiberExporter):
    """Exports a kernel that reports its accesses to the race checker, and notes when it polls."""

    def __init__(self, function: kernel.FuncOp, target: Target, rules: Rules) -> None:
        super().__init__(function, target)
        self.rules = rules
        self.interleaves = blocks_talk(function)
        self.races, self._polls = RaceHooks(self, self.interleaves), Polls(self)

    def before_op(self, op: Operation) -> None:
        self._polls.before_op(op)

    def after_op(self, op: Operation) -> None:
        self._polls.after_op(op)

    def at_back_edge(self, loop: Operation) -> None:
        self._polls.at_back_edge(loop)
        super().at_back_edge(loop)

    def before_access(self, op: Operation, pointer: LLVM, size: int, stored: LLVM = None) -> None:
        access = access_of(op)
        assert access is not None
        flags = Access.WRITES if access.writes else Access.READS
        self.races.access(op, access.array, pointer, size, flags, stored)
