"""Turns what the race checker reports into an error."""

import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from gpucoop.backend.interface import GlobalArray, KernelImage, SharedArray
from gpucoop.backend.simulator.races.state import SITE_SHIFT, Access, thread_of
from gpucoop.errors import DeviceError


def explain_race(
    image: KernelImage, own: int, other: int, place: str, name: Callable[[int], str]
) -> DeviceError:
    """Word a report: the `accessor` at fault, and the earlier one or 0."""
    site = image.sites[own >> SITE_SHIFT]

    def access(accessor: int) -> str:
        verb = "updates" if accessor & Access.ATOMIC else "writes"
        thread = name(thread_of(accessor))
        return f"{thread} {verb if accessor & Access.WRITES else 'reads'}"

    if not other:
        message = f"{access(own)} {place}, which nothing has written yet; is a barrier missing?"
        return DeviceError(message, site.location)
    where = image.sites[other >> SITE_SHIFT].location
    there = f", at {where}{where.excerpt()}" if where else ""
    block = math.prod(image.block)
    is_far = own & Access.GLOBAL and thread_of(own) // block != thread_of(other) // block
    lacking = "no release and acquire" if is_far else "no barrier"
    here = " here" if site.location else f", in {image.name}"
    return DeviceError(
        f"data race on {place}, with {lacking} between two accesses"
        f"\n  first {access(other)} it{there}\n  then {access(own)} it{here}"
        f"{_hint(own, other, bool(is_far))}",
        site.location,
    )


def _hint(own: int, other: int, is_far: bool) -> str:
    """Advice on two idioms of CUDA C++ that often work there, although they race."""
    if not (own | other) & Access.GLOBAL or own & other & Access.WRITES:
        return ""
    if (own | other) & Access.ATOMIC:
        return "\n  while atomics update it, read it with gp.atomic.load"
    return "\n  a flag orders them only with a fence or an order= on both sides" * is_far


def array_of(image: KernelImage, *accessors: int) -> Any:
    """The array that either access is known to be of, or None."""
    arrays = image.race_info.arrays if image.race_info else {}
    return next(filter(None, (arrays.get(each >> SITE_SHIFT) for each in accessors if each)), None)


def global_place(address: int, array: GlobalArray | None, parameters: bytes) -> str:
    if array is None:
        return "global memory"
    (start,) = struct.unpack_from("q", parameters, array.parameter)
    return f"the element at offset {(address - start) // array.element_bytes} of a global array"


def shared_place(byte: int, array: SharedArray | None) -> str:
    element = (byte - array.offset) // array.element_bytes if array else -1
    # The edge of a tile, or a TMA load, can be outside its array.
    if array is None or not 0 <= element < math.prod(array.shape):
        return f"byte {byte} of shared memory"
    index = list(map(int, np.unravel_index(element, array.shape)))
    return f"element {index} of the shared array from {array.location}"
