"""Exports the instructions of the tensor cores for the GPU."""

from llvmlite import ir
from xdsl.dialects import arith
from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from gpucoop.backend.export.exporter import F32, I32, LLVM, Exporter, Rules
from gpucoop.backend.export.memory import address
from gpucoop.backend.export.swizzles import descriptors
from gpucoop.backend.inline_asm import instruction, listed
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.nvvm.matrices import BYTE_KINDS

rules = Rules()

_NEVER = ".reg .b32 none; .reg .pred never; mov.u32 none, %nsmid; setp.eq.u32 never, none, 0;"
"""Declares a predicate that is false, which ptxas cannot know."""
_SHAPES = {"f16": "m16n8k16", "bf16": "m16n8k16", "tf32": "m16n8k8", "f64": "m8n8k4"}
_SHAPES |= dict.fromkeys(BYTE_KINDS, "m16n8k32")


def _matrices(exporter: Exporter, op: nvvm.MatricesOp) -> tuple[str, LLVM]:
    """The instruction's name, and this lane's address."""
    order = "" if op.transposes is None else ".trans"
    place = exporter.shared_address(address(exporter, op.array, op.indices))
    return f"{op.name.removeprefix('nvvm.')}.sync.aligned.m8n8.x4{order}.shared.b16", place


@rules(nvvm.LoadMatricesOp)
def _load_matrices(exporter: Exporter, op: nvvm.LoadMatricesOp) -> list[LLVM]:
    name, place = _matrices(exporter, op)
    return instruction(exporter, f"{name} {listed(0, 4)}, [$4]", place, results=[I32] * 4)


@rules(nvvm.StoreMatricesOp)
def _store_matrices(exporter: Exporter, op: nvvm.StoreMatricesOp) -> None:
    name, place = _matrices(exporter, op)
    instruction(exporter, f"{name} [$0], {listed(1, 4)}", place, *(exporter[w] for w in op.words))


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
        descriptors(exporter, op, op.left[0]) if is_shared else [exporter[each] for each in op.left]
    )
    if not is_shared:
        _pin(exporter, left)
    # Floats have a sign for each operand, and those of 16 bits whether it is transposed.
    arrays = map(types.type_of_array, [*op.left[:is_shared], op.right])
    orders = "".join(f", {int(types.is_transposed(each))}" for each in arrays)
    k, sums, options = {
        "tf32": (8, "f32", ", 1, 1"),
        **dict.fromkeys(("e4m3", "e5m2"), (32, "f32", ", 1, 1")),
        **dict.fromkeys(BYTE_KINDS, (32, "s32", "")),
    }.get(op.kind, (16, "f32", ", 1, 1" + orders))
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
    """Reads the words of a left operand with stores that never run.

    ptxas 13.0 gives one set of registers to the operands of two products of the same width, if only
    wgmma reads them and the first has no later use in the text. It overlooks that a loop's next
    iteration needs the first again. The stores go where the words are made, mostly before a loop.
    """
    by_block: dict[LLVM, list[LLVM]] = {}
    for first in range(0, len(words), 4):
        block, step = _where_made(exporter, words[first : first + 4])
        by_block.setdefault(block, []).extend(step)
    for block, own in by_block.items():
        stores = (
            f"st.volatile.shared.v4.b32 [none], {listed(n, 4)};" for n in range(0, len(own), 4)
        )
        with exporter.builder.goto_block(block):
            instruction(
                exporter, f"{{ {_NEVER} @!never bra.uni past; {' '.join(stores)} past: }}", *own
            )


def _where_made(exporter: Exporter, words: list[LLVM]) -> tuple[LLVM, list[LLVM]]:
    """The block that makes all of the words, and them as it has them; or else the current one."""
    sources = [
        each.operands[0] if getattr(each, "opname", "") == "bitcast" else each for each in words
    ]
    home, *others = {each.parent if isinstance(each, ir.Instruction) else None for each in sources}
    is_hoisted = (
        home is not None and not others and all(each.type in (I32, F32) for each in sources)
    )
    return (home, sources) if is_hoisted else (exporter.builder.block, words)


@rules(nvvm.WgmmaWaitOp)
def _wgmma_wait(exporter: Exporter, op: nvvm.WgmmaWaitOp) -> list[LLVM]:
    """Emit the wait with the sums tied through it, so that no use of them can move above it.

    It also takes the left operands in registers, which must not be reused any earlier.
    """
    lefts = [exporter[w] for each in op.products if not each.has_shared_left for w in each.left]
    text = f"wgmma.wait_group.sync.aligned {op.left_pending}"
    if _ends_an_overlap(op):
        # ptxas would move it up to the earlier wait, past the work that is to overlap its product.
        # It cannot move it out of a loop.
        text = f"{{ {_NEVER} again: {text}; @never bra.uni again; }}"
    return instruction(exporter, text, *lefts, tied=exporter.operands(op))


def _ends_an_overlap(op: nvvm.WgmmaWaitOp) -> bool:
    """Whether an earlier wait of its block has left the op's product in flight."""
    earlier = op.prev_op
    while earlier is not None and not isinstance(earlier, nvvm.WgmmaOp | nvvm.WgmmaWaitOp):
        earlier = earlier.prev_op
    return isinstance(earlier, nvvm.WgmmaWaitOp) and earlier.left_pending > op.left_pending


@rules(nvvm.PairOp)
def _pair(exporter: Exporter, op: nvvm.PairOp) -> LLVM:
    text, operands = "prmt.b32 $0, $1, $2, 0x5410", exporter.operands(op)
    low, high = map(_rounding_of, op.operands)
    if low and high and low.result.type == high.result.type and exporter.target.has_mma:
        text, operands = (
            f"cvt.rn.{low.result.type}x2.f32 $0, $2, $1",
            [exporter[x.input] for x in (low, high)],
        )
    return instruction(exporter, text, *operands, results=[I32], is_pure=True)[0]


def _rounding_of(word: SSAValue) -> arith.TruncFOp | None:
    """The op that has rounded a float32 to the 16 bits of a word, and for nothing else."""
    op = word.owner
    for kind in arith.ExtUIOp, arith.BitcastOp:
        if not isinstance(op, kind):
            return None
        op = op.operands[0].owner
    is_rounding = (
        isinstance(op, arith.TruncFOp) and op.input.type == f32 and op.result.has_one_use()
    )
    return op if is_rounding and types.bits_of(op.result.type) == 16 else None  # type: ignore[return-value, union-attr]


@rules(nvvm.OpaqueOp)
def _opaque(exporter: Exporter, op: nvvm.OpaqueOp) -> LLVM:
    return instruction(exporter, "mov.b32 $0, $1", exporter[op.value], results=[I32])[0]


@rules(nvvm.MoveIfOp)
def _move_if(exporter: Exporter, op: nvvm.MoveIfOp) -> LLVM:
    condition, new, old = exporter.operands(op)
    text = "@$1 add.rn.f32 $0, $2, 0f80000000"
    return instruction(exporter, text, condition, new, tied=[old], is_pure=True)[0]
