"""Chains of sorts, top-k and the other collectives on tiles of uint32, by us and by CUB.

Each round has new random keys. They wait for the last round's results, through a mask that only the
host knows to be 0, so a result that is not defined changes nothing.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import torch

import gpucoop as gp
from benchmarks.chains import BLOCKS_PER_PROCESSOR, CHECKED_ROUNDS, THREADS, cub_chain
from benchmarks.peers import build_with_nvcc, newest_cub
from benchmarks.report import Report
from benchmarks.timing import device_seconds
from gpucoop import coop

HEADER = Path(__file__).with_name("tiles.cuh")
ITEM_COUNTS, ROUNDS, TOP = [2, 4, 8, 16], 256, 32

Tiles = np.ndarray[Any, Any]
"""Of the shape (blocks, threads, items)."""


def _rows(tiles: Tiles) -> Tiles:
    return tiles.reshape(len(tiles), -1)


class Collective(NamedTuple):
    ours: Callable[..., Any]
    oracle: Callable[[Tiles], Tiles]
    defined: Callable[[Tiles], Tiles] = _rows
    """The part of the results that the oracle gives."""


def _decode(block: coop.Group, keys: coop.ThreadData) -> Any:
    lengths = [gp.uint8(1 + (key >> 30)) for key in keys]
    return coop.run_length_decode(block, keys, lengths, decoded_items_per_thread=len(keys))


COLLECTIVES = {
    "merge_sort": Collective(coop.merge_sort_keys, lambda x: np.sort(_rows(x))),
    "radix_sort": Collective(coop.radix_sort_keys, lambda x: np.sort(_rows(x))),
    "radix_rank": Collective(
        coop.radix_rank_keys, lambda x: (_rows(x) & 15).argsort(kind="stable").argsort()
    ),
    "topk": Collective(
        partial(coop.topk_max_keys, k=TOP),
        lambda x: np.sort(_rows(x))[:, -TOP:],
        lambda x: np.sort(_rows(x)[:, :TOP]),
    ),
    "histogram": Collective(
        lambda block, keys: coop.histogram(block, [key >> 24 for key in keys], bins=THREADS),
        lambda x: np.array([np.bincount(row >> 24, minlength=THREADS) for row in _rows(x)]),
        lambda x: x[..., 0],
    ),
    "run_length_decode": Collective(
        _decode, lambda x: np.array([row.repeat(1 + (row >> 30))[: len(row)] for row in _rows(x)])
    ),
    "adjacent_difference": Collective(
        coop.adjacent_difference, lambda x: np.diff(_rows(x), prepend=np.uint32(0))
    ),
    "discontinuity": Collective(
        lambda block, keys: coop.discontinuity(block, [key >> 31 for key in keys]),
        lambda x: np.diff(_rows(x) >> 31, prepend=2) != 0,
    ),
    "reduce_batched": Collective(
        lambda block, keys: coop.reduce_batched(coop.this_warp(), keys),
        lambda x: x.reshape(-1, 32, x.shape[-1]).sum(1, np.uint32),
        lambda x: x[..., 0].reshape(-1, 32)[:, : x.shape[-1]],
    ),
}


@gp.kernel
def chain(x, zero, out, rounds: gp.int32, collective: gp.Const, items: gp.Const):
    first, mask = coop.this_grid().rank() * items, gp.uint32(zero[0])
    own, results = x.load(first, items), coop.ThreadData.of([gp.uint32(0)] * items)
    for round_ in range(rounds):
        pairs = zip(own, results, strict=True)
        keys = [(gp.uint32(a) | b & mask) * gp.uint32(2 * round_ + 1) for a, b in pairs]
        for i, result in enumerate(collective(coop.this_block(), coop.ThreadData.of(keys))):
            results[i] = result
    out.store(first, results)


def measure(name: str, items: int, blocks: int, cub: Any) -> dict[str, float]:
    """The nanoseconds of a round."""
    collective = COLLECTIVES[name]
    x = np.random.default_rng(0).integers(0, 2**32, (blocks, THREADS, items), np.uint32)
    wanted = collective.oracle(x * np.uint32(2 * CHECKED_ROUNDS - 1))
    given = torch.from_numpy(x.view(np.int32)).cuda().flatten()
    arrays = given, given.new_zeros(1), (out := torch.empty_like(given))
    runs = {
        "gpucoop": partial(
            chain[blocks, THREADS], *arrays, collective=collective.ours, items=items
        ),
        "CUB": cub_chain(cub, blocks, *arrays),
    }
    for side, run_ in runs.items():
        out.fill_(-1)
        run_(np.int32(CHECKED_ROUNDS))
        found = collective.defined(out.cpu().numpy().view(np.uint32).reshape(x.shape))
        np.testing.assert_array_equal(found, wanted, f"{side} is wrong on {name} of {items}")
    times = device_seconds(
        {side: partial(each, np.int32(ROUNDS)) for side, each in runs.items()}, 5
    )
    return {side: time / ROUNDS * 1e9 for side, time in times.items()}


def run(report: Report) -> None:
    parameters = "(const unsigned* x, const unsigned* zero, unsigned* out, int rounds)"
    kernels = {
        f"{name}_{items}": f"{parameters} {{ chain<{items}, {name}>(x, zero, out, rounds); }}"
        for name in COLLECTIVES
        for items in ITEM_COUNTS
    }
    cub, rows = build_with_nvcc(HEADER, kernels, options=newest_cub()), []
    processors = torch.cuda.get_device_properties().multi_processor_count
    for name in COLLECTIVES:
        speedups = []
        for items in ITEM_COUNTS:
            rows.append([name, str(items)])
            for load in BLOCKS_PER_PROCESSOR:
                times = measure(name, items, load * processors, cub[f"{name}_{items}"])
                speedups.append(times["CUB"] / times["gpucoop"])
                rows[-1] += f"{times['CUB']:.0f}", f"{speedups[-1]:.2f}"
        report.at_least(f"`{name}` over CUB's, geometric mean", geometric_mean(speedups), 1.1)
        report.at_least(f"`{name}` over CUB's, worst case", min(speedups), 0.9)
    loads = [each for load in BLOCKS_PER_PROCESSOR for each in (f"{load}/SM: CUB, ns", "gpucoop")]
    title = "Collectives on tiles: CUB's time, and how many times faster we are"
    report.table(title, ["Collective", "Items", *loads], rows)
