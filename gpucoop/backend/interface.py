"""What the runtime must know about compiled code. It needs neither xDSL nor LLVM to read."""

import re
import struct
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple, TypeAlias

from gpucoop.errors import Location
from gpucoop.printf import MAX_REPORTED_VALUES
from gpucoop.remarks import Remark
from gpucoop.target import Target

SLOT_BYTES = 8
"""The size of the slot of every number among the parameters, and of every reported value."""
REPORT_BYTES = SLOT_BYTES * (1 + MAX_REPORTED_VALUES)
"""The size of a report: a word that names its site, and then the values."""


SiteKind: TypeAlias = Literal[
    "assert", "print", "barrier", "collective", "wait", "poll",
    "bulk load", "tensor load", "expected load", "cp async", "await copies",
    "tensor store", "await stores",
    "mma", "wgmma", "wgmma wait", "access",
]  # fmt: skip


class Site(NamedTuple):
    """A place in a kernel that it can name at run time, by its index."""

    kind: SiteKind
    format: str
    """The printf format of a message; for a product, the type of its operands."""
    location: Location | None


class SharedArray(NamedTuple):
    """A packed array at a constant place in shared memory."""

    offset: int
    shape: tuple[int, ...]
    element_bytes: int
    location: Location


class GlobalArray(NamedTuple):
    """An array that is an argument of the kernel."""

    parameter: int
    """The offset of its address among the parameters."""
    element_bytes: int


class RaceCheckInfo(NamedTuple):
    """What the simulator's race checker must know of a kernel."""

    granule: int
    """The bytes of the narrowest element in shared memory."""
    clock_span: int
    """How many threads a vector clock spans: those that a barrier of part of a block can join."""
    mbarriers: int
    orders_blocks: bool
    """Whether one block can acquire what another has released."""
    arrays: dict[int, SharedArray | GlobalArray]
    """The array of each access site, where it is known."""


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
    race_info: RaceCheckInfo | None = None
    interleaves: bool = False
    """Whether a block can see another's progress, so that the simulator runs several at once."""

    @property
    def parameter_formats(self) -> list[str]:
        return re.findall(r"\d*[^\dx](?:4x)?", self.parameters)

    @property
    def parameter_offsets(self) -> list[int]:
        return list(accumulate(map(struct.calcsize, self.parameter_formats), initial=0))[:-1]

    @property
    def can_report(self) -> bool:
        """Whether it has assertions, and so on a GPU also takes the error buffer and its number."""
        return any(site.kind == "assert" for site in self.sites)


@dataclass(frozen=True)
class Artifact:
    """All that is needed to run a host function. Positions are those of its arguments."""

    key: str
    host_source: str
    kernels: tuple[KernelImage, ...]
    written: tuple[int, ...]
    """The arrays that it may write to."""
    on_host: tuple[int, ...]
    """The arrays that are meant to be in host memory."""
    passed: tuple[int, ...]
    """The numbers that it only passes on to launches."""
    after_waiting: str
    """The source from its first read of an array on, which waits for the device; or empty."""
    allocates_late: bool
    """Whether that part allocates."""
    host_remarks: tuple[Remark, ...]
    remarks: tuple[Remark, ...]
    """The decisions made within its kernels."""


class Options(NamedTuple):
    target: Target
    is_simulated: bool = False
    line_info: bool = False
    block: tuple[int, ...] = ()
    """The block shape of kernels that state none."""
    is_checked: bool = False
    """Whether a GPU checks indices, as the simulator does."""
