"""Traces a Python function into a module: a host function, and the kernels that it launches."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, NamedTuple, ParamSpec

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ArrayAttr, BoolAttr, FunctionType, MemRefType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from gpucoop import providers
from gpucoop.builder import nested
from gpucoop.builder.arrays import Array
from gpucoop.builder.columns import ColumnArgument
from gpucoop.builder.syntax.captures import Captures, adopt
from gpucoop.builder.tracer import Tracer, emit
from gpucoop.builder.values import Value, WideInteger
from gpucoop.dialects import host, kernel, types
from gpucoop.dialects.arrays import facts_of
from gpucoop.dialects.facts import Facts, set_argument_facts
from gpucoop.dialects.flow import incoming
from gpucoop.dialects.locations import location_attribute
from gpucoop.dialects.printing import to_text
from gpucoop.dialects.remarks import CONFIGS, add_remark, strings_to_attribute
from gpucoop.dialects.verify import verify
from gpucoop.dialects.views import source_of_view
from gpucoop.dialects.walks import find_ops, ops_in
from gpucoop.errors import CompileError, Error, InvalidTypeError, Location, describe
from gpucoop.jit.arguments import Constant, Kind, ScalarKind
from gpucoop.jit.guards import Guards
from gpucoop.jit.inspection import GENERIC
from gpucoop.jit.specialization import Arguments, Contract
from gpucoop.locks import holding_off_forks
from gpucoop.passes.rewriting import before
from gpucoop.passes.simplify import merge_repeats, remove_dead
from gpucoop.runtime.interop import is_array
from gpucoop.runtime.views import ArrayKind
from gpucoop.target import WIDEST_ACCESS_BYTES

Given = ParamSpec("Given")

_NEVER_THE_SAME = (
    "a helper that runs while compiling gives something else each time, as a counter or a new "
    "seed does, and every call would get its first result; pass that as an argument"
)
_UNKNOWN_SIZES = "they depend on a loop's round or on data, so a general and slower kernel serves"


class Trace(NamedTuple):
    module: ModuleOp
    main: func.FuncOp
    captures: Captures
    contract: Contract
    line_info: bool

    def text(self) -> str:
        return to_text(self.module)


def _twice_if_in_doubt(once: Callable[Given, Trace]) -> Callable[Given, Trace]:
    """Where plain Python kept notes or read a clock, a second trace must equal the first."""

    @wraps(once)
    def checked(*arguments: Given.args, **keywords: Given.kwargs) -> Trace:
        if not (first := once(*arguments, **keywords)).captures.doubts:
            return first
        if first.captures.reads_the_time:
            time.sleep(1.001 - time.time() % 1)  # Else `int(time.time())` would seem constant.
        second = once(*arguments, **keywords)
        if first.text() != second.text() or first.contract != second.contract:
            raise CompileError(
                _NEVER_THE_SAME, (second.captures.doubts or first.captures.doubts)[0]
            )
        second.captures.keep_guards_of(first.captures)
        return second

    return checked


@_twice_if_in_doubt
@holding_off_forks()
def trace(
    function: Callable[..., Any],
    arguments: Arguments,
    names: Sequence[str],
    location: Location | None,
    configs: dict[str, int],
) -> Trace:
    """Trace a host function, given the names of its leaves, and a location if it is a user's."""
    tracer, main, guards = _begin(arguments, names, location)
    module, captures = main.parent_op(), Captures()
    assert isinstance(module, ModuleOp)
    if configs:
        module.attributes[CONFIGS] = strings_to_attribute({op: str(n) for op, n in configs.items()})
    try:
        with captures.recording(), tracer.active():
            results, structure = nested.flatten(_call(function, arguments, main))
            kinds = _return(main, results, location)
        _note_choices(main, tracer)
        _finish(module, main, guards)
    except Error as error:  # The message has the user's line; our own frames add nothing.
        raise error.with_traceback(None) from error.__cause__
    asks_for_overlaps = tracer.is_users and tracer.asks_for_overlaps
    contract = Contract(guards.source, guards.positions_read, structure, kinds, asks_for_overlaps)
    return Trace(module, main, captures, contract, tracer.wants_line_info)


@holding_off_forks()
def trace_host_code(
    function: Callable[..., Any],
    arguments: Arguments,
    names: Sequence[str],
    location: Location | None,
) -> tuple[func.FuncOp, Guards, Captures, Any]:
    """The host function before any provider has looked at it, and its result as traced values."""
    tracer, main, guards = _begin(arguments, names, location)
    try:
        with (captures := Captures()).recording(), tracer.active():
            result = _call(function, arguments, main)
            _return(main, nested.flatten(result)[0], location)
    except Error as error:  # A context manager from `contextlib` would put the frames back.
        raise error.with_traceback(None) from error.__cause__
    return main, guards, captures, result


def _begin(
    arguments: Arguments, names: Sequence[str], location: Location | None
) -> tuple[Tracer, func.FuncOp, Guards]:
    main = _host_function(arguments.kinds, names, location)
    tracer, guards = Tracer(main.body.block), Guards(main, arguments.values)
    tracer.module, tracer.examples = ModuleOp([main]).body.block, guards
    tracer.location, tracer.is_users = location, location is not None
    return tracer, main, guards


def _call(function: Callable[..., Any], arguments: Arguments, main: func.FuncOp) -> Any:
    values = iter(main.body.block.args)
    leaves = [_parameter(kind, values) for kind in arguments.kinds]
    return function(*arguments.leaves.arguments(leaves))


def _host_function(kinds: Sequence[Kind], names: Sequence[str], location: Any) -> func.FuncOp:
    parts = [(name, part) for name, kind in zip(names, kinds, strict=True) for part in _parts(kind)]
    main = func.FuncOp("main", ([_ir_type(kind) for _, kind in parts], ()))
    for argument, (name, _) in zip(main.body.block.args, parts, strict=True):
        argument.name_hint = name_hint(name)
    set_argument_facts(main, [_facts(kind) for _, kind in parts])
    if location:
        main.location = location_attribute(location)
    return main


def name_hint(name: str) -> str | None:
    """xDSL takes a final underscore and number for its own."""
    hint = name.translate(str.maketrans(".", "_", "[]'"))
    return (
        hint
        if hint.isascii() and hint.isidentifier() and not hint.split("_")[-1].isdigit()
        else None
    )


def _parts(kind: Kind) -> Sequence[ArrayKind | ScalarKind]:
    if isinstance(kind, ArrayKind | ScalarKind):
        return [kind]
    return [] if isinstance(kind, Constant) else kind.parts


def _ir_type(kind: ArrayKind | ScalarKind) -> Attribute:
    if isinstance(kind, ScalarKind):
        return kind.dtype.ir_type
    layout = None if kind.strides in ((), (1,)) else kind.strides
    space = types.HOST if kind.is_on_host else types.GLOBAL
    return types.array_type(kind.dtype.ir_type, [None] * len(kind.strides), layout, space)


def _facts(kind: ArrayKind | ScalarKind) -> Facts:
    is_array = isinstance(kind, ArrayKind)
    return Facts(kind.alignment, kind.is_small, kind.is_disjoint) if is_array else Facts()  # type: ignore[union-attr]


def _parameter(kind: Kind, values: Iterator[SSAValue]) -> Any:
    if isinstance(kind, Constant):
        adopt(kind.value)
        return kind.value
    if isinstance(kind, ArrayKind):
        return Array(next(values), kind.dtype)
    if isinstance(kind, ScalarKind):
        return Value(next(values), kind.dtype, is_weak=kind.is_weak)
    return kind.assembled([_parameter(part, values) for part in kind.parts])


def _return(main: func.FuncOp, results: list[Any], location: Location | None) -> list[Kind | None]:
    values = [each.ssa for each in results if isinstance(each, Array | Value)]
    emit(func.ReturnOp(*values))
    inputs = main.function_type.inputs.data
    main.function_type = FunctionType.from_lists(inputs, [each.type for each in values])
    dtypes = [each.dtype for each in results if isinstance(each, Array | Value)]
    if any(each.is_signed or each.is_unsigned for each in dtypes):
        flags = (BoolAttr.from_bool(each.is_unsigned) for each in dtypes)
        main.attributes[host.UNSIGNED_RESULTS] = ArrayAttr(flags)
    return [_kind_of_result(each, location) for each in results]


def _kind_of_result(result: Any, location: Location | None) -> Kind | None:
    if isinstance(result, Array):
        return None
    if isinstance(result, Value):
        return ScalarKind(result.dtype, result.is_weak or result.is_wide)
    is_traced = type(result).__module__.startswith("gpucoop.builder.") and not _is_plain(result)
    if (
        is_traced
        or is_array(result)
        or isinstance(result, ColumnArgument)
        or type(result).__hash__ is None
    ):
        raise InvalidTypeError(
            "a program returns numbers, constants, its arguments and the arrays that it makes, "
            f"alone or in containers; got {describe(result)}",
            location,
        )
    return Constant(int(result) if isinstance(result, WideInteger) else result)


def _is_plain(result: Any) -> bool:
    return isinstance(result, int) or hasattr(result, "itemsize")


def _finish(module: ModuleOp, main: func.FuncOp, guards: Guards) -> None:
    guards.forget_unknown()
    operands = dict.fromkeys(each for op in ops_in(main) for each in op.operands)
    for array in operands:
        if isinstance(array.type, MemRefType) and incoming(array):
            guards.follow_carried(array)
    users = [
        op for op in ops_in(main) if isinstance(op, host.LaunchOp) or providers.has_providers(op)
    ]
    _state_facts([each for op in users for each in op.operands], guards)
    for op in filter(providers.has_providers, users):
        _specialize(op, guards)
    merge_repeats(main, {})
    remove_dead(main)
    wanted = {op.launched for op in find_ops(main, host.KernelUserOp)}
    for function in kernel.kernels_of(module):
        if function not in wanted:  # It is from a trace of a loop that was done again.
            module.body.block.erase_op(function)
    module.body.block.add_op(module.body.block.detach_op(main))
    verify(module)


def _state_facts(operands: list[SSAValue], guards: Guards) -> None:
    """Let allocations and views have the facts of their examples, as arguments do."""
    pending, seen = [each for each in operands if isinstance(each.type, MemRefType)], set()
    while pending:
        if (array := pending.pop()) in seen:
            continue
        seen.add(array)
        op, known = array.owner, facts_of(array)
        can_state = isinstance(op, host.AllocOp | host.ViewOp | memref.SubviewOp)
        if can_state and (known.align, known.small) == (WIDEST_ACCESS_BYTES, True):
            continue
        if can_state and (facts := guards.guarded_facts(array)):
            op.attributes |= facts.to_attribute().data  # type: ignore[union-attr]
        else:
            pending += incoming(array) or filter(None, [source_of_view(array)])


def _note_choices(main: func.FuncOp, tracer: Tracer) -> None:
    for (subject, provider), refused in tracer.choices.items():
        add_remark(main, subject, provider, refused)
    if tracer.has_unknown_sizes:
        add_remark(main, GENERIC, f"some are not known; {_UNKNOWN_SIZES}")


def _specialize(op: Operation, guards: Guards) -> None:
    with before(op) as tracer:
        tracer.examples = guards
        providers.specialize(op)
    if tracer.has_unknown_sizes:
        add_remark(op, GENERIC, f"not known for {op.name}; {_UNKNOWN_SIZES}")
