"""What the runtime must know about a compiled kernel, and how its arguments are laid out."""

import re
import struct
from dataclasses import dataclass
from typing import Literal, NamedTuple

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute

from gpucoop.dialects import types
from gpucoop.dialects.kernel import MAX_REPORTED_VALUES
from gpucoop.dialects.tensor_maps import TENSOR_MAP_BYTES, TensorMapType
from gpucoop.errors import Location

SLOT_BYTES = 8
"""Every number among the parameters, and every reported value, has a slot of this size."""
REPORT_BYTES = SLOT_BYTES * (1 + MAX_REPORTED_VALUES)
"""A report is a word that names its site, and then the values."""


class Site(NamedTuple):
    """A place in a kernel that it can name at run time, by its index."""

    kind: Literal[
        "assert", "print", "barrier", "collective", "wait",
        "bulk load", "tensor load", "cp async", "await copies", "mma", "wgmma", "access",
    ]  # fmt: skip
    format: str
    """Of a message; for a product, the type of its operands."""
    location: Location | None


class SharedArray(NamedTuple):
    """A packed array at a constant place in shared memory."""

    offset: int
    shape: tuple[int, ...]
    element_bytes: int
    location: Location


class Watch(NamedTuple):
    """What the simulator's race checker must know of a kernel."""

    granule: int
    """The bytes of the narrowest element in shared memory."""
    reach: int
    """The threads that a barrier can join, other than those of a whole block or cluster."""
    mbarriers: int
    arrays: dict[int, SharedArray]
    """By site, for the accesses whose array is known."""


@dataclass(frozen=True)
class KernelImage:
    name: str
    symbol: str
    code: bytes
    """PTX, or the simulator's object file."""
    block: tuple[int, ...]
    cluster: tuple[int, ...]
    shared_bytes: int
    stack_bytes: int
    parameters: str
    """The `struct` format of the flattened arguments."""
    sites: tuple[Site, ...]
    is_cooperative: bool
    """Whether its blocks wait for each other, so that all must be resident."""
    watch: Watch | None = None

    @property
    def parameter_offsets(self) -> list[int]:
        fields = re.finditer(r"\d*[^\dx](?:4x)?", self.parameters)
        return [struct.calcsize(self.parameters[: field.start()]) for field in fields]

    @property
    def can_report(self) -> bool:
        """If so, on a GPU the kernel also takes the address of the mailbox and its own number."""
        return any(site.kind == "assert" for site in self.sites)


def open_numbers(type_: types.ArrayType) -> list[tuple[str, int]]:
    """The extents and strides that an array's type leaves open. They follow its pointer."""
    known = {"shape": types.shape_of(type_), "strides": types.strides_of(type_)}
    return [
        (field, axis)
        for field, numbers in known.items()
        for axis, number in enumerate(numbers)
        if number is None
    ]


def parameter_format(type_: Attribute) -> str:
    """Integers fill their slot, and floats narrower than 64 bits travel as float32."""
    if isinstance(type_, MemRefType):
        return "Q" + "q" * len(open_numbers(type_))
    if isinstance(type_, TensorMapType):
        return f"{TENSOR_MAP_BYTES}s"
    if types.is_float(type_):
        return "d" if types.bits_of(type_) == 64 else "f4x"
    return "q"
