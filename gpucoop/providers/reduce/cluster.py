"""Reduce each block of a cluster, and pass the totals through distributed shared memory.

Totals are pushed to their readers, never pulled, so after the one cluster barrier no block
touches another, and each is free to exit.
"""

from gpucoop.builder import math
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.coop.scratch import scratch
from gpucoop.builder.syntax.functions import func
from gpucoop.dialects.coop.folds import ALGORITHMS
from gpucoop.dialects.coop.group_types import CLUSTER
from gpucoop.providers.algebra import Count, Payload
from gpucoop.providers.reduce.base import ReduceProvider
from gpucoop.providers.reduce.reduction import Reduction, fold, parts_needed


class Cluster(ReduceProvider):
    name = "cluster"
    algorithms = ALGORITHMS
    spans = CLUSTER

    def slot_count(self, reduction: Reduction) -> int:
        return reduction.size // reduction.block_threads

    @func
    def reduce(self, reduction: Reduction, payload: Payload, count: Count) -> Payload:
        cluster, block = reduction.group, this_block()
        blocks, own, threads = cluster.count("block"), cluster.rank("block"), block.count()
        totals = scratch(cluster, blocks, reduction.fields)
        if count is None or own * threads < count:
            valid = None if count is None else math.minimum(count - own * threads, threads)
            total = reduction.over(block, payload, valid, broadcast=False)
            if block.rank() == 0:
                for reader in unroll(blocks if reduction.broadcast else 1):
                    totals.in_block(reader)[own] = total
        cluster.sync()
        if reduction.broadcast or cluster.rank() == 0:
            payload = fold(reduction, totals.__getitem__, blocks, parts_needed(count, threads))
        return payload
