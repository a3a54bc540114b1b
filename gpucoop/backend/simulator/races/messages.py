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
    """Word a report: a byte of `holder`, the `accessor` at fault, and the earlier one or 0."""
    byte, own, other = report
    arrays = image.race_info.arrays if image.race_info else {}
    known = (arrays.get(accessor >> SITE_SHIFT) for accessor in (own, other) if accessor)
    place = _place(byte, next(filter(None, known), None))
    if math.prod(image.cluster) > 1:  # Only then can a thread reach another block's memory.
        place += f" in {holder}"
    site = image.sites[own >> SITE_SHIFT]

    def access(accessor: int) -> str:
        verb = "updates" if accessor & Access.ATOMIC else "writes"
        thread = name(accessor % (1 << SITE_SHIFT) >> THREAD_SHIFT)
        return f"{thread} {verb if accessor & Access.WRITES else 'reads'}"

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
    # The edge of a tile, or a TMA load, can be outside its array.
    if array is None or not 0 <= element < math.prod(array.shape):
        return f"byte {byte} of shared memory"
    index = list(map(int, np.unravel_index(element, array.shape)))
    return f"element {index} of the shared array from {array.location}"
