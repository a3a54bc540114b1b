"""Each thread sorts its own items. Then runs are merged in pairs, a part by each thread."""

from collections.abc import Iterator
from math import gcd

from xdsl.dialects.builtin import i1

from gpucoop.builder import control, dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.keys import precedes
from gpucoop.builder.coop.scratch import Slots, even_if_unwritten
from gpucoop.builder.dtypes import int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tracer import current_tracer
from gpucoop.builder.values import Condition, Integer, Value, number_of
from gpucoop.dialects import types
from gpucoop.dialects.coop.sorts import MergeSortOp
from gpucoop.providers.algebra import Payload, choose
from gpucoop.providers.sorts.base import SortProvider, blocked_slots
from gpucoop.providers.sorts.bitonic import merged_in_warps
from gpucoop.target import WARP_SIZE


class MergePath(SortProvider[MergeSortOp]):
    name = "merge_path"

    @func
    def sort(
        self, op: MergeSortOp, group: Group, items: list[Payload], valid: Integer
    ) -> list[Payload]:
        order, count = _Order(op), len(items)
        items = _sorted_alone(
            order, items, None if op.valid_items is None else valid - group.rank() * count
        )
        done = 0
        if order.is_of_bare_integers and count.bit_count() == 1:
            done = gcd(group.count(), WARP_SIZE).bit_length() - 1
            keys = [key for (key,) in items]
            items = [
                (key,)
                for key in merged_in_warps(group, keys, done, valid, op.descending is not None)
            ]
        for power in range(done, (group.count() - 1).bit_length()):
            slots = blocked_slots(group, items, spare=count + 1)
            items = _merged(order, slots, group.rank(), int32(1) << power, count, valid)
        return items


class _Order:
    def __init__(self, op: MergeSortOp) -> None:
        self._op, self._is_descending, self.width = op, op.descending is not None, len(op.keys)
        has_floats = any(types.is_float(types.element_of(each)) for each in op.keys.types)
        self.shows_ties = bool(op.values or op.less or has_floats)
        """Whether items with equal keys can be told apart."""
        is_bool = types.element_of(op.keys.types[0]) == i1
        self.is_of_bare_integers = not self.shows_ties and self.width == 1 and not is_bool

    def before(self, first: Payload, second: Payload, are_valid: Condition = True) -> Value:
        """Whether one item belongs before another. A callback sees only valid ones."""
        first, second, less = first[: self.width], second[: self.width], self._op.less
        if less is None:
            return precedes(first, second, self._is_descending) & are_valid
        operands = [
            each.ssa for each in (second + first if self._is_descending else first + second)
        ]
        holds: Value = control.cond(
            are_valid,
            lambda: number_of(current_tracer().inline(less.block, operands)[0]),
            lambda: dtypes.bool(False),
        )
        return holds


def _sorted_alone(order: _Order, items: list[Payload], valid: Integer | None) -> list[Payload]:
    items = list(items)
    for low, high in (_transpositions if order.shows_ties else _batchers_network)(len(items)):
        swaps = order.before(items[high], items[low], valid is None or high < valid)
        pair = items[low], items[high]
        items[low], items[high] = choose(swaps, *pair[::-1]), choose(swaps, *pair)
    return items


def _transpositions(count: int) -> Iterator[tuple[int, int]]:
    """A sorting network that swaps only neighbours, and so is stable."""
    return ((n, n + 1) for step in range(count) for n in range(step % 2, count - 1, 2))


def _batchers_network(count: int) -> Iterator[tuple[int, int]]:
    """Odd-even merge sort, which takes about half as many comparisons for 16 items."""
    for run in (1 << power for power in range((count - 1).bit_length())):
        for distance in (run >> power for power in range(run.bit_length())):
            for low in range(distance % run, count - distance):
                starts_a_pair = (low - distance % run) // distance % 2 == 0
                if starts_a_pair and low // (2 * run) == (low + distance) // (2 * run):
                    yield low, low + distance


@func
def _merged(
    order: _Order, slots: Slots, rank: Value, threads: Value, count: int, valid: Integer
) -> list[Payload]:
    """The caller's part of the merge of two runs, each of the items of so many threads."""
    first = (int32(rank) & -2 * threads) * count
    start, middle, end = (
        int32(math.minimum(first + n * threads * count, valid)) for n in (0, 1, 2)
    )
    taken = int32(math.minimum(rank * count, valid)) - start
    low, high = math.maximum(taken - (end - middle), 0), math.minimum(taken, middle - start)
    while low < high:
        half = low + high >> 1
        is_late = order.before(slots[middle + taken - 1 - half], slots[start + half])
        low, high = select(is_late, low, half + 1), select(is_late, half, high)
    return even_if_unwritten(
        lambda: _walk(order, slots, (start + low, middle), (middle + taken - low, end), count)
    )


def _walk(
    order: _Order, slots: Slots, left: tuple[Value, Value], right: tuple[Value, Value], count: int
) -> list[Payload]:
    """Take so many items from the fronts of two runs. Ties go to the left one."""
    (a, a_end), (b, b_end), merged = left, right, []
    first, second = slots[a], slots[b]
    for _ in range(count):
        has_second = b < b_end
        takes_second = has_second & (a >= a_end) | order.before(
            second, first, has_second & (a < a_end)
        )
        merged.append(choose(takes_second, second, first))
        a, b = select(takes_second, a, a + 1), select(takes_second, b + 1, b)
        following = slots[select(takes_second, b, a)]
        first = choose(takes_second, first, following)
        second = choose(takes_second, following, second)
    return merged
