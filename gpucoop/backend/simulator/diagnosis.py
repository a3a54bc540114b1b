"""Explains why no thread of a cluster, or of a cooperative grid, can go on."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from gpucoop.backend.interface import KernelImage, Site
from gpucoop.backend.simulator.layout import State
from gpucoop.errors import DeviceError

_MOST_RUNS_SHOWN = 6
_MOST_BLOCKS_SHOWN = 8
_SUSPICION = ("collective", "barrier", "wait")


def explain_deadlock(
    image: KernelImage, threads: NDArray[np.void], name_of_block: Callable[[int], str]
) -> DeviceError:
    """An error at the first place where threads wait, that says where all the others are."""
    places: dict[tuple[int, Site | None], list[int]] = {}
    for thread in threads:
        site = image.sites[thread["site"]] if thread["state"] == State.WAITING else None
        rank = int(thread["index"]) % math.prod(image.block)
        places.setdefault((int(thread["block"]), site), []).append(rank)
    # A warp that is stuck holds up its block's barrier, so it is the likelier cause.
    waiting = [site for _, site in places if site is not None]
    first = min(waiting, key=lambda site: (_SUSPICION.index(site.kind), site.location or ()))
    shown = _blocks_to_show(places)
    lines = [
        f"\n  {name_of_block(block)}, {_name_of_threads(ranks)}: {_whereabouts(site, first)}"
        for (block, site), ranks in places.items()
        if block in shown
    ]
    if unshown := len({block for block, _ in places}) - len(shown):
        lines.append(f"\n  and {unshown} more blocks")
    rule = f"deadlock: only some members of the group reach this {first.kind}"
    if first.kind == "wait":
        rule = "deadlock: this waits for a stage that is never filled, or never released"
    return DeviceError(rule + "".join(lines), first.location)


def _blocks_to_show(places: Iterable[tuple[int, Site | None]]) -> set[int]:
    """The blocks to list: one for each place where any threads are, and then the first few."""
    one_each = {site: block for block, site in places}.values()
    return set(list(dict.fromkeys([*one_each, *(b for b, _ in places)]))[:_MOST_BLOCKS_SHOWN])


def _whereabouts(site: Site | None, first: Site) -> str:
    if site is None:
        return "returned"
    return "waiting here" if site == first else f"waiting at {_place(site)}"


def _place(site: Site) -> str:
    return f"the {'ring' if site.kind == 'wait' else site.kind} at {site.location}"


def _name_of_threads(ranks: Sequence[int]) -> str:
    runs = [
        [rank for _, rank in run]
        for _, run in groupby(enumerate(ranks), key=lambda pair: pair[1] - pair[0])
    ]
    texts = [f"{run[0]}..{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    more = f" and more, {len(ranks)} in all" if len(runs) > _MOST_RUNS_SHOWN else ""
    return f"thread{'s' if len(ranks) > 1 else ''} {', '.join(texts[:_MOST_RUNS_SHOWN])}{more}"
