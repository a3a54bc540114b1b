"""Exports kernels for the GPU, and has LLVM turn them into PTX."""

from collections.abc import Sequence
from functools import reduce

from llvmlite import ir
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation

from gpucoop.backend import llvm_process, many_loops, ptx_asynchronous, ptx_atomics, ptx_matrices
from gpucoop.backend.export import COMMON_RULES
from gpucoop.backend.export.exporter import (
    F32,
    I1,
    I8,
    I16,
    I32,
    I64,
    LLVM,
    POINTER,
    VOID,
    ArrayParts,
    Exporter,
    Rules,
    parameter_types,
    scalar_type,
)
from gpucoop.backend.export.memory import address
from gpucoop.backend.inline_asm import instruction
from gpucoop.backend.interface import SLOT_BYTES, KernelImage
from gpucoop.backend.line_info import LineInfo
from gpucoop.backend.ptx_asynchronous import mbarrier
from gpucoop.backend.ptx_atomics import native_type
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.facts import argument_facts
from gpucoop.dialects.flow import written_arguments
from gpucoop.dialects.locations import location_of
from gpucoop.dialects.tensor_maps import TensorMapType
from gpucoop.dialects.walks import find_ops
from gpucoop.printf import as_c_format
from gpucoop.target import SHARED_ALIGNMENT, WARP_SIZE, Target
from gpucoop.tma import TENSOR_MAP_BYTES

_ADDRESS_SPACES = {types.LOCAL: 0, types.GLOBAL: 1, types.SHARED: 3, types.CLUSTER: 7}
_REGISTERS: dict[type[Operation], str] = {
    kernel.ThreadIndexOp: "tid",
    kernel.BlockIndexOp: "ctaid",
    kernel.GridExtentOp: "nctaid",
}

rules = Rules(COMMON_RULES | ptx_asynchronous.rules | ptx_atomics.rules | ptx_matrices.rules)


class _TensorMapAttributes(ir.values.ArgumentAttributes):  # type: ignore[misc]
    """Marks a tensor map `grid_constant`, without which it would be copied to local memory."""

    def _to_list(self, type_: LLVM) -> list[str]:
        return [f"byval([{TENSOR_MAP_BYTES} x i8])", "align 64", '"nvvm.grid_constant"']


class GpuExporter(Exporter):
    rules = rules

    def __init__(
        self, function: kernel.FuncOp, target: Target, module: LLVM, *, line_info: bool
    ) -> None:
        super().__init__(function, target, module.triple)
        self.module = module
        while self.symbol in module.globals:  # Two kernels' names may differ only in punctuation.
            self.symbol += "_"
        self.loop_passes = many_loops.choose_loop_passes(function)
        if not self.loop_passes:
            self.rules = Rules(rules | many_loops.rules)
        pointer = self.pointer_type(types.GLOBAL)
        groups = [parameter_types(type_, pointer) for type_ in function.body.block.arg_types]
        if any(not _is_only_simulated(op) for op in find_ops(function, kernel.AssertOp)):
            groups.append([pointer, I64])
        signature = ir.FunctionType(VOID, [type_ for group in groups for type_ in group])
        self.entry = ir.Function(self.module, signature, self.symbol)
        self._describe_launch()
        self._describe_arrays([len(group) for group in groups])
        start = location_of(function)
        self._lines = LineInfo(self.entry, start) if line_info and start else None
        self.begin(self.entry)
        self.export_body(iter(self.entry.args))

    def _describe_launch(self) -> None:
        self.entry.calling_convention = "ptx_kernel"
        shapes = {"reqntid": self.function.block}
        if self.function.cluster != (1, 1, 1):
            shapes["cluster_dim"] = self.function.cluster
        if find_ops(self.function, nvvm.SetRegistersOp):
            shapes["minctasm"] = (1,)  # Else ptxas cannot tell the count at entry, and ignores it.
        elif self.function.occupancy:
            # ptxas ignores a count that the target cannot reach.
            most = self.target.resident_threads // self.function.threads
            shapes["minctasm"] = (min(self.function.occupancy, most, self.target.resident_blocks),)
        for name, shape in shapes.items():
            # llvmlite's own `add` knows only the attributes that are keywords.
            set.add(self.entry.attributes, f'"nvvm.{name}"="{",".join(map(str, shape))}"')

    def _describe_arrays(self, parameter_counts: list[int]) -> None:
        changing = written_arguments(self.function, count_atomic_loads=True)
        arguments = zip(self.function.body.block.args, argument_facts(self.function), strict=True)
        for argument, facts in arguments:
            pointer = self.entry.args[sum(parameter_counts[: argument.index])]
            if isinstance(argument.type, TensorMapType):
                pointer.attributes = _TensorMapAttributes()
            elif isinstance(argument.type, MemRefType):
                pointer.attributes.align = max(
                    facts.align, types.bytes_of(argument.type.element_type)
                )
                # On an array that threads write, noalias would let accesses cross barriers.
                if facts.disjoint and argument.index not in changing:
                    pointer.add_attribute("noalias")

    def pointer_type(self, space: str) -> LLVM:
        return ir.PointerType(addrspace=_ADDRESS_SPACES[space])

    def shared_base(self) -> LLVM:
        if "shared" not in self.module.globals:
            space = _ADDRESS_SPACES[types.SHARED]
            variable = ir.GlobalVariable(self.module, ir.ArrayType(I8, 0), "shared", space)
            variable.align, variable.type = SHARED_ALIGNMENT, self.pointer_type(types.SHARED)
        return self.module.globals["shared"]

    def shared_address(self, pointer: LLVM) -> LLVM:
        return self.builder.ptrtoint(pointer, I32)

    def extend_half(self, bits: LLVM, type_: Attribute) -> LLVM:
        return self.builder.fpext(self.builder.bitcast(bits, native_type(type_)), F32)

    def round_to_half(self, value: LLVM, type_: Attribute) -> LLVM:
        return self.builder.bitcast(self.builder.fptrunc(value, native_type(type_)), I16)

    def safe_divisor(self, dividend: LLVM, divisor: LLVM) -> LLVM:
        return divisor

    def before_op(self, op: Operation) -> None:
        if self._lines and (location := location_of(op)):
            self.builder.debug_metadata = self._lines.at(location)

    def nvvm(self, name: str, result_type: LLVM, *arguments: LLVM) -> LLVM:
        return self.call(f"llvm.nvvm.{name}", result_type, *arguments)


def _is_only_simulated(op: Operation) -> bool:
    around = op.parent_op()
    return around is not None and (isinstance(around, kernel.AsmOp) or _is_only_simulated(around))


class GpuModule:
    """Some kernels, as one module of LLVM IR."""

    def __init__(
        self, functions: Sequence[kernel.FuncOp], target: Target, *, line_info: bool
    ) -> None:
        self.llvm, self._target = ir.Module("gpucoop"), target
        self.llvm.triple = "nvptx64-nvidia-cuda"
        self.exporters = [
            GpuExporter(each, target, self.llvm, line_info=line_info) for each in functions
        ]

    def ptx(self) -> bytes:
        loop_passes = all(each.loop_passes for each in self.exporters)
        # Above level 1 the code generator runs GVN, which is as slow as a loop pass.
        text, level = str(self.llvm), 3 if loop_passes else 1
        version = f"+ptx{self._target.ptx_version}"
        return llvm_process.generate_code(text, self._target.name, version, level, loop_passes)


def compile_for_gpu(function: kernel.FuncOp, target: Target, *, line_info: bool) -> KernelImage:
    module = GpuModule([function], target, line_info=line_info)
    return module.exporters[0].image(module.ptx())


@rules(*_REGISTERS)
def _coordinate(exporter: GpuExporter, op: kernel.AxisOp) -> LLVM:
    register = f"read.ptx.sreg.{_REGISTERS[type(op)]}.{op.axis_name.data}"
    return exporter.builder.zext(exporter.nvvm(register, I32), I64)


@rules(nvvm.ShuffleOp)
def _shuffle(exporter: GpuExporter, op: nvvm.ShuffleOp) -> LLVM:
    name = f"shfl.sync.{op.mode.data}.i32"
    farthest = 0 if op.mode.data == "up" else WARP_SIZE - 1
    return exporter.nvvm(name, I32, *exporter.operands(op), I32(farthest))


@rules(nvvm.ReduxOp)
def _redux(exporter: GpuExporter, op: nvvm.ReduxOp) -> LLVM:
    return exporter.nvvm(f"redux.sync.{op.kind.data}", I32, exporter[op.value], exporter[op.mask])


@rules(nvvm.BallotOp, nvvm.MatchOp)
def _vote(exporter: GpuExporter, op: nvvm.BallotOp | nvvm.MatchOp) -> LLVM:
    if isinstance(op, nvvm.MatchOp) and op.bits is not None:
        return _match_by_ballots(
            exporter, exporter[op.mask], exporter[op.value], op.bits.value.data
        )
    name = "match.any.sync.i32" if isinstance(op, nvvm.MatchOp) else "vote.ballot.sync"
    return exporter.nvvm(name, I32, *exporter.operands(op))


def _match_by_ballots(exporter: GpuExporter, mask: LLVM, value: LLVM, bits: int) -> LLVM:
    """Take a ballot on each bit, and invert it where the bit is 0. This is most of a radix sort."""
    # ptxas cannot tell that this is -1. So the inversion stays a multiply-add, which runs beside
    # the integer pipe that all the rest needs.
    halves = (exporter.nvvm(f"read.ptx.sreg.lanemask.{each}", I32) for each in ("le", "gt"))
    minus_one, agreeing = exporter.builder.or_(*halves), [mask]
    for bit in range(bits):
        # LLVM would shift each bit down. In this form, ptxas tests four at once. Given more, it
        # fills all seven predicates, and fails where a partial warp needs another.
        nibble = exporter.builder.lshr(value, I32(bit & -4))
        test = f".reg .pred p; .reg .b32 t; and.b32 t, $2, {1 << bit % 4}; setp.ne.u32 p, t, 0;"
        text = f"{{{test} vote.sync.ballot.b32 $0, p, $1; @!p mad.lo.s32 $0, $0, $3, $3;}}"
        agreeing += instruction(exporter, text, mask, nibble, minus_one, results=[I32])
        if len(agreeing) == 3:
            text = "lop3.b32 $0, $1, $2, $3, 0x80"
            agreeing = instruction(exporter, text, *agreeing, results=[I32], is_pure=True)
    return reduce(exporter.builder.and_, agreeing)


@rules(kernel.PrefetchOp)
def _prefetch(exporter: GpuExporter, op: kernel.PrefetchOp) -> None:
    instruction(exporter, "prefetch.global.L2 [$0]", address(exporter, op.array, op.indices))


@rules(nvvm.WarpBarrierOp)
def _warp_barrier(exporter: GpuExporter, op: nvvm.WarpBarrierOp) -> None:
    exporter.nvvm("bar.warp.sync", VOID, exporter[op.mask])


@rules(nvvm.BarrierOp)
def _barrier(exporter: GpuExporter, op: nvvm.BarrierOp) -> None:
    members = "all" if op.threads is None else "count"
    exporter.nvvm(f"barrier.cta.sync.aligned.{members}", VOID, *exporter.operands(op))


@rules(nvvm.ClusterBarrierOp)
def _cluster_barrier(exporter: GpuExporter, op: nvvm.ClusterBarrierOp) -> None:
    exporter.nvvm("barrier.cluster.arrive", VOID)
    exporter.nvvm("barrier.cluster.wait", VOID)


@rules(nvvm.MbarrierInitOp)
def _mbarrier_init(exporter: GpuExporter, op: nvvm.MbarrierInitOp) -> None:
    exporter.nvvm("mbarrier.init.shared", VOID, mbarrier(exporter, op), exporter[op.threads])


@rules(nvvm.MbarrierSyncOp)
def _mbarrier_sync(exporter: GpuExporter, op: nvvm.MbarrierSyncOp) -> None:
    barrier = mbarrier(exporter, op)
    phase = exporter.nvvm("mbarrier.arrive.shared", I64, barrier)
    exporter.spin_until(lambda: exporter.nvvm("mbarrier.test.wait.shared", I1, barrier, phase))


@rules(nvvm.MapSharedOp)
def _map_shared(exporter: GpuExporter, op: nvvm.MapSharedOp) -> ArrayParts:
    array: ArrayParts = exporter[op.array]
    type_ = exporter.pointer_type(types.CLUSTER)
    peer = exporter.nvvm("mapa.shared.cluster", type_, array.pointer, exporter[op.block])
    return array._replace(pointer=peer)


@rules(nvvm.Exp2Op, nvvm.RsqrtOp)
def _approximate(exporter: GpuExporter, op: nvvm.ApproximateOp) -> LLVM:
    name = "ex2.approx.f32" if isinstance(op, nvvm.Exp2Op) else "rsqrt.approx.f"
    return exporter.nvvm(name, F32, exporter[op.operand])


@rules(nvvm.SpecialFunctionOp)
def _special_function(exporter: GpuExporter, op: nvvm.SpecialFunctionOp) -> LLVM:
    name = op.function.data
    text = f"{name}.approx{'.ftz' * (name != 'tanh')}.f32 $0, $1"
    return instruction(exporter, text, exporter[op.operand], results=[F32], is_pure=True)[0]


@rules(kernel.AsmOp)
def _asm(exporter: GpuExporter, op: kernel.AsmOp) -> list[LLVM]:
    names, registers = ["$0"], []
    for each in op.inputs:
        if (constant := types.constant_integer(each)) is not None and types.bits_of(each.type) > 1:
            names.append(str(constant))
        else:
            registers.append(exporter[each])
            names.append(f"${len(registers)}")
    text, results = f"{op.opcode.data} {', '.join(names)}", [scalar_type(op.result.type)]
    return instruction(exporter, text, *registers, results=results, is_pure=True)


@rules(kernel.PrintOp)
def _print(exporter: GpuExporter, op: kernel.PrintOp) -> None:
    text = bytearray(f"{as_c_format(op.format.data)}\n\0".encode())
    module, space = exporter.module, _ADDRESS_SPACES[types.GLOBAL]
    format_ = ir.GlobalVariable(
        module, ir.ArrayType(I8, len(text)), f"format{len(module.globals)}", space
    )
    format_.initializer = ir.Constant(format_.value_type, text)
    format_.linkage, format_.global_constant = "private", True
    words = exporter.stack_slot(op, SLOT_BYTES * max(len(op.values), 1))
    exporter.store_reported_values(op, words)
    exporter.call("vprintf", I32, exporter.builder.addrspacecast(format_, POINTER), words)


@rules(kernel.ExpectOp)
def _unchecked(exporter: GpuExporter, op: kernel.ExpectOp) -> None:
    """Export nothing for an expectation. LLVM then drops its condition too."""


@rules(kernel.AssertOp)
def _assert(exporter: GpuExporter, op: kernel.AssertOp) -> None:
    """Let the first thread to fail claim the error buffer. A trap would ruin the whole context."""
    builder, (buffer, kernel_number) = exporter.builder, exporter.entry.args[-2:]
    with builder.if_then(builder.not_(exporter[op.condition]), likely=False):
        tag = builder.or_(builder.shl(kernel_number, I64(32)), I64(exporter.add_site(op, "assert")))
        # PCIe has no atomics of the system's scope, and llvmlite has no argument for a scope.
        claim = builder.cmpxchg(buffer, I64(0), tag, 'syncscope("device") monotonic', "monotonic")
        with builder.if_then(builder.extract_value(claim, 1)):
            exporter.store_reported_values(op, exporter.offset(buffer, SLOT_BYTES))
