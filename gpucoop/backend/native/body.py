"""Exports a host function. A *dry* run of it only checks, and works out the sizes."""

from collections.abc import Iterator, Sequence
from functools import reduce

from llvmlite import ir
from xdsl.dialects import math, memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, SSAValue

from gpucoop.backend.export import COMMON_RULES
from gpucoop.backend.export.exporter import (
    F64,
    I1,
    I8,
    I32,
    I64,
    LLVM,
    POINTER,
    ArrayParts,
    Exported,
    Rules,
    is_narrow_float,
    parameter_types,
)
from gpucoop.backend.interface import SLOT_BYTES
from gpucoop.backend.native.contexts import Build, Word, handle_word
from gpucoop.backend.native.interface import Interface, Operand, Status
from gpucoop.backend.native.writer import NULL, Writer
from gpucoop.dialects import host, kernel, types
from gpucoop.dialects.flow import terminator
from gpucoop.dialects.locations import location_of
from gpucoop.printf import as_c_format
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES
from gpucoop.tma import TENSOR_MAP_BYTES

rules = Rules(COMMON_RULES)

_ALLOCATION_BYTES = 256
_DEVICE_MEMORY, _PROMOTE_128_BYTES = 2, 2
_TENSOR_TYPES, _SWIZZLES = {1: 0, 2: 1, 4: 2, 8: 4}, {0: 0, 32: 1, 64: 2, 128: 3}
"""The driver's numbers for unsigned elements of so many bytes, and for the widths of panels."""


def parameters_of(interface: Interface) -> list[list[LLVM]]:
    """The C parameters of each argument, and then of each result."""
    arguments = [
        parameter_types(each.dtype.ir_type, POINTER)
        if each.shape is None
        else [POINTER, *(I64 for _ in each.open_numbers())]
        for each in interface.arguments
    ]
    return arguments + [[POINTER] for _ in interface.results]


class Body(Writer):
    """Takes a context's record, the workspace, the stream, the sizes to fill, and the parameters.

    The run is dry if the sizes are not null. Workspace is a stack, which a block leaves as it has
    found it, unless it passes an array on.
    """

    rules = rules

    def __init__(self, module: LLVM, interface: Interface, build: Build, first_number: int) -> None:
        flat = [type_ for each in parameters_of(interface) for type_ in each]
        super().__init__(module, f".{build.target.name}", [*[POINTER] * 4, *flat])
        self.record, self._workspace, self.stream, sizes, *given = self.parameters
        self.is_real = self.builder.not_(self.is_set(sizes))
        self.kernels = {image.name: (n, image) for n, image in enumerate(build.kernels)}
        self.first_number = first_number
        self._top, self._peak = self.variable(I64, I64(0)), self.variable(I64, I64(0))
        remaining, block = iter(given), build.main.body.block
        pairs = zip(interface.arguments, block.args, strict=True)
        arguments = [self._given(each, value, remaining) for each, value in pairs]
        self._results = dict(zip(terminator(build.main.body).operands, remaining, strict=True))
        results = self.export_block(block, arguments)
        with self.builder.if_then(self.is_set(sizes)):
            found = [*(extent for each in results for extent in each.shape), self.read(self._peak)]
            for number, value in enumerate(found):
                self.builder.store(value, self.offset(sizes, number, I64))
        self.succeed()

    def _given(self, operand: Operand, value: SSAValue, given: Iterator[LLVM]) -> Exported:
        if operand.shape is None:
            number = next(given)
            if is_narrow_float(value.type):
                return self.narrow(number, value.type)
            return self.is_set(number) if types.bits_of(value.type) == 1 else number
        pointer = next(given)
        shape = [next(given) if each is None else I64(each) for each in operand.shape]
        if operand.strides is None:
            return self.packed(pointer, shape)
        return ArrayParts(
            pointer, shape, [next(given) if n is None else I64(n) for n in operand.strides]
        )

    def packed(self, pointer: LLVM, shape: list[LLVM]) -> ArrayParts:
        strides = [
            reduce(self.builder.mul, shape[axis + 1 :], I64(1)) for axis in range(len(shape))
        ]
        return ArrayParts(pointer, shape, strides)

    def size_of(self, shape: Sequence[LLVM], array: SSAValue) -> LLVM:
        return reduce(self.builder.mul, shape, I64(types.bytes_of(types.element_of(array.type))))

    def allocate(self, array: SSAValue, shape: list[LLVM]) -> LLVM:
        if array in self._results:
            return self._results[array]
        builder, start = self.builder, self.read(self._top)
        padded = builder.add(self.size_of(shape, array), I64(_ALLOCATION_BYTES - 1))
        builder.store(
            end := builder.add(start, builder.and_(padded, I64(-_ALLOCATION_BYTES))), self._top
        )
        builder.store(self.overloaded("smax", self.read(self._peak), end), self._peak)
        return self.offset(self._workspace, start)

    def export_block(self, block: Block, arguments: Sequence[Exported] = ()) -> list[Exported]:
        top, passed = self.read(self._top), super().export_block(block, arguments)
        if not any(isinstance(each, MemRefType) for each in list(block.ops)[-1].operand_types):
            self.builder.store(top, self._top)
        return passed

    def bounds(self, array: SSAValue) -> tuple[LLVM, LLVM, LLVM]:
        """The addresses of its first byte and of that after its last, and whether it has any."""
        builder, (pointer, shape, strides) = self.builder, self[array]
        size = types.bytes_of(types.element_of(array.type))
        low = builder.ptrtoint(pointer, I64)
        high, has_any = builder.add(low, I64(size)), I1(1)
        for extent, stride in zip(shape, strides, strict=True):
            reach = builder.mul(builder.mul(builder.sub(extent, I64(1)), stride), I64(size))
            low = builder.add(low, self.overloaded("smin", reach, I64(0)))
            high = builder.add(high, self.overloaded("smax", reach, I64(0)))
            has_any = builder.and_(has_any, self.is_set(extent))
        return low, high, has_any

    def reported(self, op: host.AssertOp | kernel.PrintOp) -> list[LLVM]:
        self.store_reported_values(op, words := self.words([I64(0)] * len(op.values)))
        return self.read_printed(words, op.format.data)


@rules(host.AssertOp)
def _assert(body: Body, op: host.AssertOp) -> None:
    with body.builder.if_then(body.builder.not_(body[op.condition]), likely=False):
        body.fail(Status.BAD_ARGUMENT, op.format.data, *body.reported(op), location=location_of(op))


@rules(kernel.PrintOp)
def _print(body: Body, op: kernel.PrintOp) -> None:
    with body.builder.if_then(body.is_real):
        body.variadic(
            "printf", [body.text(f"{as_c_format(op.format.data)}\n".encode())], body.reported(op)
        )


@rules(host.AllocOp)
def _alloc(body: Body, op: host.AllocOp) -> ArrayParts:
    shape = list(map(body.number, op.shape))
    return body.packed(body.allocate(op.result, shape), shape)


@rules(host.ViewOp)
def _view(body: Body, op: host.ViewOp) -> ArrayParts:
    pointer = body.offset(
        body[op.array].pointer, body.size_of([body.number(op.offset or 0)], op.array)
    )
    shape = list(map(body.number, op.shape))
    if op.all_strides is None:
        return body.packed(pointer, shape)
    return ArrayParts(pointer, shape, list(map(body.number, op.all_strides)))


@rules(host.SpanOp)
def _span(body: Body, op: host.SpanOp) -> list[Exported]:
    builder, (low, high, has_any), size = (
        body.builder,
        body.bounds(op.array),
        body.size_of([], op.array),
    )
    start = builder.and_(low, I64(-LINE_BYTES))
    end = builder.and_(builder.add(high, I64(WIDEST_ACCESS_BYTES - 1)), I64(-WIDEST_ACCESS_BYTES))
    length = builder.select(has_any, builder.sdiv(builder.sub(end, start), size), I64(0))
    first = builder.sdiv(builder.sub(builder.ptrtoint(body[op.array].pointer, I64), start), size)
    return [body.packed(builder.inttoptr(start, POINTER), [length]), first]


@rules(host.StrideOp)
def _stride(body: Body, op: host.StrideOp) -> LLVM:
    return body[op.array].strides[op.axis.value.data]


@rules(host.AddressOp)
def _address(body: Body, op: host.AddressOp) -> LLVM:
    return body.builder.ptrtoint(body[op.array].pointer, I64)


@rules(host.OverlapOp)
def _overlap(body: Body, op: host.OverlapOp) -> LLVM:
    (low, high, has_some), (start, end, has_others) = map(body.bounds, op.operands)
    meet = body.builder.icmp_unsigned("<", low, end), body.builder.icmp_unsigned("<", start, high)
    return reduce(body.builder.and_, [*meet, has_some, has_others])


@rules(host.ProcessorsOp)
def _processors(body: Body, op: host.ProcessorsOp) -> LLVM:
    return body.read(body.record, I64, Word.PROCESSORS)


@rules(host.ResidentBlocksOp)
def _resident_blocks(body: Body, op: host.ResidentBlocksOp) -> LLVM:
    return body.read(
        body.record, I64, handle_word(body.kernels[op.callee.root_reference.data][0]) + 1
    )


@rules(host.LaunchOp)
def _launch(body: Body, op: host.LaunchOp) -> None:
    builder, (number, image) = body.builder, body.kernels[op.callee.root_reference.data]
    grid = [builder.trunc(body.number(each), I32) for each in op.grid]
    with builder.if_then(reduce(builder.and_, map(body.is_set, grid), body.is_real)):
        pointers = [pointer for each in op.arguments for pointer in _parameters(body, each)]
        if image.can_report:
            hidden = body.read(body.record, I64, Word.ERRORS), I64(body.first_number + number)
            pointers += (body.words([each]) for each in hidden)
        function = body.read(body.record, POINTER, handle_word(number))
        shape = *grid, *map(I32, (*image.block, image.shared_bytes))
        arguments = function, *shape, body.stream, body.words(pointers)
        if image.is_cooperative:
            body.cuda("cuLaunchCooperativeKernel", *arguments)
        else:
            body.cuda("cuLaunchKernel", *arguments, NULL)


def _parameters(body: Body, argument: SSAValue) -> list[LLVM]:
    """The address of each parameter of a kernel that the argument becomes."""
    value, type_ = body[argument], argument.type
    if isinstance(type_, MemRefType):
        values = body.flatten([value], [type_])
    elif not types.is_scalar(type_):
        return [value]
    else:
        values = [body.builder.zext(value, I8) if value.type == I1 else body.widen(value, type_)]
    return [body.variable(ir.ArrayType(I8, SLOT_BYTES), each) for each in values]


@rules(host.ClearOp)
def _clear(body: Body, op: host.ClearOp) -> None:
    pointer, shape, _ = body[op.destination]
    size = body.size_of(shape, op.destination)
    with body.builder.if_then(body.builder.and_(body.is_real, body.is_set(size))):
        body.cuda("cuMemsetD8Async", pointer, I8(0), size, body.stream)


@rules(host.MemcpyOp)
def _memcpy(body: Body, op: host.MemcpyOp) -> None:
    builder, (*outer, length) = body.builder, body[op.source].shape
    width = body.size_of([length], op.source)
    with builder.if_then(builder.and_(body.is_real, body.bounds(op.source)[2])):
        if not outer:
            body.cuda(
                "cuMemcpyAsync",
                body[op.destination].pointer,
                body[op.source].pointer,
                width,
                body.stream,
            )
            return
        depth, height = [I64(1), *outer][-2:]
        sides = (word for each in op.operands for word in _side(body, each, width, height, depth))
        body.cuda("cuMemcpy3DAsync_v2", body.words([*sides, width, height, depth]), body.stream)


def _side(body: Body, array: SSAValue, width: LLVM, height: LLVM, depth: LLVM) -> list[LLVM]:
    """Half of a CUDA_MEMCPY3D. The stride of an axis of one element may be anything."""
    builder, (pointer, _, strides), zero = body.builder, body[array], I64(0)
    slices, rows = (body.size_of([each], array) for each in [zero, *strides][-3:-1])
    has_rows, has_slices = (builder.icmp_signed(">", each, I64(1)) for each in (height, depth))
    pitch = builder.select(has_rows, rows, builder.select(has_slices, slices, width))
    between = builder.select(
        has_slices, builder.sdiv(slices, body.overloaded("smax", pitch, I64(1))), height
    )
    return [
        *[zero] * 4,
        I64(_DEVICE_MEMORY),
        zero,
        builder.ptrtoint(pointer, I64),
        zero,
        zero,
        pitch,
        between,
    ]


@rules(host.TensorMapOp)
def _tensor_map(body: Body, op: host.TensorMapOp) -> LLVM:
    builder, (pointer, shape, strides), box = body.builder, body[op.array], op.box.get_values()
    size, made = (
        types.bytes_of(types.element_of(op.array.type)),
        body.variable(ir.ArrayType(I8, TENSOR_MAP_BYTES), alignment=64),
    )
    with builder.if_then(builder.and_(body.is_real, body.bounds(op.array)[2])):
        # The stride of an axis of one element means nothing, and must still keep to the rules.
        steps = [
            builder.select(
                builder.icmp_signed(">", n, I64(1)),
                builder.mul(stride, I64(size)),
                I64(WIDEST_ACCESS_BYTES),
            )
            for n, stride in zip(shape[:-1], strides, strict=False)
        ]
        lists = shape, steps or [I64(WIDEST_ACCESS_BYTES)], list(map(I32, box)), [I32(1)] * len(box)
        options = 0, _SWIZZLES[0 if op.swizzled is None else box[-1] * size], _PROMOTE_128_BYTES, 0
        array = (
            I32(_TENSOR_TYPES[size]),
            I32(len(box)),
            pointer,
            *(body.words(x[::-1]) for x in lists),
        )
        body.cuda("cuTensorMapEncodeTiled", made, *array, *map(I32, options))
    return made


_IN_LIBM: dict[type[Operation], str] = {
    math.PowFOp: "pow",
    math.ExpM1Op: "expm1",
    kernel.RemainderOp: "fmod",
    **{
        op: op.name.removeprefix("math.")
        for op in (
            *(math.ExpOp, math.Exp2Op, math.ErfOp, math.LogOp, math.Log2Op, math.Log10Op),
            *(math.Log1pOp, math.SinOp, math.CosOp, math.TanOp, math.TanhOp),
        )
    },
}


@rules(*_IN_LIBM, math.RsqrtOp)
def _of_floats(body: Body, op: Operation) -> LLVM:
    """In float64, as the host code of a Python call has it."""
    builder, type_ = body.builder, op.results[0].type
    operands = [builder.fpext(body.widen(each, type_), F64) for each in body.operands(op)]
    if isinstance(op, math.RsqrtOp):
        result = builder.fdiv(F64(1), body.overloaded("sqrt", *operands))
    else:
        result = body.call(_IN_LIBM[type(op)], F64, *operands)
    return (
        body.narrow(result, type_)
        if is_narrow_float(type_)
        else builder.fptrunc(result, body[op.operands[0]].type)
    )


del rules[memref.LoadOp], rules[memref.StoreOp]  # The host cannot reach the device's memory.
