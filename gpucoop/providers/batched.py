"""The providers of `coop.reduce_batched`."""

from collections.abc import Iterator

from gpucoop.builder import instructions
from gpucoop.builder.coop.geometry import lane_mask
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects.coop.folds import ReduceBatchedOp, ReduceOp
from gpucoop.dialects.coop.groups import tile_length
from gpucoop.providers.algebra import Algebra, Payload, choose
from gpucoop.providers.collective import CollectiveProvider, columns_of, items_of
from gpucoop.target import WARP_SIZE, Target

_MOST_BY_REDUX = 8


def by_preference(op: ReduceBatchedOp) -> list[CollectiveProvider[ReduceBatchedOp]]:
    return [Redux(), Butterfly(), EachSlot()]


def _striped(op: ReduceBatchedOp, items: list[Payload]) -> list[Payload]:
    """The items in an order whose striped results are those that are wanted."""
    size, count = op.group_type.size, tile_length(*op.totals)
    if not op.blocked:
        return items
    wanted = (rank * count + n for n in range(count) for rank in range(size))
    return items if count == 1 else [items[min(each, len(items) - 1)] for each in wanted]


class Butterfly(CollectiveProvider[ReduceBatchedOp]):
    """Two lanes swap half their items, and each folds the half that it keeps."""

    name = "butterfly"

    def why_unsupported(self, op: ReduceBatchedOp, target: Target) -> str | None:
        is_fit = op.group_type.fits_in_warp and op.group_type.size.bit_count() == 1
        return None if is_fit else "it needs a power of two of lanes"

    def results(self, op: ReduceBatchedOp, group: Group) -> list[list[Value]]:
        algebra = Algebra(op)
        return columns_of(_by_halves(algebra, group, _striped(op, algebra.items())))


class EachSlot(CollectiveProvider[ReduceBatchedOp]):
    """A reduction of its own for each item."""

    name = "each_slot"

    def results(self, op: ReduceBatchedOp, group: Group) -> list[list[Value]]:
        totals, size = _striped(op, _each(op, group, items_of(op.values))), group.count()
        starts = range(0, len(totals), size)
        return columns_of([_of_rank(group, totals[n : n + size]) for n in starts])


class Redux(CollectiveProvider[ReduceBatchedOp]):
    """One instruction for each of a few items, and meanwhile a butterfly for a few more."""

    name = "redux"

    def why_unsupported(self, op: ReduceBatchedOp, target: Target) -> str | None:
        algebra = Algebra(op)
        if not target.has_redux:
            return f"{target.name} has no redux.sync"
        are_words = all(each.bits == 32 and not each.is_float for each in algebra.stored)
        if not are_words or algebra.operator in (None, "product") or algebra.size != WARP_SIZE:
            return "it needs a whole warp of 32-bit integers, and no callback or product"
        is_few = tile_length(op.values[0]) <= 2 * _MOST_BY_REDUX
        return None if is_few else f"it takes up to {2 * _MOST_BY_REDUX} items"

    def results(self, op: ReduceBatchedOp, group: Group) -> list[list[Value]]:
        algebra = Algebra(op)
        own = _of_rank(group, _each(op, group, items_of(op.values)[:_MOST_BY_REDUX]))
        if others := algebra.items()[_MOST_BY_REDUX:]:
            (total,) = _by_halves(algebra, group, others)
            own = choose(group.rank() < _MOST_BY_REDUX, own, total)
        return columns_of([own])


def _pairs(items: list[Payload]) -> Iterator[tuple[Payload, Payload]]:
    """Each even item and the odd one after it. A last even one is paired with itself."""
    return zip(items[::2], [*items[1::2], items[-1]], strict=False)


def _by_halves(algebra: Algebra, group: Group, items: list[Payload]) -> list[Payload]:
    mask = lane_mask(group)

    def halved(even: Payload, odd: Payload, distance: int) -> Payload:
        is_upper = group.rank() & distance != 0
        kept, given = choose(is_upper, odd, even), choose(is_upper, even, odd)
        taken = tuple(instructions.shuffle("bfly", mask, each, distance) for each in given)
        if algebra.operator is not None:
            return algebra.combine(kept, taken)
        return algebra.combine(choose(is_upper, taken, kept), choose(is_upper, kept, taken))

    for power in range(group.count().bit_length() - 1):
        items = [halved(*pair, 1 << power) for pair in _pairs(items)]
    return items


def _each(op: ReduceBatchedOp, group: Group, items: list[Payload]) -> list[Payload]:
    def total(item: Payload) -> Payload:
        operator = op.operator or op.combiner.clone()
        reduction = emit(ReduceOp.of(group.emit(), [each.ssa for each in item], operator))
        return tuple(map(number_of, reduction.totals))

    return list(map(total, items))


def _of_rank(group: Group, items: list[Payload]) -> Payload:
    """The item that the caller's rank numbers, if there is one. Each bit of that halves them."""
    for bit in range((len(items) - 1).bit_length()):
        items = [choose(group.rank() & 1 << bit != 0, odd, even) for even, odd in _pairs(items)]
    return items[0]
