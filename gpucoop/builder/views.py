"""An array's memory under another layout, on the host. It works on values of the IR."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import SSAValue

from gpucoop.builder.tracer import emit, emit_plain
from gpucoop.builder.values import Integer, Value, from_index, to_index
from gpucoop.dialects import host, types
from gpucoop.dialects.facts import Facts


def constants_among(numbers: Sequence[Integer]) -> list[int | None]:
    return [each if isinstance(each, int) else None for each in numbers]


def indices_among(numbers: Sequence[Integer]) -> list[SSAValue]:
    """The run-time numbers among these, as `index` operands."""
    return [to_index(each) for each in numbers if not isinstance(each, int)]


def swapped(numbers: Sequence[Integer]) -> tuple[Integer, ...]:
    """A number for each axis, with the last two swapped."""
    return *numbers[:-2], numbers[-1], numbers[-2]


def strides_of(array: SSAValue) -> list[Integer]:
    def read(axis: int) -> Value:
        op = emit_plain(host.StrideOp, [array], [IndexType()], axis=IntegerAttr(axis, 64))
        return from_index(op.results[0])

    known = types.strides_of(types.type_of_array(array))
    return [read(axis) if stride is None else stride for axis, stride in enumerate(known)]


def view(
    array: SSAValue,
    shape: Sequence[Integer],
    strides: Sequence[Integer] | None = None,
    offset: Integer = 0,
    facts: Facts | None = None,
) -> SSAValue:
    whole = types.type_of_array(array)
    layout = None if strides is None else constants_among(strides)
    type_ = types.array_type(
        whole.element_type, constants_among(shape), layout, types.space_of(whole)
    )
    start = None if constants_among([offset]) == [0] else to_index(offset)
    op = host.ViewOp.build(
        operands=[array, start, indices_among(shape), indices_among(strides or ())],
        result_types=[type_],
        attributes=facts.to_attribute().data if facts else {},
    )
    return emit(op).result
