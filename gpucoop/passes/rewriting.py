"""Lets a pass write its new ops with the builder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

import gpucoop.builder.value_operators  # noqa: F401
from gpucoop.builder.tracer import Tracer
from gpucoop.dialects import host, kernel
from gpucoop.dialects.arrays import launches_of
from gpucoop.dialects.coop.groups import GroupOp
from gpucoop.dialects.facts import Facts, argument_facts, set_argument_facts
from gpucoop.dialects.flow import enclosing_function
from gpucoop.dialects.locations import error_at, location_of
from gpucoop.dialects.walks import find_ops
from gpucoop.errors import Error, Location
from gpucoop.target import DEFAULT_ARCHITECTURE, Target, target_named


@dataclass(frozen=True)
class KernelPass(ModulePass):
    """A pass that treats each kernel by itself."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in kernel.kernels_of(op):
            self.apply_to(function)

    def apply_to(self, function: kernel.FuncOp) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class TargetPass(KernelPass):
    """A kernel pass whose work depends on the architecture."""

    arch: str = DEFAULT_ARCHITECTURE

    @property
    def target(self) -> Target:
        return target_named(self.arch)


@dataclass(frozen=True)
class GroupPass(TargetPass):
    """A target pass that needs the size of every group."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in kernel.kernels_of(op):
            function.require_block()
        for user in find_ops(op, GroupOp):
            if not user.group_type.is_complete:
                raise error_at(user, f"{self.name} needs complete groups; run launch-shape first")
        super().apply(ctx, op)


@dataclass(frozen=True)
class HostPass(ModulePass):
    """A pass that treats each host function by itself, for one architecture."""

    arch: str = DEFAULT_ARCHITECTURE

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in [each for each in op.ops if isinstance(each, func.FuncOp)]:
            self.apply_to(function, target_named(self.arch))

    def apply_to(self, function: func.FuncOp, target: Target) -> None:
        raise NotImplementedError


@contextmanager
def before(op: Operation, location: Location | None = None) -> Iterator[Tracer]:
    """Trace ops that land before the op, and by default take its location."""
    function = enclosing_function(op)
    shapes = (function.block, function.cluster) if isinstance(function, kernel.FuncOp) else ()
    tracer = Tracer.detached(*shapes)
    tracer.location, tracer.module = location or location_of(op), function.parent
    try:
        with tracer.active():
            yield tracer
    except Error as error:
        error.location = error.location or tracer.location
        raise
    Rewriter.inline_block(tracer.block, InsertPoint.before(op))


def at_start(function: kernel.FuncOp) -> AbstractContextManager[Tracer]:
    first = function.body.block.first_op
    assert first is not None
    return before(first)


def replace(op: Operation, build: Callable[[], Sequence[SSAValue]]) -> None:
    """Replace an op with what `build` traces, and its results with what that returns."""
    with before(op):
        results = build()
    Rewriter.replace_op(op, [], results)


def add_argument(
    function: kernel.FuncOp,
    type_: Attribute,
    supply: Callable[[host.LaunchOp], SSAValue],
    location: Location | None = None,
) -> SSAValue:
    """One more argument of a kernel, which `supply` traces before each of its launches."""
    for launch in launches_of(function):
        with before(launch, location):
            launch.operands = [*launch.operands, supply(launch)]
    set_argument_facts(function, [*argument_facts(function), Facts()])
    block = function.body.block
    return block.insert_arg(type_, len(block.args))
