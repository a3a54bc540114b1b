"""Exports the instructions of the tensor cores for the GPU."""

from llvmlite import ir

from gpucoop.backend.export.exporter import F32, I32, LLVM, Exporter, Rules
from gpucoop.backend.export.memory import address
from gpucoop.backend.export.swizzles import descriptors
from gpucoop.backend.inline_asm import instruction, listed
from gpucoop.dialects import nvvm
from gpucoop.dialects.nvvm.matrices import BYTE_KINDS

rules = Rules()

_SHAPES = {"f16": "m16n8k16", "bf16": "m16n8k16", "tf32": "m16n8k8", "f64": "m8n8k4"}
_SHAPES |= dict.fromkeys(BYTE_KINDS, "m16n8k32")


@rules(nvvm.LoadMatricesOp)
def _load_matrices(exporter: Exporter, op: nvvm.LoadMatricesOp) -> list[LLVM]:
    place = exporter.shared_address(address(exporter, op.array, op.indices))
    text = f"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {listed(0, 4)}, [$4]"
    return instruction(exporter, text, place, results=[I32] * 4)


@rules(nvvm.MmaOp)
def _mma(exporter: Exporter, op: nvvm.MmaOp) -> list[LLVM]:
    kind, count, fragments = op.kind.data, len(op.sums), exporter.operands(op)
    sums = "s32" if kind in BYTE_KINDS else op.sums[0].type
    left, right = (1, 1) if kind == "f64" else (4, 2)
    lists = listed(0, count), listed(count, left), listed(count + left, right), listed(0, count)
    text = (
        f"mma.sync.aligned.{_SHAPES[kind]}.row.col.{sums}.{kind}.{kind}.{sums} {', '.join(lists)}"
    )
    return instruction(exporter, text, *fragments[:-count], tied=fragments[-count:])


@rules(nvvm.WgmmaOp)
def _wgmma(exporter: Exporter, op: nvvm.WgmmaOp) -> list[LLVM]:
    """Emit one piece of asm, since nothing may write an operand between the fence and commit."""
    count, steps, is_shared = len(op.sums), op.steps.value.data, op.has_shared_left
    right = descriptors(exporter, op, op.right)
    left = (
        descriptors(exporter, op, op.left[0], op.first_row)
        if is_shared
        else [exporter[each] for each in op.left]
    )
    for first in () if is_shared else range(0, len(left), 4):
        _pin(exporter, left[first : first + 4])
    # Floats have a sign for each operand, and those of 16 bits whether it is transposed.
    k, sums, options = {
        "tf32": (8, "f32", ", 1, 1"),
        **dict.fromkeys(BYTE_KINDS, (32, "s32", "")),
    }.get(op.kind, (16, "f32", ", 1, 1" + ", 0" * (1 + is_shared)))
    name = f"wgmma.mma_async.sync.aligned.m64n{2 * count}k{k}.{sums}.{op.kind}.{op.kind}"

    def of_step(step: int) -> str:
        rows = f"${count + steps + step}" if is_shared else listed(count + steps + 4 * step, 4)
        adds = int(bool(step or op.addends))
        return f"{name} {listed(0, count)}, {rows}, ${count + step}, {adds}{options}"

    lines = [
        "wgmma.fence.sync.aligned",
        *map(of_step, range(steps)),
        "wgmma.commit_group.sync.aligned",
    ]
    addends = [exporter[each] for each in op.addends]
    text, results = r";\0A\09".join(lines), [I32 if op.kind in BYTE_KINDS else F32] * count
    return instruction(exporter, text, *right, *left, results=results, tied=addends)


def _pin(exporter: Exporter, words: list[LLVM]) -> None:
    """Reads four words of a left operand with a store that never runs.

    ptxas 13.0 gives one set of registers to the operands of two products of the same width, if only
    wgmma reads them and the first has no later use in the text. It overlooks that a loop's next
    iteration needs the first again. The store goes where the words are made, mostly before a loop.
    """
    sources = [
        each.operands[0] if getattr(each, "opname", "") == "bitcast" else each for each in words
    ]
    home, *others = {each.parent if isinstance(each, ir.Instruction) else None for each in sources}
    is_hoisted = (
        home is not None and not others and all(each.type in (I32, F32) for each in sources)
    )
    text = (
        "{ .reg .b32 none; .reg .pred never; mov.u32 none, %nsmid; setp.eq.u32 never, none, 0; "
        f"@never st.volatile.shared.v4.b32 [none], {listed(0, 4)}; }}"
    )
    with exporter.builder.goto_block(home if is_hoisted else exporter.builder.block):
        instruction(exporter, text, *(sources if is_hoisted else words))


@rules(nvvm.WgmmaWaitOp)
def _wgmma_wait(exporter: Exporter, op: nvvm.WgmmaWaitOp) -> list[LLVM]:
    """Emit the wait with the sums tied through it, so that no use of them can move above it."""
    return instruction(exporter, "wgmma.wait_group.sync.aligned 0", tied=exporter.operands(op))


@rules(nvvm.PairOp)
def _pair(exporter: Exporter, op: nvvm.PairOp) -> LLVM:
    text = "prmt.b32 $0, $1, $2, 0x5410"
    return instruction(exporter, text, *exporter.operands(op), results=[I32], is_pure=True)[0]


@rules(nvvm.MoveIfOp)
def _move_if(exporter: Exporter, op: nvvm.MoveIfOp) -> LLVM:
    condition, new, old = exporter.operands(op)
    text = "@$1 add.rn.f32 $0, $2, 0f80000000"
    return instruction(exporter, text, condition, new, tied=[old], is_pure=True)[0]
