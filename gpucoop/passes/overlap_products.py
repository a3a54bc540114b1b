"""The `overlap-products` pass."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from gpucoop.builder import control
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import Condition, number_of
from gpucoop.dialects import kernel, types
from gpucoop.dialects.coop.rings import ReleaseOp, TakeOp
from gpucoop.dialects.coop.turns import PassTurnOp
from gpucoop.dialects.flow import array_roots, incoming, terminator, written_arrays
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.tile.accesses import LoadOp
from gpucoop.dialects.tile.arithmetic import MatmulOp, WaitOp
from gpucoop.dialects.tile.layouts import TileType, type_of_tile
from gpucoop.dialects.tile.views import SliceOp
from gpucoop.dialects.traits import Synchronizes
from gpucoop.dialects.walks import find_ops
from gpucoop.passes.rewriting import GroupPass, before
from gpucoop.passes.ring_order import RULE, may_take_before_release


@dataclass(frozen=True)
class OverlapProducts(GroupPass):
    """Leaves each product of `wgmma` in flight until its sums are first needed.

    That may be in the next round of a loop, or after it. The release of a stage that such a product
    reads moves behind its `tile.wait`. Barriers, atomics and stores to swizzled arrays wait for all
    products, and so does a `coop.take` that a late release could hold up.
    """

    name = "overlap-products"

    def apply_to(self, function: kernel.FuncOp) -> None:
        if not (found := find_ops(function, MatmulOp)) or find_ops(function, WaitOp):
            return
        from gpucoop.providers.tiles.wgmma import Wgmma  # Most kernels are spared the import.

        for op in found:
            is_allowed = op.provider is None or op.provider.data == Wgmma.name
            if is_allowed and not Wgmma().why_unsupported(op, self.target):
                op.in_flight = UnitAttr()
        waits = _finished(function.body.block)
        for wait in waits:
            if wait.products:
                _emit(wait)
        for take in dict.fromkeys(x.before for x in waits if isinstance(x.before, TakeOp)):
            add_remark(take, "products before a take", "finished", {"in flight": RULE})

        for release in {each.op for wait in waits for each in _releases_of(wait.products)}:
            Rewriter.erase_op(release)


class _Release(NamedTuple):
    op: ReleaseOp
    loop: scf.ForOp | None = None
    """Set if it is owed from an earlier round of that loop, of which there may have been none."""


class _Product(NamedTuple):
    op: MatmulOp
    sums: SSAValue | None
    """None once a later product has taken them as its addend."""
    rings: frozenset[SSAValue]
    """Those that it reads, or the earlier products that it adds to."""
    tiles: frozenset[SSAValue]
    """Likewise the left operands in registers."""
    releases: tuple[_Release, ...] = ()


Queue: TypeAlias = list[_Product]
"""The products in flight, the oldest first."""


class _Wait(NamedTuple):
    before: Operation
    products: Queue
    left_in_flight: Queue


def _finished(block: Block) -> list[_Wait]:
    """The waits of a block that starts and ends with no product in flight."""
    return _with_last_wait(block, *_schedule(block, []))


def _with_last_wait(block: Block, waits: list[_Wait], queue: Queue) -> list[_Wait]:
    assert block.last_op is not None
    return [*waits, _Wait(block.last_op, queue, [])] if queue else waits


def _schedule(block: Block, queue: Queue) -> tuple[list[_Wait], Queue]:
    """The waits before the block's terminator, and what is in flight there."""
    waits: list[_Wait] = []
    for op in list(block.ops)[:-1]:
        if count := _count_to_finish(op, queue):
            waits.append(_Wait(op, queue[:count], queue := queue[count:]))
        if isinstance(op, MatmulOp) and op.in_flight is not None:
            queue = _started(op, queue)
        elif isinstance(op, ReleaseOp):
            queue = _released(op, queue)
        elif isinstance(op, scf.ForOp) and _has_products(op):
            own, queue = _schedule_loop(op)
            waits += own
        elif _has_products(op):
            waits += (
                w for region in op.regions for inner in region.blocks for w in _finished(inner)
            )
    return waits, queue


def _schedule_loop(loop: scf.ForOp) -> tuple[list[_Wait], Queue]:
    """A loop carries products if a round that starts with them in flight also ends so."""
    body = loop.body.block
    waits, queue = _schedule(body, [])
    if queue and _can_go_round(loop, queue):
        steady, again = _schedule(body, _passed_on(loop, queue, body.args[1:]))
        if again == queue and not _starts_by_finishing(body, steady):
            return steady, _passed_on(loop, queue, loop.results)
        # These wait for nothing, and only say which takes have kept the products from going round.
        waits += (_Wait(x.before, [], []) for x in steady if isinstance(x.before, TakeOp))
    return _with_last_wait(body, waits, queue), []


def _starts_by_finishing(body: Block, waits: list[_Wait]) -> bool:
    """Whether a round waits for all products before it has started one.

    The round before can do that as well, and ptxas 13.0 may otherwise serialize every wgmma.
    """
    first = next(filter(_has_products, body.ops))
    own = (each.before for each in waits if not each.left_in_flight and each.before.parent is body)
    return any(op is first or op.is_before_in_block(first) for op in own)


def _can_go_round(loop: scf.ForOp, queue: Queue) -> bool:
    """The next round makes its tiles in the same registers, so no product may still read those."""
    for _, sums, _, tiles, releases in queue:
        is_variable = any(loop.is_ancestor(each.owner) for each in tiles)
        is_passed = sums is None or (sums.has_one_use() and sums in terminator(loop.body).operands)
        if is_variable or not is_passed or any(each.loop for each in releases):
            return False
    return True


def _passed_on(loop: scf.ForOp, queue: Queue, values: Iterable[SSAValue]) -> Queue:
    """The queue at the end of a round, as the next round, or what follows the loop, sees it."""
    names: dict[SSAValue | None, SSAValue] = dict(
        zip(terminator(loop.body).operands, values, strict=True)
    )
    return [
        each._replace(
            sums=names.get(each.sums), releases=tuple(_Release(x.op, loop) for x in each.releases)
        )
        for each in queue
    ]


def _started(op: MatmulOp, queue: Queue) -> Queue:
    takes = (each.owner for each in array_roots(op.left, op.right))
    rings = frozenset(each.ring for each in takes if isinstance(each, TakeOp))
    tiles = frozenset([_whole(op.left)] if isinstance(op.left.type, TileType) else [])
    for n, each in enumerate(queue):
        if each.sums is not None and each.sums is op.addend:
            queue = [*queue[:n], each._replace(sums=None), *queue[n + 1 :]]
            rings, tiles = rings | each.rings, tiles | each.tiles
    while queue and queue[0].sums is None and not queue[0].releases:
        queue = queue[1:]  # Nothing waits for it, and so it need not be counted.
    return [*queue, _Product(op, op.result, rings, tiles)]


def _whole(tile: SSAValue) -> SSAValue:
    """The tile whose registers this one is, or is a slice of."""
    from gpucoop.providers.tiles.rearranging import positions_in_thread

    if isinstance(op := tile.owner, SliceOp) and positions_in_thread(op) is not None:
        return _whole(op.tile)
    return tile


def _released(op: ReleaseOp, queue: Queue) -> Queue:
    """The release waits for the last product that reads its ring, if any is in flight."""
    for n, each in reversed(list(enumerate(queue))):
        if op.ring in each.rings:
            later = each._replace(releases=(*each.releases, _Release(op)))
            return [*queue[:n], later, *queue[n + 1 :]]
    return queue


def _count_to_finish(op: Operation, queue: Queue) -> int:
    """How many of the oldest products must have finished before the op."""
    if not queue or _needs_all_finished(op):
        return len(queue)
    used = {operand for each in op.walk() for operand in each.operands}
    if isinstance(op, LoadOp) and not types.is_global(op.array.type):
        # It is too quick to be worth the registers that it would hold while its user waits.
        used.update(
            operand
            for use in op.result.uses
            for operand in use.operation.operands
            if not isinstance(use.operation, MatmulOp)
        )

    if (
        isinstance(op, MatmulOp)
        and op.in_flight is not None
        and op.addend
        and op.addend.has_one_use()
    ):
        used.remove(op.addend)
    return max((n + 1 for n, each in enumerate(queue) if _holds_up(each, op, used)), default=0)


def _holds_up(product: _Product, op: Operation, used: set[SSAValue]) -> bool:
    if isinstance(op, TakeOp):
        return not all(may_take_before_release(op, each.op) for each in product.releases)
    if isinstance(op, ReleaseOp):
        return any(each.op.ring is op.ring for each in product.releases)
    return product.sums in used or any(_overwrites(op, each) for each in product.tiles)


def _overwrites(op: Operation, left: SSAValue) -> bool:
    """Whether the op makes the left operand of a loop's next round, in the same registers."""
    return any(_whole(each).owner is op for each in incoming(left))


def _needs_all_finished(op: Operation) -> bool:
    if isinstance(op, TakeOp | ReleaseOp | PassTurnOp):
        return False
    return (bool(op.regions) and _has_products(op)) or any(map(_may_interfere, op.walk()))


def _may_interfere(op: Operation) -> bool:
    """Whether the op may change an operand, let another thread do so, or wait for another."""
    waits = op.has_trait(Synchronizes) and op.dialect_name() != "tile"
    swizzles = (types.swizzle_of(types.type_of_array(each)) for each in written_arrays(op))
    return waits or isinstance(op, kernel.AtomicOp) or any(swizzles)


def _has_products(op: Operation) -> bool:
    return any(each.in_flight is not None for each in find_ops(op, MatmulOp))


def _releases_of(products: Queue) -> list[_Release]:
    return [release for each in products for release in each.releases]


def _emit(wait: _Wait) -> None:
    started = [each.sums for each in wait.products if each.sums is not None]
    count = sum(len(type_of_tile(each.op.result).m_tiles) for each in wait.left_in_flight)
    with before(wait.before):
        op = emit_plain(
            WaitOp, started, [each.type for each in started], pending=IntegerAttr(count, 64)
        )
        for release in _releases_of(wait.products):
            control.cond(_is_owed(release, wait.before), partial(_release, release.op))
    for old, new in zip(started, op.results, strict=True):
        old.replace_uses_with_if(new, lambda use: use.operation is not op)


def _release(op: ReleaseOp) -> None:
    emit_plain(ReleaseOp, [Group(op.group_type).emit(), op.ring])


def _is_owed(release: _Release, place: Operation) -> Condition:
    if (loop := release.loop) is None:
        return True
    end = loop.body.block.args[0] if loop.is_ancestor(place) else loop.ub
    return number_of(loop.lb) < number_of(end)
