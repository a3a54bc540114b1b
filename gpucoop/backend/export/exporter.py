"""Walks a kernel, and finds in a table how to export each op.

Scalars become LLVM values, with floats of 8 and 16 bits held as their bits. Vectors become
tuples, and arrays a pointer with extents and strides.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

from llvmlite import ir
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from gpucoop.backend.export import float8
from gpucoop.backend.export.parameters import (
    dynamic_fields,
    parameter_format,
    require_room_for_parameters,
)
from gpucoop.backend.interface import KernelImage, Site, SiteKind
from gpucoop.dialects import flow, kernel, nvvm, types
from gpucoop.dialects.facts import Facts, argument_facts
from gpucoop.dialects.locations import error_at, location_of
from gpucoop.dialects.tensor_maps import TensorMapType
from gpucoop.dialects.views import Index
from gpucoop.dialects.walks import find_ops
from gpucoop.printf import conversion_letters
from gpucoop.target import MAX_LOCAL_BYTES, WIDEST_ACCESS_BYTES, Target

LLVM: TypeAlias = Any
"""A value or a type of llvmlite, which has no annotations."""
Exported: TypeAlias = Any
"""What a value of the IR becomes: an LLVM value, a tuple of them, or `ArrayParts`."""
Rule: TypeAlias = Callable[..., Exported]

I1, I8, I16, I32, I64 = map(ir.IntType, (1, 8, 16, 32, 64))
F32, F64, VOID, POINTER = ir.FloatType(), ir.DoubleType(), ir.VoidType(), ir.PointerType()

SomeRule = TypeVar("SomeRule", bound=Rule)


class Rules(dict[type[Operation], Rule]):
    """A function for each op. It gives the op's one result, a list of several, or nothing."""

    def __call__(self, *op_types: type[Operation]) -> Callable[[SomeRule], SomeRule]:
        def register(rule: SomeRule) -> SomeRule:
            self.update(dict.fromkeys(op_types, rule))
            return rule

        return register


class ArrayParts(NamedTuple):
    pointer: LLVM
    shape: list[LLVM]
    strides: list[LLVM]


def is_narrow_float(type_: Attribute) -> bool:
    return types.is_float(type_) and types.bits_of(type_) < 32


def scalar_type(type_: Attribute) -> LLVM:
    bits = types.bits_of(type_)
    return {32: F32, 64: F64}[bits] if types.is_float(type_) and bits >= 32 else ir.IntType(bits)


def stored_type(type_: Attribute) -> LLVM:
    return I8 if types.bits_of(type_) == 1 else scalar_type(type_)


def parameter_types(type_: Attribute, pointer: LLVM) -> list[LLVM]:
    if isinstance(type_, MemRefType):
        return [pointer, *[I64] * len(dynamic_fields(type_))]
    if isinstance(type_, TensorMapType):
        return [POINTER]
    return [F32 if is_narrow_float(type_) else stored_type(type_)]


class Exporter(ABC):
    """Exports one kernel. A subclass adds the rules and the hooks of its machine."""

    rules: dict[type[Operation], Rule]

    def __init__(self, function: kernel.FuncOp, target: Target, triple: str) -> None:
        function.require_block()
        require_room_for_parameters(function)
        self.function = function
        self.symbol = "gpucoop_" + re.sub(r"\W", "_", function.sym_name.data, flags=re.ASCII)
        self.start(ir.Module(self.symbol), target)
        self.module.triple = triple

    def start(self, module: LLVM, target: Target) -> None:
        """What any function needs, also one of the host."""
        self.module, self.target = module, target
        self.builder: LLVM = None
        self.sites: list[Site] = []
        self._values: dict[SSAValue, Exported] = {}
        self._entry: LLVM = None
        self._slots: dict[tuple[Operation, int], LLVM] = {}
        self._local_bytes = 0

    @cached_property
    def written_roots(self) -> set[SSAValue]:
        return flow.written_roots(self.function)

    @abstractmethod
    def pointer_type(self, space: str) -> LLVM: ...

    def shared_base(self) -> LLVM:
        raise NotImplementedError

    def shared_address(self, pointer: LLVM) -> LLVM:
        """A pointer into shared memory as 32 bits."""
        raise NotImplementedError

    @abstractmethod
    def extend_half(self, bits: LLVM, type_: Attribute) -> LLVM:
        """A 16-bit float as float32."""

    @abstractmethod
    def round_to_half(self, value: LLVM, type_: Attribute) -> LLVM:
        """A float32 or a float64 as a 16-bit float, rounded once."""

    def safe_divisor(self, dividend: LLVM, divisor: LLVM) -> LLVM:
        """The divisor, or 1 for the least integer over -1, which traps on x86 and not on a GPU."""
        builder, type_ = self.builder, divisor.type
        is_least = builder.icmp_signed("==", dividend, type_(-(1 << type_.width - 1)))
        overflows = builder.and_(is_least, builder.icmp_signed("==", divisor, type_(-1)))
        return builder.select(overflows, type_(1), divisor)

    def before_op(self, op: Operation) -> None:  # noqa: B027
        """A hook that runs before each op is exported."""

    def after_op(self, op: Operation) -> None:  # noqa: B027
        """A hook that runs once the op's results are known."""

    def before_access(self, op: Operation, pointer: LLVM, size: int, stored: LLVM = None) -> None:  # noqa: B027
        """A hook that runs before each part of a load or a store."""

    def at_back_edge(self, loop: Operation) -> None:  # noqa: B027
        """A hook that runs at the back edge of each loop."""

    def begin(self, llvm_function: LLVM) -> None:
        """Start the function with a block for stack slots, and one for the code."""
        entry, start = (llvm_function.append_basic_block(name) for name in ("entry", "start"))
        self._entry = ir.IRBuilder(entry)
        self._entry.position_before(self._entry.branch(start))
        self.builder = ir.IRBuilder(start)

    def export_body(self, parameters: Iterator[LLVM]) -> None:
        block = self.function.body.block
        for argument, facts in zip(block.args, argument_facts(self.function), strict=True):
            self._values[argument] = self._argument(argument.type, facts, parameters)
        self.export_block(block)
        self.builder.ret_void()

    def _argument(self, type_: Attribute, facts: Facts, parameters: Iterator[LLVM]) -> Exported:
        first = next(parameters)
        if is_narrow_float(type_):
            return self.narrow(first, type_)
        if isinstance(type_, TensorMapType):
            return first
        if not isinstance(type_, MemRefType):
            return self.builder.trunc(first, I1) if types.bits_of(type_) == 1 else first
        # Masking bits that are known to be zero changes nothing, but lets LLVM know.
        size_mask = 2**31 - 1 if facts.small else -1
        multiple = max(facts.align // types.bytes_of(type_.element_type), 1)
        masks = {"shape": size_mask, "strides": size_mask & -multiple}
        numbers = [
            self.builder.and_(next(parameters), I64(masks[field]))
            for field, _ in dynamic_fields(type_)
        ]
        return self.array(first, type_, iter(numbers))

    @staticmethod
    def array(pointer: LLVM, type_: types.ArrayType, numbers: Iterator[LLVM]) -> ArrayParts:
        """An array from its pointer, and from the numbers that its type leaves open."""

        def fill(known: types.Extents) -> list[LLVM]:
            return [next(numbers) if each is None else I64(each) for each in known]

        return ArrayParts(pointer, fill(types.shape_of(type_)), fill(types.strides_of(type_)))

    def export_block(self, block: Block, arguments: Sequence[Exported] = ()) -> list[Exported]:
        """Export the ops of a block, and give the operands of its terminator."""
        self._values.update(zip(block.args, arguments, strict=False))
        *ops, terminator = block.ops
        for op in ops:
            self.before_op(op)
            result = self._rule_for(op)(self, op)
            results = [result] if len(op.results) == 1 and not op.regions else result or ()
            self._values.update(zip(op.results, results, strict=False))
            self.after_op(op)
        return self.operands(terminator)

    def _rule_for(self, op: Operation) -> Rule:
        requirement = op.requirement if isinstance(op, nvvm.Instruction) else None
        if requirement and not getattr(self.target, requirement):
            raise error_at(op, f"{self.target.name} has no {op.name}")
        if type(op) not in self.rules:
            is_compiled = "kernel.arch" in getattr(op.get_toplevel_object(), "attributes", ())
            hint = "" if is_compiled else ", or needs the `compile` pass first"
            raise error_at(op, f"{op.name} is not supported{hint}")
        return self.rules[type(op)]

    def __getitem__(self, value: SSAValue) -> Exported:
        return self._values[value]

    def operands(self, op: Operation) -> list[Exported]:
        return [self._values[operand] for operand in op.operands]

    def number(self, index: Index) -> LLVM:
        return I64(index) if isinstance(index, int) else self[index]

    def flatten(self, values: Sequence[Exported], value_types: Sequence[Attribute]) -> list[LLVM]:
        flat = []
        for value, type_ in zip(values, value_types, strict=True):
            if isinstance(type_, MemRefType):
                numbers = (getattr(value, field)[axis] for field, axis in dynamic_fields(type_))
                flat += [value.pointer, *numbers]
            else:
                flat += value if isinstance(type_, VectorType) else [value]
        return flat

    def flat_types(self, type_: Attribute) -> list[LLVM]:
        if isinstance(type_, MemRefType):
            return parameter_types(type_, self.pointer_type(types.space_of(type_)))
        return [scalar_type(types.element_of(type_))] * types.length_of(type_)

    def unflatten(self, flat: Sequence[LLVM], value_types: Sequence[Attribute]) -> list[Exported]:
        parts = iter(flat)

        def take(type_: Attribute) -> Exported:
            if isinstance(type_, MemRefType):
                return self.array(next(parts), type_, parts)
            if isinstance(type_, VectorType):
                return tuple(next(parts) for _ in range(types.length_of(type_)))
            return next(parts)

        return [take(type_) for type_ in value_types]

    def call(self, name: str, result_type: LLVM, *arguments: LLVM) -> LLVM:
        """Call an intrinsic or an outside function, declaring it the first time."""
        function = self.module.globals.get(name)
        if function is None:
            signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
            function = ir.Function(self.module, signature, name)
        return self.builder.call(function, arguments)

    def overloaded(self, name: str, first: LLVM, *others: LLVM) -> LLVM:
        """Call an intrinsic that gives a value of its first operand's type."""
        return self.call(f"llvm.{name}.{first.type.intrinsic_name}", first.type, first, *others)

    def spin_until(self, test: Callable[[], LLVM]) -> None:
        waiting, done = map(self.builder.append_basic_block, ("waiting", "done"))
        self.builder.branch(waiting)
        self.builder.position_at_end(waiting)
        self.builder.cbranch(test(), done, waiting)
        self.builder.position_at_end(done)

    def stack_slot(self, user: Operation, size: int) -> LLVM:
        """Stack memory for an op. The copies of an op in an unrolled loop share one slot."""
        if (user, size) in self._slots:
            return self._slots[user, size]
        self._local_bytes += size + WIDEST_ACCESS_BYTES
        if self._local_bytes > MAX_LOCAL_BYTES:
            raise error_at(
                user, f"a thread has at most {MAX_LOCAL_BYTES} bytes of its own; got {size} more"
            )
        slot = self._slots[user, size] = self._entry.alloca(ir.ArrayType(I8, size))
        slot.align, slot.type = WIDEST_ACCESS_BYTES, POINTER
        return slot

    def offset(self, pointer: LLVM, count: LLVM | int, element: LLVM = I8) -> LLVM:
        index = I64(count) if isinstance(count, int) else count
        return self.builder.gep(pointer, [index], source_etype=element)

    def add_site(self, op: Operation, kind: SiteKind, detail: str = "") -> int:
        format_ = op.format.data if isinstance(op, kernel.FormatOp) else detail
        self.sites.append(Site(kind, format_, location_of(op)))
        return len(self.sites) - 1

    def store_reported_values(self, op: kernel.PrintOp | kernel.AssertionOp, words: LLVM) -> None:
        """Write the values of a format as 64-bit integers and doubles."""
        letters = conversion_letters(op.format.data)
        for position, (operand, letter) in enumerate(zip(op.values, letters, strict=True)):
            value = self[operand]
            if types.is_float(operand.type):
                value = self.builder.fpext(self.widen(value, operand.type), F64)
            elif letter == "d" and value.type != I1:
                value = self.builder.sext(value, I64)
            else:
                value = self.builder.zext(value, I64)
            self.builder.store(value, self.offset(words, position, I64))

    def widen(self, value: LLVM, type_: Attribute) -> LLVM:
        """A scalar in the type that its arithmetic is done in."""
        if types.is_float8(type_):
            return float8.extend(self, value, type_)
        return self.extend_half(value, type_) if is_narrow_float(type_) else value

    def narrow(self, value: LLVM, type_: Attribute) -> LLVM:
        if types.is_float8(type_):
            return float8.round_to(self, value, type_)
        return self.round_to_half(value, type_) if is_narrow_float(type_) else value

    def image(self, code: bytes) -> KernelImage:
        function = self.function
        values = sum(len(block.instructions) for block in self.builder.function.blocks)
        return KernelImage(
            name=function.sym_name.data,
            symbol=self.symbol,
            code=code,
            block=function.block,
            cluster=function.cluster,
            shared_bytes=function.shared_bytes,
            # At worst, every value is spilled to a slot of its own.
            stack_bytes=self._local_bytes + WIDEST_ACCESS_BYTES * values,
            parameters="".join(map(parameter_format, function.body.block.arg_types)),
            sites=tuple(self.sites),
            is_cooperative=bool(find_ops(function, nvvm.GridBarrierOp)),
        )
