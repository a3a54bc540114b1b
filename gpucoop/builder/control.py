"""Branches and loops, written as calls. The Python front end maps its statements onto these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, TypeVar

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, Region

from gpucoop.builder import carried, dtypes, limits
from gpucoop.builder.arithmetic import select
from gpucoop.builder.bounds import Bounds, hull
from gpucoop.builder.carried import CarriedType
from gpucoop.builder.dtypes import DType
from gpucoop.builder.promotion import NumberType
from gpucoop.builder.reporting import check
from gpucoop.builder.tracer import current_tracer, emit
from gpucoop.builder.values import (
    Condition,
    Integer,
    Value,
    bounds_of,
    cast,
    known_integer,
    require_integer,
    truth,
)
from gpucoop.dialects.polling import polls_in_vain
from gpucoop.errors import CompileError, InvalidTypeError, InvalidValueError

State = TypeVar("State")

_MOST_ATTEMPTS = 12

_LARGEST_PLAIN_STEP = 2**62


def cond(
    condition: object, if_true: Callable[[], object], if_false: Callable[[], object] = lambda: None
) -> Any:
    """Run one of two functions, as the condition says, and give what it returns."""
    return _usable(trace_if(condition, if_true, if_false), "the result")


def for_loop(
    start: Integer,
    stop: Integer,
    step: Integer,
    body: Callable[[Value, State], State],
    initial: State,
) -> State:
    """Run `state = body(i, state)` for each `i` of `range(start, stop, step)`."""
    final: State = trace_for(Range(start, stop, step), body, initial)
    return _usable(final, "the loop's state")


def while_loop(
    condition: Callable[[State], object], body: Callable[[State], State], initial: State
) -> State:
    """Run `state = body(state)` for as long as `condition(state)` holds."""
    final: State = trace_while(condition, body, initial)
    return _usable(final, "the loop's state")


def unroll(*arguments: Any) -> tuple[Any, ...]:
    """The items of a `range` of the arguments, or of an iterable. A loop over them is unrolled."""
    if len(arguments) == 1 and isinstance(arguments[0], Range):
        raise InvalidTypeError("the bounds of an unrolled loop must be known when compiling")
    is_iterable = len(arguments) == 1 and hasattr(arguments[0], "__iter__")
    return tuple(limits.unrolled(arguments[0] if is_iterable else range(*arguments)))


def _usable(result: State, role: str) -> State:
    if unusable := carried.find_unusable(result):
        raise InvalidTypeError(f"{role} {unusable.reason}")
    return result


def trace_if(
    condition: object,
    if_true: Callable[[], object],
    if_false: Callable[[], object],
    align: Callable[[list[Any]], list[Any]] = list,
) -> Any:
    """Emit an `scf.if`, as `cond` does, but give `Unusable` for parts that the sides disagree on.

    Once both sides are traced, `align` may revise their results.
    """
    condition = truth(condition)
    if not isinstance(condition, Value):
        return if_true() if condition else if_false()
    tracer = current_tracer()

    def trace() -> tuple[scf.IfOp, CarriedType]:
        blocks, results = (Block(), Block()), []
        for block, side in zip(blocks, (if_true, if_false), strict=True):
            with tracer.inside(block):
                results.append(side())
        results = align(results)
        carried_type = carried.join(*results)
        for block, result in zip(blocks, results, strict=True):
            with tracer.inside(block):
                emit(scf.YieldOp(*carried_type.flatten(result)))
        needs_else = carried_type.types() or blocks[1].first_op is not blocks[1].last_op
        otherwise = Region(blocks[1] if needs_else else ())
        op = scf.IfOp(condition.ssa, carried_type.types(), Region(blocks[0]), otherwise)
        return op, carried_type

    return _results(trace)


def _results(trace: Callable[[], tuple[Operation, CarriedType]]) -> Any:
    op, carried_type = current_tracer().append_retracing(trace)
    return carried_type.rebuild(iter(op.results))


class _TracedBody(NamedTuple):
    """One trace of a loop's body, not yet ended by a yield."""

    block: Block
    entry: object
    final: object


def _trace_until_stable(
    initial: object, trace: Callable[[CarriedType], _TracedBody]
) -> tuple[CarriedType, Block]:
    """Find the types that a loop carries: trace with a guess, and again if the body disagrees."""
    carried_type = carried.first_guess(initial)
    for attempt in range(_MOST_ATTEMPTS):
        block, entry, final = trace(carried_type)
        revised = carried.revise(carried_type, initial, entry, final, is_first=attempt == 0)
        if revised == carried_type:
            with current_tracer().inside(block):
                emit(scf.YieldOp(*carried_type.flatten(final)))
            return carried_type, block
        block.drop_all_references()
        carried_type = revised
    raise CompileError("the types of this loop's variables keep changing; cast them before it")


def trace_while(
    condition: Callable[[State], object], body: Callable[[State], State], initial: State
) -> Any:
    """Emit an `scf.while`, as `while_loop` does, but give `Unusable` for state of no one type."""
    tracer = current_tracer()

    def trace(carried_type: CarriedType) -> _TracedBody:
        block = Block(arg_types=carried_type.types())
        with tracer.inside(block):
            entry = carried_type.rebuild(iter(block.args))
            return _TracedBody(block, entry, body(entry))

    def whole() -> tuple[scf.WhileOp, CarriedType]:
        carried_type, after = _trace_until_stable(initial, trace)
        before = Block(arg_types=carried_type.types())
        with tracer.inside(before):
            goes_on = cast(truth(condition(carried_type.rebuild(iter(before.args)))), dtypes.bool)
            emit(scf.ConditionOp(goes_on.ssa, *before.args))
        operands = carried_type.flatten(initial)
        op = scf.WhileOp(operands, carried_type.types(), Region(before), Region(after))
        if tracer.is_users and not tracer.examples and polls_in_vain(op):
            raise CompileError(
                "nothing in this loop changes what its condition reads; to wait for another "
                "thread, read with gp.atomic.load"
            )
        return op, carried_type

    return _results(whole)


@dataclass(frozen=True, eq=False)
class Range:
    """A `range` whose bounds may be run-time values."""

    start: Integer
    stop: Integer
    step: Integer

    def __post_init__(self) -> None:
        for bound in (self.start, self.stop, self.step):
            require_integer(bound, "an argument of range")
        if known_integer(self.step) == 0:
            raise InvalidValueError("the step of a range must not be zero")

    @property
    def dtype(self) -> DType:
        """The type of the loop variable: int32 if that holds all three arguments."""
        kinds = [require_integer(bound, "") for bound in (self.start, self.stop, self.step)]
        fits = all(dtypes.int32.holds(kind.highest) for kind in kinds)
        return dtypes.int32 if fits else dtypes.int64

    @property
    def variable_type(self) -> NumberType:
        start, stop, step = map(bounds_of, (self.start, self.stop, self.step))
        up, down = Bounds(start.low, stop.high - 1), Bounds(stop.low + 1, start.high)
        low, high = up if step.low > 0 else down if step.high < 0 else hull(up, down)
        return NumberType(self.dtype, True).holding(Bounds(low, max(low, high)))

    @property
    def counter_dtype(self) -> DType:
        """A type in which the step that passes the end cannot overflow."""
        stop, step = known_integer(self.stop), known_integer(self.step)
        is_safe = step in (1, -1) or (
            stop is not None and step is not None and dtypes.int32.holds(stop + step)
        )
        return self.dtype if is_safe else dtypes.int64

    def __reversed__(self) -> "Range":
        step = known_integer(self.step)
        if step is None:
            raise InvalidTypeError("only a range with a constant step can be reversed")
        start, sign = cast(self.start, dtypes.int64), 1 if step > 0 else -1
        last = start + (cast(self.stop, dtypes.int64) - start - sign) // step * step
        return Range(last, start - sign, -step)

    @property
    def is_not_empty(self) -> Condition:
        start, stop, step = self.start, self.stop, self.step
        return ((step > 0) & (start < stop)) | ((step < 0) & (start > stop))

    def __bool__(self) -> NoReturn:
        raise InvalidTypeError("compare the bounds of a range that are run-time values yourself")

    def __iter__(self) -> NoReturn:
        raise InvalidTypeError("only a `for` statement can go through a range with run-time bounds")

    def __repr__(self) -> str:
        return "a range with run-time bounds"


def trace_for(
    range_: Range,
    body: Callable[[Value, State], State],
    initial: State,
    has_left: Callable[[State], Condition] | None = None,
) -> Any:
    """Loop over a range. The loop ends early once `has_left(state)` holds, if that is given."""
    dtype = range_.counter_dtype
    start, stop, step = (cast(each, dtype) for each in (range_.start, range_.stop, range_.step))
    variable = range_.variable_type

    def iteration(counter: Value, state: State) -> State:
        return body(variable.wrap(cast(counter, variable.dtype)), state)

    known_step = known_integer(range_.step)
    # Host code can afford the test at each step. In a kernel only a huge step is worth it.
    low, high = bounds_of(range_.step)
    may_wrap = bool(current_tracer().examples) or max(-low, high) > _LARGEST_PLAIN_STEP
    if has_left is None and known_step is not None and 0 < known_step <= _LARGEST_PLAIN_STEP:
        return _trace_scf_for(start, stop, step, iteration, initial)
    if known_step is None:
        check(step != 0, "the step of a range must not be zero")

    def goes_on(current: tuple[Value, State]) -> Value:
        counter, state = current
        is_inside = select(step > 0, counter < stop, (step < 0) & (counter > stop))
        return is_inside if has_left is None else select(has_left(state), False, is_inside)

    def advanced(counter: Value) -> Value:
        after: Value = counter + step
        is_exact = not may_wrap or known_step in (1, -1)
        return after if is_exact else select((after < counter) == (step < 0), after, stop)

    final = trace_while(
        goes_on, lambda each: (advanced(each[0]), iteration(*each)), (start, initial)
    )
    return final[1]


def _trace_scf_for(
    start: Value, stop: Value, step: Value, body: Callable[[Value, State], State], initial: State
) -> Any:
    def trace(carried_type: CarriedType) -> _TracedBody:
        block = Block(arg_types=[start.dtype.ir_type, *carried_type.types()])
        with current_tracer().inside(block):
            entry = carried_type.rebuild(iter(block.args[1:]))
            return _TracedBody(block, entry, body(Value(block.args[0], start.dtype), entry))

    def whole() -> tuple[scf.ForOp, CarriedType]:
        carried_type, block = _trace_until_stable(initial, trace)
        op = scf.ForOp(start.ssa, stop.ssa, step.ssa, carried_type.flatten(initial), block)
        return op, carried_type

    return _results(whole)
