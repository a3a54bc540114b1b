"""A chain of collectives that turn a tile into a tile. chain.cuh has the same for CUB."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

import gpucoop as gp
from benchmarks.chains import BLOCKS_PER_PROCESSOR, CHECKED_ROUNDS, THREADS, TYPES
from gpucoop import coop

HEADER = Path(__file__).with_name("chain.cuh")


class Case(NamedTuple):
    operation: str
    type: str
    items: int

    def cub_kernel(self, collective: str) -> str:
        type_ = TYPES[self.type][1]
        return (
            f"(const {type_}* x, const int* ranks, {type_}* out, int rounds) "
            f"{{ chain<{collective}, {type_}, {self.items}>(x, ranks, out, rounds); }}"
        )


def _fed(item: Any, own: Any, case: Case) -> Any:
    """One instruction, which keeps the items bounded and makes the next round need each."""
    return own ^ (item & 1023) if case.type == "i32" else item * (1 / 4096) + own


def _chain(x, ranks, out, rounds, case: gp.Const, collective, algorithm=None):
    block, first = coop.this_block(), coop.this_grid().rank() * case.items
    items, own = x.load(first, case.items), x[first]
    places = ranks.load(block.rank() * case.items, case.items)
    for _ in range(rounds):
        fed = coop.ThreadData.of([_fed(item, own, case) for item in items])
        results = collective(block, fed, places, case.operation, algorithm)
        for i in gp.unroll(case.items):
            items[i] = results[i]
    out.store(first, items)


OCCUPANCY = max(BLOCKS_PER_PROCESSOR)
chain = gp.kernel(_chain)
bounded_chain = gp.kernel(occupancy=OCCUPANCY)(_chain)


def expected(
    case: Case, x: torch.Tensor, oracle: Callable[[torch.Tensor], torch.Tensor]
) -> torch.Tensor:
    """The oracle maps rows to rows. A row has a block's items, one thread after another."""
    items = x.view(-1, THREADS, case.items)
    items = items.double() if x.is_floating_point() else items.long()
    own = items[..., :1]
    for _ in range(CHECKED_ROUNDS):
        items = oracle(_fed(items, own, case).flatten(1)).reshape(items.shape)
    return items.flatten().to(x.dtype)


def shuffled_ranks(case: Case) -> torch.Tensor:
    """Where a scatter sends each item. The seed fixes its bank conflicts from run to run."""
    order = torch.randperm(THREADS * case.items, generator=torch.Generator().manual_seed(0))
    return order.to("cuda", torch.int32)
