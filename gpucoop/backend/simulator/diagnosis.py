"""Explains why no running thread can go on."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from gpucoop.backend.interface import KernelImage, Site
from gpucoop.backend.simulator.layout import State
from gpucoop.backend.simulator.machine import Launch, Machine
from gpucoop.errors import DeviceError

_MOST_RUNS_SHOWN = 6
_MOST_BLOCKS_SHOWN = 8
_RULES = {
    "poll": "this loop waits for a change that no running thread will make",
    "collective": "only some members of the group reach this collective",
    "barrier": "only some members of the group reach this barrier",
    "wait": "this waits for a stage that is never filled or released, or a turn that never comes",
}
_SUSPICION = list(_RULES)
_NAMES = {"wait": "ring", "poll": "loop"}


def explain_deadlock(launch: Launch, machines: Sequence[Machine], unstarted: int) -> DeviceError:
    """An error at the first place where threads wait, that says where all the others are."""
    image = launch.kernel.image
    places: dict[tuple[int, Site | None], list[int]] = {}
    for machine in sorted(machines, key=lambda each: each.first_block):
        for thread in machine.threads:
            block, rank = divmod(int(thread["index"]), math.prod(image.block))
            places.setdefault((machine.first_block + block, _site_of(image, thread)), []).append(
                rank
            )
    # A warp that is stuck holds up its block's barrier, so it is the likelier cause.
    waiting = [site for _, site in places if site is not None]
    first = min(waiting, key=lambda site: (_SUSPICION.index(site.kind), site.location or ()))
    shown = _blocks_to_show(places)
    lines = [
        f"\n  {launch.name_of_block(block)}, {_name_of_threads(ranks)}: {_whereabouts(site, first)}"
        for (block, site), ranks in places.items()
        if block in shown
    ]
    if unshown := len({block for block, _ in places}) - len(shown):
        lines.append(f"\n  and {unshown} more blocks")
    if unstarted:
        lines.append(f"\n  {unstarted} other blocks cannot start until one of these ends")
    return DeviceError(f"deadlock: {_RULES[first.kind]}{''.join(lines)}", first.location)


def _site_of(image: KernelImage, thread: np.void) -> Site | None:
    if thread["polling"]:
        return image.sites[int(thread["polling"]) - 1]
    return image.sites[int(thread["site"])] if thread["state"] == State.WAITING else None


def _blocks_to_show(places: Iterable[tuple[int, Site | None]]) -> set[int]:
    """The blocks to list: one for each place where any threads are, and then the first few."""
    one_each = {site: block for block, site in places}.values()
    return set(list(dict.fromkeys([*one_each, *(b for b, _ in places)]))[:_MOST_BLOCKS_SHOWN])


def _whereabouts(site: Site | None, first: Site) -> str:
    if site is None:
        return "returned"
    return "waiting here" if site == first else f"waiting at {_place(site)}"


def _place(site: Site) -> str:
    return f"the {_NAMES.get(site.kind, site.kind)} at {site.location}"


def _name_of_threads(ranks: Sequence[int]) -> str:
    runs = [
        [rank for _, rank in run]
        for _, run in groupby(enumerate(ranks), key=lambda pair: pair[1] - pair[0])
    ]
    texts = [f"{run[0]}..{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    more = f" and more, {len(ranks)} in all" if len(runs) > _MOST_RUNS_SHOWN else ""
    return f"thread{'s' if len(ranks) > 1 else ''} {', '.join(texts[:_MOST_RUNS_SHOWN])}{more}"
