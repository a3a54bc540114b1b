"""The exporter that the simulator's rules are written for. `export.py` gathers the rules."""

from xdsl.ir import Operation

from gpucoop.backend.export.exporter import LLVM, Rules
from gpucoop.backend.simulator.fibers import FiberExporter
from gpucoop.backend.simulator.races.hooks import RaceHooks
from gpucoop.backend.simulator.races.state import Access
from gpucoop.dialects import kernel
from gpucoop.dialects.views import access_of
from gpucoop.target import Target


class SimulatorExporter(FiberExporter):
    """Exports a kernel that reports its accesses and barriers to the race checker."""

    def __init__(self, function: kernel.FuncOp, target: Target, rules: Rules) -> None:
        super().__init__(function, target)
        self.rules = rules
        self.races = RaceHooks(self)

    def before_access(self, op: Operation, pointer: LLVM, size: int) -> None:
        access = access_of(op)
        assert access is not None
        flags = Access.WRITES if access.writes else Access.READS
        self.races.access(op, access.array, pointer, size, flags)
