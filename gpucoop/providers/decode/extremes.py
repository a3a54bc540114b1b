"""The kernels of `codec.extreme`. No one tree can compare numbers of several words."""

from collections.abc import Callable
from functools import reduce

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.columns import Words
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.coop.reduce import reduce as reduce_over
from gpucoop.builder.coordinates import block_idx, grid_dim
from gpucoop.builder.dtypes import int64, uint64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer
from gpucoop.dialects.codec.decoding import ExtremeOp
from gpucoop.encodings import ir
from gpucoop.encodings.records import Apart
from gpucoop.providers.algebra import Payload
from gpucoop.providers.provider import Provider
from gpucoop.rounding import ceil_divide
from gpucoop.target import Target

_THREADS, _ITEMS, _BLOCKS_PER_PROCESSOR = 128, 2, 8


class Load(Provider[ExtremeOp]):
    name = "load"

    def why_unsupported(self, op: ExtremeOp, target: Target) -> str | None:
        return None

    def emit(self, op: ExtremeOp, target: Target) -> list[SSAValue]:
        words, total, method = (
            list(map(ir.tree_of, op.words)),
            array_of(op.total),
            op.operator.data,
        )
        for word in words:
            word.check_tree(host.require)
        host.require(total.shape[0] == 1 + len(words), f"the total has {1 + len(words)} entries")
        needed = ceil_divide(words[0].num_rows, _THREADS * _ITEMS)
        blocks = math.minimum(needed, host.processors() * _BLOCKS_PER_PROCESSOR)
        partials = host.allocate((blocks, 1 + len(words)), int64)
        host.launch(
            extremes_of_parts, blocks, _THREADS, list(map(Apart.of, words)), method, partials
        )
        host.launch(extreme_of_all, 1, _THREADS, partials, method, total)
        return []


def _better(method: str) -> Callable[[Payload, Payload], Payload]:
    """Chooses between two rows, each its validity and then its words, the lowest first."""

    def choose(a: Payload, b: Payload) -> Payload:
        wins = Words(b[1:]) < a[1:] if method == "min" else Words(b[1:]) > a[1:]
        return tuple(select(b[0] & (wins | ~a[0]), y, x) for x, y in zip(a, b, strict=True))

    return choose


def _row(is_valid: Integer, *words: Integer) -> Payload:
    return dtypes.bool(is_valid), *map(uint64, words[:-1]), int64(words[-1])


@func
def extremes_of_parts(words: list[Apart], method: str, partials: Array) -> None:
    block, columns, size = this_block(), [each.joined() for each in words], _THREADS * _ITEMS
    best = _row(False, *[0] * len(words))
    for start in range(block_idx.x * size, columns[0].num_rows, grid_dim.x * size):
        loaded = [ir.load(block, each, start, _ITEMS, _ITEMS) for each in columns]
        rows = map(_row, loaded[0][1], *(values for values, _ in loaded))
        best = reduce(_better(method), rows, best)
    _write_best(best, method, partials[block_idx.x])


@func
def extreme_of_all(partials: Array, method: str, total: Array) -> None:
    best = _row(*[0] * partials.shape[1])
    for part in range(this_block().rank(), partials.shape[0], _THREADS):
        best = _better(method)(best, _row(*partials[part]))
    _write_best(best, method, total)


@func
def _write_best(best: Payload, method: str, out: Array) -> None:
    best = reduce_over(this_block(), best, _better(method), broadcast=False)
    if this_block().rank() == 0:
        out.store(0, [int64(each) for each in best])
