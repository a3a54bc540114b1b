"""The state of a trace: where the next op goes, and which values it can see."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from gpucoop.builder.context import active_tracer
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.kernel import Shape
from gpucoop.dialects.locations import location_attribute
from gpucoop.errors import CompileError, Error, InvalidTypeError, InvalidValueError, Location

OpType = TypeVar("OpType", bound=Operation)
Result = TypeVar("Result")


class Examples(Protocol):
    """The values that a host function has in the call for which it is being traced."""

    def value_of(self, value: SSAValue) -> Any:
        """The value's number in this call; None if it cannot be told from the arguments."""

    def guard(self, value: SSAValue) -> None:
        """Let the trace serve only calls in which the value is the same."""


class Tracer:
    """Builds ops at the end of the innermost open block."""

    def __init__(self, root: Block, block_shape: Shape = (), cluster_shape: Shape = ()) -> None:
        # Host code has no shapes.
        self.block_shape = block_shape
        self.cluster_shape = cluster_shape
        self.location: Location | None = None
        self.containers: dict[int, tuple[object, Block | None]] = {}
        """Each Python object that the kernel made, and the block in which it may change."""
        self.uniform: list[tuple[SSAValue, Error]] = []
        """Values that must be the same in all threads of a block, and the error if one is not."""
        self.is_users = False
        """Whether this is a user's kernel, and not a provider's."""
        self.role: GroupType | None = None
        self.module: Block | None = None
        """The block that gets the kernels which host code launches."""
        self.examples: Examples | None = None
        """The values of the call that is being traced. Only the tracer of a program has them."""
        self.kernels: dict[Hashable, str] = {}
        """The symbols of the users' kernels that a program has traced, by what they were given."""
        self.wants_line_info = False
        self.asks_for_overlaps = False
        self.has_unknown_sizes = False
        """Whether a size class was asked for, and the size had no example."""
        self.choices: dict[tuple[str, str], dict[str, str]] = {}
        """The providers that routines have chosen, by subject and name, with the refusals."""
        self._constants: dict[Hashable, SSAValue] = {}
        self._open = [root]
        self._outdated: set[Block] = set()
        self._outer_is_visible = False
        self._callback_depth = 0
        self._caller: Tracer | None = None

    @classmethod
    def detached(cls, block_shape: Shape = (), cluster_shape: Shape = ()) -> "Tracer":
        """A tracer for ops that a pass will move into a finished function."""
        tracer = cls(Block(), block_shape, cluster_shape)
        tracer._outer_is_visible = True
        return tracer

    @property
    def block(self) -> Block:
        return self._open[-1]

    @contextmanager
    def active(self) -> Iterator[None]:
        self._caller = active_tracer.get()
        token = active_tracer.set(self)
        try:
            yield
        finally:
            active_tracer.reset(token)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        location = self.location
        self._open.append(block)
        try:
            yield
        finally:
            self._open.pop()
            self.location = location

    @contextmanager
    def isolated(self, block: Block) -> Iterator[None]:
        """Trace a callback, which sees no value from outside."""
        saved = self._open, self._outer_is_visible
        self._open, self._outer_is_visible = [block], False
        self._callback_depth += 1
        try:
            with self.inside(block):
                yield
        finally:
            self._open, self._outer_is_visible = saved
            self._callback_depth -= 1

    @property
    def open_blocks(self) -> tuple[Block, ...]:
        """The blocks that are being traced, the outermost first."""
        return tuple(self._open)

    @contextmanager
    def hoisting_to(self, block: Block) -> Iterator[None]:
        """Add ops to an enclosing block. The branch or loop that is open in it is traced again."""
        saved, self._open = self._open, self._open[: self._open.index(block) + 1]
        self._outdated.discard(block)
        try:
            yield
        finally:
            self._open = saved
        if block is not self.block:
            self._outdated.add(block)

    def append_retracing(self, trace: Callable[[], tuple[OpType, Result]]) -> tuple[OpType, Result]:
        """Append an op with regions, which `trace` makes again after each use of `hoisting_to`."""
        while True:
            op, result = trace()
            if self.block not in self._outdated:
                return self.append(op), result
            self._outdated.remove(self.block)
            op.drop_all_references()

    def can_see(self, value: SSAValue) -> bool:
        home = value.block if isinstance(value, BlockArgument) else value.owner.parent
        return self._outer_is_visible or home in self._open

    def append(self, op: OpType) -> OpType:
        if not all(map(self.can_see, op.operands)):
            raise CompileError(
                self._why_unseen(next(x for x in op.operands if not self.can_see(x)))
            )
        self.block.add_op(self._locate(op))
        return op

    def _why_unseen(self, value: SSAValue) -> str:
        if self._caller and self._caller.examples and self._caller.can_see(value):
            return _CAPTURED
        return _OUTSIDE_CALLBACK if self._callback_depth else _ESCAPED

    def constant(
        self, key: Hashable, make: Callable[[], Operation], *, at_start: bool = False
    ) -> SSAValue:
        """The constant with this key: one that is in sight, or a new one. That halves the ops."""
        known = self._constants.get(key)
        if known is None or known.owner.parent not in self._open:
            op = self.prepend(make()) if at_start else self.append(make())
            known = self._constants[key] = op.results[0]
        return known

    def prepend(self, op: OpType) -> OpType:
        """Put an op without operands at the very start, where all later code can see it."""
        root = self._open[0]
        if root.first_op is None:
            root.add_op(op)
        else:
            root.insert_op_before(op, root.first_op)
        return self._locate(op)

    def inline(self, block: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        """Append a copy of a block's ops, and give the operands of its terminator."""
        renamed: dict[SSAValue, SSAValue] = dict(zip(block.args, arguments, strict=True))
        *ops, terminator = block.ops
        self.block.add_ops(op.clone(renamed) for op in ops)
        return [renamed.get(value, value) for value in terminator.operands]

    def _locate(self, op: OpType) -> OpType:
        if self.location is not None:
            op.location = location_attribute(self.location)
        return op


_OUTSIDE_CALLBACK = (
    "a callback must be stateless, a function of its two operands alone; this one uses a "
    "run-time value or an array from outside (make it a field of the payload)"
)
_CAPTURED = (
    "device code cannot capture a run-time value of a program; pass it to a kernel as an argument, "
    "or make it a gp.Const"
)
_ESCAPED = (
    "this value was computed inside a branch, a loop or a kernel that has ended; carry it out "
    "in a variable or a coop.ThreadData"
)


def current_tracer() -> Tracer:
    tracer: Tracer | None = active_tracer.get()
    if tracer is None:
        raise CompileError("this can be used only inside a kernel or a program")
    return tracer


def require_host_code(name: str) -> None:
    """Refuse something of the host's in a kernel, and outside any trace."""
    if (tracer := active_tracer.get()) is None:
        raise CompileError(f"{name} can be used only inside a @gp.program")
    if tracer.block_shape:
        raise InvalidTypeError(f"{name} is for a program; pass what it gives to the kernel")


@contextmanager
def unrecorded() -> Iterator[None]:
    """Trace into a block that is thrown away, so that code that emits ops can answer a question."""
    tracer = Tracer.detached()
    try:
        with tracer.active():
            yield
    finally:
        tracer.block.drop_all_references()


def emit(op: OpType) -> OpType:
    return current_tracer().append(op)


def emit_plain(
    op_type: type[Operation],
    operands: Sequence[SSAValue] = (),
    result_types: Sequence[Attribute] = (),
    **properties: Attribute,
) -> Operation:
    """Emit an op that needs no constructor of its own."""
    return emit(op_type.create(operands=operands, result_types=result_types, properties=properties))


def verified(op: OpType) -> OpType:
    """Holds a traced op to its verifier's rules, whose breach is then the user's error."""
    try:
        op.verify_()
    except VerifyException as error:
        raise InvalidValueError(str(error)) from None
    return op
