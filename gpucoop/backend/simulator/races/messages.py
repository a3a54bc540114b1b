"""Turns what the race checker reports into an error."""

import math
from collections.abc import Callable

import numpy as np

from gpucoop.backend.interface import KernelImage, SharedArray
from gpucoop.backend.simulator.races.state import SITE_SHIFT, THREAD_SHIFT, Access
from gpucoop.errors import DeviceError


def explain_race(
    image: KernelImage, report: tuple[int, int, int], holder: str, name: Callable[[int], str]
) -> DeviceError:
    """The report has a byte of `holder`, the `who` of the access, and that of the other or 0."""
    byte, own, other = report
    arrays = image.watch.arrays if image.watch else {}
    known = (arrays.get(who >> SITE_SHIFT) for who in (own, other) if who)
    place = _place(byte, next(filter(None, known), None))
    if math.prod(image.cluster) > 1:  # Only then can a thread reach another block's memory.
        place += f" in {holder}"
    site = image.sites[own >> SITE_SHIFT]

    def access(who: int) -> str:
        verb = "updates" if who & Access.ATOMIC else "writes"
        thread = name(who % (1 << SITE_SHIFT) >> THREAD_SHIFT)
        return f"{thread} {verb if who & Access.WRITES else 'reads'}"

    if not other:
        message = f"{access(own)} {place}, which nothing has written yet; is a barrier missing?"
        return DeviceError(message, site.location)
    where = image.sites[other >> SITE_SHIFT].location
    there = f", at {where}{where.excerpt()}" if where else ""
    here = " here" if site.location else ""
    return DeviceError(
        f"data race on {place}, with no barrier between two accesses"
        f"\n  first {access(other)} it{there}\n  then {access(own)} it{here}",
        site.location,
    )


def _place(byte: int, array: SharedArray | None) -> str:
    element = (byte - array.offset) // array.element_bytes if array else -1
    # The edge of a tile, or a copy by the engine, can be outside its array.
    if array is None or not 0 <= element < math.prod(array.shape):
        return f"byte {byte} of shared memory"
    index = list(map(int, np.unravel_index(element, array.shape)))
    return f"element {index} of the shared array from {array.location}"
