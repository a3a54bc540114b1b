"""The providers of `coop.reduce_batched`."""

from gpucoop.builder import instructions
from gpucoop.builder.coop.geometry import lane_mask
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects.coop.folds import ReduceBatchedOp, ReduceOp
from gpucoop.dialects.coop.groups import tile_length
from gpucoop.providers.algebra import Algebra, Payload, choose
from gpucoop.providers.collective import CollectiveProvider, columns_of, items_of
from gpucoop.target import Target


def by_preference(op: ReduceBatchedOp) -> list[CollectiveProvider[ReduceBatchedOp]]:
    return [Butterfly(), EachSlot()]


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
        algebra, mask = Algebra(op), lane_mask(group)

        def halved(even: Payload, odd: Payload, distance: int) -> Payload:
            is_upper = group.rank() & distance != 0
            kept, given = choose(is_upper, odd, even), choose(is_upper, even, odd)
            taken = tuple(instructions.shuffle("bfly", mask, each, distance) for each in given)
            if algebra.operator is not None:
                return algebra.combine(kept, taken)
            return algebra.combine(choose(is_upper, taken, kept), choose(is_upper, kept, taken))

        items = _striped(op, algebra.items())
        for power in range(group.count().bit_length() - 1):
            pairs = zip(items[::2], [*items[1::2], items[-1]], strict=False)
            items = [halved(*pair, 1 << power) for pair in pairs]
        return columns_of(items)


class EachSlot(CollectiveProvider[ReduceBatchedOp]):
    """A reduction of its own for each item."""

    name = "each_slot"

    def results(self, op: ReduceBatchedOp, group: Group) -> list[list[Value]]:
        totals, size = [], group.count()
        for item in items_of(op.values):
            operator = op.operator or op.combiner.clone()
            reduction = emit(ReduceOp.of(group.emit(), [each.ssa for each in item], operator))
            totals.append(tuple(map(number_of, reduction.totals)))
        totals = _striped(op, totals)
        own = totals[::size]
        for number, total in enumerate(totals):
            own[number // size] = choose(group.rank() == number % size, total, own[number // size])
        return columns_of(own)
