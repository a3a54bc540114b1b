"""Writes the ops of a host function as Python statements."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import dropwhile, takewhile

from xdsl.dialects import arith, func, memref, scf, ub
from xdsl.dialects.builtin import IntegerAttr, MemRefType, i1
from xdsl.ir import Block, Operation, SSAValue

from gpucoop import printf
from gpucoop.backend.export.parameters import dynamic_fields
from gpucoop.backend.host import arithmetic
from gpucoop.builder import dtypes
from gpucoop.dialects import copy, host, kernel, types
from gpucoop.dialects.facts import Facts
from gpucoop.dialects.flow import array_roots, terminator
from gpucoop.dialects.locations import location_of
from gpucoop.dialects.views import Index, slices_of
from gpucoop.dialects.walks import find_ops


def host_sources(function: func.FuncOp, kernels: Sequence[kernel.FuncOp]) -> tuple[str, str]:
    """The source up to the first op that reads an array, and that of the rest, if there is any.

    The fast path can repeat the first part. It returns the list that the second part takes.
    """
    writer = Writer(kernels, array_roots(*terminator(function.body).operands))
    block = function.body.block
    first_read = next(iter(ops_from_first_read(function)), None)
    writer.line(f"def main(call, {writer.listed(block.args)}):")
    writer.indented(block, lambda results: f"return [{results}]", first_read)
    first, _, rest = "\n".join(writer.lines).partition("\ndef ")
    return first, rest and f"def {rest}"


def ops_from_first_read(function: func.FuncOp) -> list[Operation]:
    return list(dropwhile(lambda op: not find_ops(op, memref.LoadOp), function.body.block.ops))


def passed_arguments(function: func.FuncOp) -> tuple[int, ...]:
    """The positions of the numbers that the function only passes on to launches."""

    def is_passed(value: SSAValue) -> bool:
        users = (use.operation for use in value.uses)
        return all(
            isinstance(op, host.LaunchOp) or (arithmetic.keeps_value(op) and is_passed(*op.results))
            for op in users
        )

    numbers = (each for each in function.body.block.args if types.is_scalar(each.type))
    return tuple(each.index for each in numbers if is_passed(each))


def _place(op: Operation) -> tuple[object, ...]:
    return tuple(location_of(op) or ())


def _last_uses(block: Block) -> dict[Operation | None, list[SSAValue]]:
    """The arrays of a block by the last op that needs them; None for arguments that none does."""
    order = {op: position for position, op in enumerate(block.ops)}
    last: dict[Operation | None, list[SSAValue]] = defaultdict(list)
    for value in (*block.args, *(result for op in order for result in op.results)):
        if isinstance(value.type, MemRefType):
            users = [block.find_ancestor_op_in_block(use.operation) for use in value.uses]
            maker = value.owner if isinstance(value.owner, Operation) else None
            last[max(filter(None, users), key=order.__getitem__, default=maker)].append(value)
    return last


def _live_at(op: Operation, block: Block) -> list[SSAValue]:
    """The variables that are assigned before an op of a block, and read by it or after it."""
    earlier = dict.fromkeys(takewhile(lambda each: each is not op, block.ops))
    assigning = (each for each in earlier if not _is_literal(each))
    return [
        value
        for value in (*block.args, *(result for each in assigning for result in each.results))
        if any(block.find_ancestor_op_in_block(use.operation) not in earlier for use in value.uses)
    ]


def _is_literal(op: Operation) -> bool:
    return isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr)


class Writer:
    """Writes ops as Python. An array's name is deleted after its last use, which frees it."""

    def __init__(
        self, kernels: Sequence[kernel.FuncOp] = (), returned: Collection[SSAValue] = ()
    ) -> None:
        self.lines: list[str] = []
        self._kernels, self._returned = list(kernels), returned
        self._names: dict[SSAValue, str] = {}
        self._depth = 0

    def name(self, value: Index) -> str:
        if isinstance(value, int):
            return str(value)
        return self._names.setdefault(value, f"v{len(self._names)}")

    def listed(self, values: Iterable[Index]) -> str:
        return "".join(f"{self.name(value)}, " for value in values)

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def indented(
        self, block: Block, ending: Callable[[str], str], split: Operation | None = None
    ) -> None:
        """Write a block, and then what `ending` makes of its terminator's operands."""
        self._depth += 1
        (*ops, last), last_uses = block.ops, _last_uses(block)
        self._drop(last_uses[None])
        for op in ops:
            if op is split:
                self._start_another_function(_live_at(op, block))
            self.write(op)
            self._drop(last_uses[op])
        self.line(ending(self.listed(last.operands)))
        if not isinstance(last, func.ReturnOp):
            self._drop(each for each in last_uses[last] if each not in block.args)
        self._depth -= 1

    def _start_another_function(self, live: Sequence[SSAValue]) -> None:
        names = self.listed(live)
        self.line(f"return [{names}]")
        self.lines.append("def main(call, live):")
        self.line(f"[{names}] = live")
        self.line("live.clear()")  # Or else the caller would keep each array from being freed.

    def _drop(self, values: Iterable[SSAValue]) -> None:
        if names := self.listed(each for each in values if isinstance(each.type, MemRefType)):
            self.line(f"del {names}")

    def _assigning(self, targets: Sequence[SSAValue]) -> Callable[[str], str]:
        return lambda values: f"[{self.listed(targets)}] = [{values}]"

    def write(self, op: Operation) -> None:
        match op:
            case scf.IfOp():
                self._if(op)
            case scf.ForOp():
                self._for(op)
            case scf.WhileOp():
                self._while(op)
            case host.LaunchOp():
                self._launch(op)
            case host.AssertOp():
                self.line(f"if not {self.name(op.condition)}:")
                self.line(f"    fail({self._message(op.format.data, op.values)}, {_place(op)})")
            case kernel.PrintOp():
                self.line(f"call.print({self._message(op.format.data, op.values)})")
            case host.TransferOp():
                name = op.name.removeprefix("host.")
                sides = self.listed([op.destination, op.source])
                self.line(f"if check_{name}({sides}{_place(op)}): call.{name}({sides})")
            case host.ClearOp():
                self.line(f"call.clear({self.name(op.destination)})")
            case copy.CheckOp():
                sides = self.listed([op.destination, op.source])
                self.line(f"check_copy({sides}{copy.stated_shape(op.source)}, {_place(op)})")
            case arith.ConstantOp(value=IntegerAttr() as number):
                self._names[op.result] = f"({number.value.data})"
            case _:
                expression = self._expression(op)
                self.line(f"{', '.join(map(self.name, op.results))} = {expression}")
                self._check_facts(op)

    def _if(self, op: scf.IfOp) -> None:
        for keyword, region in zip((f"if {self.name(op.cond)}", "else"), op.regions, strict=True):
            if region.blocks:
                self.line(f"{keyword}:")
                self.indented(region.block, self._assigning(op.results))

    def _for(self, op: scf.ForOp) -> None:
        counter, *carried = op.body.block.args
        self.line(self._assigning(carried)(self.listed(op.iter_args)))
        self.line(f"for {self.name(counter)} in range({self.listed(op.operands[:3])}):")
        self.indented(op.body.block, self._assigning(carried))
        self.line(self._assigning(op.results)(self.listed(carried)))
        self._drop(carried)

    def _while(self, op: scf.WhileOp) -> None:
        before, after = op.before_region.block, op.after_region.block
        condition = self.name(terminator(op.before_region).operands[0])
        self.line(self._assigning(before.args)(self.listed(op.operands)))
        self.line("while True:")
        self.indented(before, lambda passed: f"[_, {self.listed(after.args)}] = [{passed}]")
        self.line(f"    if not {condition}: break")
        self.indented(after, self._assigning(before.args))
        self.line(self._assigning(op.results)(self.listed(after.args)))
        self._drop(after.args)

    def _launch(self, op: host.LaunchOp) -> None:
        flat = []
        for argument in op.arguments:
            flat.append(name := self.name(argument))
            if isinstance(argument.type, MemRefType):
                flat += (f"{name}.{field}[{axis}]" for field, axis in dynamic_fields(argument.type))
        number = self._kernels.index(op.launched)
        self.line(f"call.launch(kernel_{number}, {self.listed(op.grid)}{', '.join(flat)})")

    def _message(self, format_: str, values: Sequence[SSAValue]) -> str:
        numbers = (
            arithmetic.unsigned(self.name(each), each.type)
            if letter in "ux" or each.type == i1
            else self.name(each)
            for letter, each in zip(printf.conversion_letters(format_), values, strict=True)
        )
        return f"{format_!r} % ({''.join(f'{each}, ' for each in numbers)})"

    def _check_facts(self, op: Operation) -> None:
        if (facts := Facts.from_attributes(op.attributes)) != Facts():
            array = op.results[0]
            stated = f"{types.strides_of(types.type_of_array(array))}, {facts.align}, {facts.small}"
            self.line(f"check_facts({self.name(array)}, {stated}, {_place(op)})")

    def _expression(self, op: Operation) -> str:
        first = self.name(op.operands[0]) if op.operands else ""
        match op:
            case host.AllocOp():
                return self._allocation(op)
            case host.ProcessorsOp():
                return "call.device.processors"
            case host.ResidentBlocksOp():
                number = self._kernels.index(op.launched)
                return f"call.device.resident_blocks(kernel_{number}.image)"
            case host.TensorMapOp():
                tile = f"{tuple(op.box.get_values())}, {op.swizzled is not None}"
                return f"tensor_map(call, {first}, {tile}, {_place(op)})"
            case memref.DimOp():
                return f"{first}.shape[{self.name(op.index)}]"
            case host.StrideOp():
                return f"{first}.strides[{op.axis.value.data}]"
            case host.AddressOp():
                return f"{first}.pointer"
            case host.OverlapOp():
                return f"-{first}.meets({self.name(op.second)})"
            case host.SpanOp():
                return f"span({first})"
            case host.ViewOp():
                strides = None if op.all_strides is None else f"({self.listed(op.all_strides)})"
                start = self.listed([op.array, op.offset or 0])
                return f"view({start}({self.listed(op.shape)}), {strides}, {_place(op)})"
            case memref.SubviewOp():
                slices = (f"({self.listed(each[:3])}{each.is_kept}), " for each in slices_of(op))
                return f"subview({first}, ({''.join(slices)}), {_place(op)})"
            case memref.CastOp():
                return first
            case memref.LoadOp():
                dtype = dtypes.from_ir(op.res.type).name
                return f"load(call, {first}, [{self.listed(op.indices)}], {dtype!r}, {_place(op)})"
            case ub.PoisonOp():
                return "None"
        return arithmetic.expression(op, list(map(self.name, op.operands)))

    def _allocation(self, op: host.AllocOp) -> str:
        type_ = types.type_of_array(op.result)
        dtype = "u" * (op.unsigned is not None) + dtypes.from_ir(type_.element_type).name
        description = f"check_extents(({self.listed(op.shape)}), {_place(op)}), DTYPES[{dtype!r}]"
        if op.result in self._returned and not types.is_on_host(type_):
            return f"call.allocate_result({description})"
        return f"call.allocate({description}, {types.is_on_host(type_)})"
