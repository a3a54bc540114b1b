"""Turns a host function into the source of a Python function, so that a call interprets nothing.

The function is `main(stream, allocate, *arguments)`. Integers are Python ints in their signed
range, and an array is a tuple that starts with its pointer, its shape and its strides. The runtime
supplies `pack_<n>` and `launch_<n>` for each kernel, the device's `Services`, and the
names in `runtime/host_library.py`.
"""

from collections.abc import Callable, Sequence

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, MemRefType
from xdsl.ir import Block, Operation, SSAValue

from gpucoop.backend.export.arithmetic import RELATIONS
from gpucoop.backend.export.parameters import open_numbers
from gpucoop.builder import dtypes
from gpucoop.dialects import copy, host, kernel, types
from gpucoop.dialects.flow import terminator
from gpucoop.dialects.locations import error_at, location_of
from gpucoop.dialects.views import Index, slices_of

# {0} and {1} are the operands, and {a} and {b} the same read as unsigned.
_EXPRESSIONS: dict[type[Operation], str] = {
    arith.AddiOp: "{0} + {1}",
    arith.SubiOp: "{0} - {1}",
    arith.MuliOp: "{0} * {1}",
    arith.DivSIOp: "divide({0}, {1})",
    arith.RemSIOp: "{0} - divide({0}, {1}) * {1}",
    arith.FloorDivSIOp: "{0} // {1}",
    arith.CeilDivSIOp: "-(-{0} // {1})",
    arith.DivUIOp: "{a} // {b}",
    arith.RemUIOp: "{a} % {b}",
    arith.CeilDivUIOp: "-(-{a} // {b})",
    arith.MinSIOp: "min({0}, {1})",
    arith.MaxSIOp: "max({0}, {1})",
    arith.MinUIOp: "min({a}, {b})",
    arith.MaxUIOp: "max({a}, {b})",
    arith.AndIOp: "{0} & {1}",
    arith.OrIOp: "{0} | {1}",
    arith.XOrIOp: "{0} ^ {1}",
    arith.ShLIOp: "{0} << min({b}, 64)",
    arith.ShRSIOp: "{0} >> {b}",
    arith.ShRUIOp: "{a} >> {b}",
    arith.IndexCastOp: "{0}",
    arith.ExtSIOp: "{0}",
    arith.ExtUIOp: "{a}",
    arith.TruncIOp: "{0}",
    arith.AddfOp: "{0} + {1}",
    arith.SubfOp: "{0} - {1}",
    arith.MulfOp: "{0} * {1}",
    arith.DivfOp: "divide_floats({0}, {1})",
    arith.NegfOp: "-{0}",
    arith.ExtFOp: "{0}",
    arith.TruncFOp: "{0}",
    arith.SIToFPOp: "float({0})",
    arith.UIToFPOp: "float({a})",
    arith.SelectOp: "{1} if {0} else {2}",
    memref.CastOp: "{0}",
    memref.DimOp: "{0}[1][{1}]",
}
_NEVER_OVERFLOWING = (memref.DimOp, arith.MinSIOp, arith.MaxSIOp, arith.SelectOp, arith.ShRSIOp)
_FIELDS = {"shape": 1, "strides": 2}


def host_source(function: func.FuncOp, kernels: Sequence[kernel.FuncOp]) -> str:
    writer = _Writer(kernels)
    block = function.body.block
    writer.line(f"def main({', '.join(['stream', 'allocate', *map(writer.name, block.args)])}):")
    writer.indented(block, lambda results: f"return [{results}]")
    return "\n".join(writer.lines) + "\n"


def _place(op: Operation) -> tuple[object, ...]:
    return tuple(location_of(op) or ())


class _Writer:
    def __init__(self, kernels: Sequence[kernel.FuncOp]) -> None:
        self.lines: list[str] = []
        self._kernels = list(kernels)
        self._names: dict[SSAValue, str] = {}
        self._depth = 0

    def name(self, value: Index) -> str:
        if isinstance(value, int):
            return str(value)
        return self._names.setdefault(value, f"v{len(self._names)}")

    def _listed(self, values: Sequence[Index]) -> str:
        return "".join(f"{self.name(value)}, " for value in values)

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def indented(self, block: Block, ending: Callable[[str], str]) -> None:
        """Write a block, and then what `ending` makes of its terminator's operands."""
        self._depth += 1
        *ops, last = block.ops
        for op in ops:
            self._write(op)
        self.line(ending(self._listed(last.operands)))
        self._depth -= 1

    def _assigning(self, targets: Sequence[SSAValue]) -> Callable[[str], str]:
        return lambda values: f"[{self._listed(targets)}] = [{values}]"

    def _write(self, op: Operation) -> None:
        match op:
            case scf.IfOp():
                for keyword, region in (
                    (f"if {self.name(op.cond)}", op.true_region),
                    ("else", op.false_region),
                ):
                    if region.blocks:
                        self.line(f"{keyword}:")
                        self.indented(region.block, self._assigning(op.results))
            case scf.ForOp():
                self._for(op)
            case scf.WhileOp():
                self._while(op)
            case host.LaunchOp():
                self._launch(op)
            case host.AssertOp():
                self.line(f"if not {self.name(op.condition)}:")
                message = f"{op.format.data!r} % ({self._listed(op.values)})"
                self.line(f"    fail({message}, {_place(op)})")
            case host.TransferOp():
                transfer = op.name.removeprefix("host.")
                sides = self._listed([op.destination, op.source])
                self.line(f"if check_{transfer}({sides}{_place(op)}): {transfer}(stream, {sides})")
            case host.ClearOp():
                self.line(f"clear(stream, {self.name(op.destination)})")
            case host.SpanOp():
                self.line(f"{self._listed(op.results)}= span({self.name(op.array)})")
            case copy.CheckOp():
                sides = self._listed([op.destination, op.source])
                self.line(f"check_copy({sides}{copy.stated_shape(op.source)}, {_place(op)})")
            case arith.ConstantOp(value=IntegerAttr() as number):
                self._names[op.result] = f"({number.value.data})"
            case _:
                expression = self._expression(op)
                self.line(f"{self.name(op.results[0])} = {expression}")

    def _for(self, op: scf.ForOp) -> None:
        counter, *carried = op.body.block.args
        self.line(self._assigning(carried)(self._listed(op.iter_args)))
        self.line(f"for {self.name(counter)} in range({self._listed(op.operands[:3])}):")
        self.indented(op.body.block, self._assigning(carried))
        self.line(self._assigning(op.results)(self._listed(carried)))

    def _while(self, op: scf.WhileOp) -> None:
        before, after = op.before_region.block, op.after_region.block
        condition = self.name(terminator(op.before_region).operands[0])
        self.line(self._assigning(before.args)(self._listed(op.operands)))
        self.line("while True:")
        self.indented(before, lambda passed: f"[_, {self._listed(after.args)}] = [{passed}]")
        self.line(f"    if not {condition}: break")
        self.indented(after, self._assigning(before.args))
        self.line(self._assigning(op.results)(self._listed(after.args)))

    def _launch(self, op: host.LaunchOp) -> None:
        flat = []
        for argument in op.arguments:
            name = self.name(argument)
            if isinstance(argument.type, MemRefType):
                numbers = (
                    f"[{_FIELDS[field]}][{axis}]" for field, axis in open_numbers(argument.type)
                )
                flat += [name + part for part in ("[0]", *numbers)]
            else:
                flat.append(name)
        number = self._kernels.index(op.launched)
        packed = f"pack_{number}({', '.join(flat)})"
        self.line(f"launch_{number}(stream, {self._listed(op.grid)}{packed})")

    def _expression(self, op: Operation) -> str:
        match op:
            case arith.ConstantOp(value=FloatAttr() as number):
                return f"float('{number.value.data!r}')"
            case host.AllocOp():
                type_, extents = types.type_of_array(op.result), iter(op.extents)
                shape = [next(extents) if each is None else each for each in types.shape_of(type_)]
                dtype = dtypes.from_ir(type_.element_type).name
                on_host = types.is_on_host(type_)
                checked = f"check_extents(({self._listed(shape)}), {_place(op)})"
                return f"allocate({checked}, DTYPES[{dtype!r}], {on_host})"
            case host.ProcessorsOp():
                return "PROCESSORS"
            case host.TensorMapOp():
                size, box = types.bytes_of(types.element_of(op.array.type)), op.box.get_values()
                tile = f"{size}, {tuple(box)}, {op.swizzled is not None}"
                return f"tensor_map(encode, {self.name(op.array)}, {tile}, {_place(op)})"
            case host.StrideOp():
                return f"{self.name(op.array)}[2][{op.axis.value.data}]"
            case host.ViewOp():
                strides = None if op.all_strides is None else f"({self._listed(op.all_strides)})"
                start = self._listed([op.array, op.offset or 0])
                return f"view({start}({self._listed(op.shape)}), {strides}, {_place(op)})"
            case memref.SubviewOp():
                slices = (f"({self._listed(each[:3])}{each.is_kept}), " for each in slices_of(op))
                return f"subview({self.name(op.source)}, [{''.join(slices)}], {_place(op)})"
            case arith.CmpiOp():
                predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
                left, right = ("{a}", "{b}") if predicate.startswith("u") else ("{0}", "{1}")
                return self._fill(op, f"{left} {RELATIONS[predicate[-2:]]} {right}")
        if type(op) not in _EXPRESSIONS:
            raise error_at(op, f"{op.name} is not supported in a host function")
        return self._fill(op, _EXPRESSIONS[type(op)])

    def _fill(self, op: Operation, template: str) -> str:
        """The template with the op's operands, brought into the range of its result's type."""
        unsigned = {
            letter: f"({self.name(operand)} & {(1 << types.bits_of(operand.type)) - 1})"
            for letter, operand in zip("ab", op.operands, strict=False)
            if types.is_scalar(operand.type)
        }
        expression, type_ = (
            template.format(*map(self.name, op.operands), **unsigned),
            op.results[0].type,
        )
        if isinstance(type_, MemRefType):
            return expression
        if types.is_float(type_):
            return f"float(DTYPES[{dtypes.from_ir(type_).name!r}].dtype.type({expression}))"
        if isinstance(op, _NEVER_OVERFLOWING) or _widens(op):
            return expression
        half = 1 << types.bits_of(type_) - 1
        return f"(({expression}) + {half} & {2 * half - 1}) - {half}"


def _widens(op: Operation) -> bool:
    is_cast = isinstance(op, arith.IndexCastOp | arith.ExtSIOp)
    return is_cast and types.bits_of(op.results[0].type) >= types.bits_of(op.operands[0].type)
