"""Reduce through shared memory: everyone stores, and one warp rakes the values together.

Only that warp shuffles, so a busy GPU spends fewer instructions, at the price of latency.
"""

from math import gcd

from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import PHYSICAL_WARP
from gpucoop.builder.coop.scratch import scratch
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value
from gpucoop.providers.algebra import Count, Payload
from gpucoop.providers.reduce.base import ReduceProvider
from gpucoop.providers.reduce.reduction import Reduction, fold, parts_needed
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE, WIDEST_ACCESS_BYTES, Target


class Raking(ReduceProvider):
    """A reduction in which each lane of the first warp folds a run of consecutive ranks."""

    name = "raking"
    algorithms = ("raking", "raking_commutative_only")

    def slot_count(self, reduction: Reduction) -> int:
        return _row_slots(reduction) + reduction.broadcast

    @func
    def reduce(self, reduction: Reduction, payload: Payload, count: Count) -> Payload:
        group, run = reduction.group, _run_length(reduction)
        rank = group.rank()
        slots = scratch(group, _row_slots(reduction), reduction.fields)
        slots[rank // run * _pitch(run) + rank % run] = payload
        group.sync()
        if group.type.fits_in_warp:
            if reduction.broadcast or rank == 0:
                payload = fold(reduction, slots.__getitem__, run, count)
            return payload
        if count is None and reduction.size != run * WARP_SIZE:
            count = reduction.size
        if rank < WARP_SIZE:
            remaining = None if count is None else count - rank * run
            if remaining is None or remaining > 0:
                payload = fold(reduction, lambda i: slots[rank * _pitch(run) + i], run, remaining)
            rakers = parts_needed(count, run)
            payload = reduction.over(PHYSICAL_WARP, payload, rakers, broadcast=False)
        return _from_root(reduction, rank, payload)


class RakingCommutativeOnly(ReduceProvider):
    """A reduction in which each lane of the first warp folds in that lane of the other warps."""

    name = "raking_commutative_only"
    algorithms = ("raking_commutative_only",)

    def why_cannot_reduce(self, reduction: Reduction, target: Target) -> str | None:
        if reduction.operator is None:
            return "a callback needs its operands in order"
        return "the group is a single warp" if reduction.group.type.fits_in_warp else None

    def slot_count(self, reduction: Reduction) -> int:
        return reduction.size - WARP_SIZE + reduction.broadcast

    @func
    def reduce(self, reduction: Reduction, payload: Payload, count: Count) -> Payload:
        group, size = reduction.group, reduction.size
        rank = group.rank()
        slots = scratch(group, size - WARP_SIZE, reduction.fields)
        if rank >= WARP_SIZE:
            slots[rank - WARP_SIZE] = payload
        group.sync()
        if rank < WARP_SIZE:

            def of_warp(warp: int) -> Payload:
                return slots[rank + (warp - 1) * WARP_SIZE] if warp else payload

            warps = parts_needed(size - rank, WARP_SIZE) if size % WARP_SIZE else None
            column = fold(reduction, of_warp, ceil_divide(size, WARP_SIZE), warps)
            payload = reduction.over(PHYSICAL_WARP, column, None, broadcast=False)
        return _from_root(reduction, rank, payload)


class RakingHalves(ReduceProvider):
    """A reduction in which a warp or two fold two halves, and each thread then combines those.

    Next to a broadcast from the root, that spares a shuffle while all wait.
    """

    name = "raking_halves"
    algorithms = ()

    def why_cannot_reduce(self, reduction: Reduction, target: Target) -> str | None:
        if reduction.operator is None:
            return "a callback needs its operands in order"
        return "it needs whole pairs of warps" if reduction.size % (2 * WARP_SIZE) else None

    def slot_count(self, reduction: Reduction) -> int:
        return reduction.size + WIDEST_ACCESS_BYTES

    @func
    def reduce(self, reduction: Reduction, payload: Payload, count: Count) -> Payload:
        group, size, rank = reduction.group, reduction.size, reduction.group.rank()
        widest = max(each.itemsize for each in reduction.fields)
        lanes = PHYSICAL_WARP.group_by(WARP_SIZE if widest > 4 else WARP_SIZE // 2)
        rakers = 2 * lanes.count()
        vector = gcd(size // rakers, WIDEST_ACCESS_BYTES // widest)
        slots, halves = scratch(group, size, reduction.fields), scratch(group, 2, reduction.fields)
        slots[rank] = payload
        group.sync()
        if rank < rakers:
            starts = [first + rank * vector for first in unroll(0, size, rakers * vector)]
            parts = [each for start in starts for each in slots.load(start, vector)]
            own = fold(reduction, parts.__getitem__, len(parts), None)
            half = reduction.over(lanes, own, None, broadcast=False)
            if lanes.rank() == 0:
                halves[rank // lanes.count()] = half
        group.sync()
        return reduction.combine(*halves.load(0, 2))


def _run_length(reduction: Reduction) -> int:
    return reduction.size if reduction.size <= WARP_SIZE else -(-reduction.size // WARP_SIZE)


def _pitch(run: int) -> int:
    """The distance between runs. It is odd, which puts each lane in a bank of its own."""
    return run | 1


def _row_slots(reduction: Reduction) -> int:
    run = _run_length(reduction)
    return -(-reduction.size // run) * _pitch(run)


@func
def _from_root(reduction: Reduction, rank: Value, payload: Payload) -> Payload:
    if not reduction.broadcast:
        return payload
    result = scratch(reduction.group, 1, reduction.fields)
    if rank == 0:
        result[0] = payload
    reduction.group.sync()
    return result[0]
