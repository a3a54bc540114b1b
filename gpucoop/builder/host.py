"""Host code, for the providers of host ops: arrays, transfers, and launches of traced kernels."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import Block, Region, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array
from gpucoop.builder.dtypes import DType
from gpucoop.builder.forms import make_like
from gpucoop.builder.reporting import Text
from gpucoop.builder.tracer import Tracer, current_tracer, emit, emit_plain
from gpucoop.builder.values import Value, cast, from_index, to_index
from gpucoop.dialects import host, kernel, types

Integer: TypeAlias = Value | int


def _known(numbers: Sequence[Integer]) -> list[int | None]:
    return [each if isinstance(each, int) else None for each in numbers]


def _open(numbers: Sequence[Integer]) -> list[SSAValue]:
    return [to_index(each) for each in numbers if not isinstance(each, int)]


def allocate(shape: Sequence[Integer], dtype: DType, space: str = types.GLOBAL) -> Array:
    type_ = types.array_type(dtype.ir_type, _known(shape), space=space)
    return Array(emit_plain(host.AllocOp, _open(shape), [type_]).results[0], dtype)


def extents_of(allocation: host.AllocOp) -> tuple[Integer, ...]:
    """From its operands, so that the allocation itself can go away."""
    open_, known = iter(allocation.extents), types.shape_of(types.type_of_array(allocation.result))
    return tuple(from_index(next(open_)) if each is None else each for each in known)


def strides_of(array: Array) -> list[Integer]:
    def read(axis: int) -> Value:
        op = emit_plain(host.StrideOp, [array.ssa], [IndexType()], axis=IntegerAttr(axis, 64))
        return from_index(op.results[0])

    known = types.strides_of(array.type)
    return [read(axis) if stride is None else stride for axis, stride in enumerate(known)]


def view(
    array: Array,
    shape: Sequence[Integer],
    strides: Sequence[Integer] | None = None,
    offset: Integer = 0,
) -> Array:
    """The array's memory under another layout, which without strides is packed."""
    layout = None if strides is None else _known(strides)
    space = types.space_of(array.type)
    type_ = types.array_type(array.dtype.ir_type, _known(shape), layout, space)
    start = None if _known([offset]) == [0] else to_index(offset)
    operands = [array.ssa, start, _open(shape), _open(strides or ())]
    return Array(
        emit(host.ViewOp.build(operands=operands, result_types=[type_])).result, array.dtype
    )


def span(array: Array) -> tuple[Array, Value]:
    """The memory around an array as unsigned integers, and the index of the array's first."""
    op = emit_plain(host.SpanOp, [array.ssa], [host.span_type(array.type), IndexType()])
    bits = dtypes.integer(8 * array.dtype.itemsize, signed=False)
    return Array(op.results[0], bits), from_index(op.results[1])


def memcpy(destination: Array, source: Array) -> None:
    emit_plain(host.MemcpyOp, [source.ssa, destination.ssa])


def pack(destination: Array, source: Array) -> None:
    emit_plain(host.PackOp, [source.ssa, destination.ssa])


def clear(destination: Array) -> None:
    emit_plain(host.ClearOp, [destination.ssa])


def processors() -> Value:
    return from_index(emit_plain(host.ProcessorsOp, (), [IndexType()]).results[0])


def require(condition: Any, *message: Any) -> None:
    """Raise the message, when the program runs, if the condition is false."""
    if condition is not True:
        text = Text.join("", message)
        values = [value.ssa for value in text.values]
        emit(host.AssertOp(cast(condition, dtypes.bool).ssa, text.format, values))


def launch(
    function: Callable[..., None],
    blocks: Integer,
    threads: int,
    *arguments: Any,
    occupancy: int = 0,
) -> None:
    """Trace a function as a new kernel of the module, and launch it.

    Values and arrays among the arguments, in tuples and lists too, become its parameters. All else
    is a constant.
    """
    outer = current_tracer()
    assert outer.module is not None
    passed = list(dict.fromkeys(each.ssa for each in _run_time_parts(arguments)))
    body, shapes = Block(arg_types=[each.type for each in passed]), ((threads, 1, 1), (1, 1, 1))
    inner = Tracer(body, *shapes)
    inner.location = outer.location
    with inner.active():
        function(*_inside(arguments, dict(zip(passed, body.args, strict=True))))
        emit(kernel.ReturnOp())
    name = _free_name(outer.module, function.__name__)
    outer.module.add_op(traced := kernel.FuncOp(name, *shapes, Region(body)))
    if occupancy:
        traced.attributes["occupancy"] = IntegerAttr(occupancy, 64)
    emit(
        host.LaunchOp(name, [blocks if isinstance(blocks, int) else to_index(blocks), 1, 1], passed)
    )


def _run_time_parts(thing: Any) -> Iterator[Value | Array]:
    if isinstance(thing, Value | Array):
        yield thing
    elif isinstance(thing, tuple | list):
        for item in thing:
            yield from _run_time_parts(item)


def _inside(thing: Any, parameters: dict[SSAValue, SSAValue]) -> Any:
    if isinstance(thing, Value | Array):
        return type(thing)(parameters[thing.ssa], thing.dtype)
    if isinstance(thing, tuple | list):
        return make_like(type(thing), [_inside(item, parameters) for item in thing])
    return thing


def _free_name(module: Block, wanted: str) -> str:
    taken = {getattr(op.properties.get("sym_name"), "data", None) for op in module.ops}
    names = (f"{wanted}_{n}" if n else wanted for n in range(len(taken) + 1))
    return next(name for name in names if name not in taken)
