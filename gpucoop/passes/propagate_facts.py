"""The `propagate-facts` pass."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce

from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from gpucoop.dialects import host, kernel
from gpucoop.dialects.arrays import facts_of
from gpucoop.dialects.facts import Facts, argument_facts, set_argument_facts
from gpucoop.dialects.flow import array_roots
from gpucoop.dialects.walks import find_ops


@dataclass(frozen=True)
class PropagateFacts(ModulePass):
    """Gives a kernel's arguments the facts that hold at every launch of it in the module."""

    name = "propagate-facts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        launches: dict[kernel.FuncOp, list[list[Facts]]] = {}
        for launch in find_ops(op, host.LaunchOp):
            launches.setdefault(launch.launched, []).append(_at_launch(launch))
        for function, seen in launches.items():
            always = [reduce(Facts.common, each) for each in zip(*seen, strict=True)]
            set_argument_facts(
                function, list(map(Facts.combined, always, argument_facts(function)))
            )


def _at_launch(launch: host.LaunchOp) -> list[Facts]:
    arrays = [each for each in launch.arguments if isinstance(each.type, MemRefType)]
    counts = Counter(root for array in arrays for root in array_roots(array))

    def is_disjoint(array: SSAValue) -> bool:
        return all(counts[root] == 1 and facts_of(root).disjoint for root in array_roots(array))

    return [
        facts_of(each)._replace(disjoint=is_disjoint(each)) if each in arrays else Facts()
        for each in launch.arguments
    ]
