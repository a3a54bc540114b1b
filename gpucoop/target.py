"""What each GPU architecture can do."""

import re
from dataclasses import dataclass

from gpucoop.errors import InvalidValueError

AXES = ("x", "y", "z")
WARP_SIZE = 32
WARPGROUP_SIZE = 128
NAMED_BARRIERS = 16
WGMMA_ROWS, MOST_WGMMA_COLUMNS, MOST_WGMMA_STEPS = 64, 256, 64
WIDEST_ACCESS_BYTES = 16
SECTOR_BYTES = 32
LINE_BYTES = 128
"""A cache line, and also one row of the banks of shared memory."""
SHARED_ALIGNMENT = 1024
"""The alignment of a block's shared memory: the period of the widest swizzle."""
MAX_BLOCK_THREADS = 1024
MAX_BLOCK_SHAPE = (1024, 1024, 64)
MAX_GRID_SHAPE = (2**31 - 1, 65535, 65535)
MAX_CLUSTER_BLOCKS = 8
MAX_REGISTERS = 255
MAX_PARAMETER_BYTES = 4352
"""The most bytes that all the parameters of a kernel take, in PTX 8.0."""
MAX_ARRAY_ELEMENTS = 2**48
MAX_LOCAL_BYTES = 256 * 1024
MAX_PITCH_BYTES = 2**31 - 1
"""The largest pitch of a memcpy. Selection cannot ask a GPU, so a test compares it with one."""
WINDOW_BYTES = 128 * 2**20
"""The most bytes of a file that are read, parsed and uploaded together."""
STAGING_BYTES = 8 * 2**20
"""The most bytes that a copy packs at a time on its way between the host and the device."""
DEFAULT_ARCHITECTURE = "sm_90a"


@dataclass(frozen=True)
class Target:
    name: str
    shared_bytes: int
    """The most shared memory that one block can have."""
    resident_threads: int = 1536
    """The most threads that one multiprocessor runs at once."""
    resident_blocks: int = 16
    has_redux: bool = True
    has_mbarrier: bool = True
    has_mma: bool = True
    """Whether it has `mma`, and with it `cp.async`."""
    has_clusters: bool = False
    has_tma: bool = False
    shares_registers: bool = False
    has_wgmma: bool = False
    ptx_version: int = 80
    """The oldest PTX that knows the target, times ten. The driver must know it too."""


_TARGETS = {
    target.name: target
    for target in (
        Target("sm_75", 64 * 1024, 1024, has_redux=False, has_mbarrier=False, has_mma=False),
        Target("sm_80", 163 * 1024, 2048, 32),
        Target("sm_86", 99 * 1024),
        Target("sm_87", 163 * 1024),
        Target("sm_89", 99 * 1024, resident_blocks=24),
        Target(
            "sm_90a",
            227 * 1024,
            2048,
            32,
            has_clusters=True,
            has_tma=True,
            shares_registers=True,
            has_wgmma=True,
        ),
        # PTX without the `a` runs on every later GPU. The smallest of those has 99 KiB.
        Target("sm_90", 99 * 1024, has_clusters=True, has_tma=True),
        Target("sm_100", 227 * 1024, 2048, 32, has_clusters=True, has_tma=True, ptx_version=86),
        Target("sm_120", 99 * 1024, has_clusters=True, has_tma=True, ptx_version=87),
    )
}


def padded(size: int) -> int:
    """The bytes that a shared array takes: each starts where the widest access can."""
    return -(-size // WIDEST_ACCESS_BYTES) * WIDEST_ACCESS_BYTES


def target_named(name: str) -> Target:
    """The target that serves an architecture: itself if listed, else the newest one it runs."""
    if isinstance(name, str) and name in _TARGETS:
        return _TARGETS[name]
    match = re.fullmatch(r"sm_(\d{2,3})[af]?", str(name))
    if match is None or int(match[1]) < 75:
        raise InvalidValueError(
            f"the architecture must be sm_75 or later, such as 'sm_80' or 'sm_90a'; got {name!r}"
        )
    capability = int(match[1])
    if capability >= 120:
        return _TARGETS["sm_120"]
    if capability in (100, 103, 110):
        return _TARGETS["sm_100"]
    if capability >= 90:
        return _TARGETS["sm_90"]
    # The passes know a target by its name, so an unlisted one must borrow a whole entry.
    return _TARGETS["sm_86" if capability > 86 else "sm_80" if capability >= 80 else "sm_75"]


def capabilities_of(target: Target) -> range:
    """The compute capabilities, times ten, that can run its PTX."""
    least = int(target.name.removeprefix("sm_").removesuffix("a"))
    return range(least, least + 1 if target.name.endswith("a") else 1000)


def target_for_device(major: int, minor: int, wanted: str | None = None) -> Target:
    """A GPU's own target, or an older one that is wanted."""
    own = target_named("sm_90a" if (major, minor) == (9, 0) else f"sm_{major}{minor}")
    target = target_named(wanted) if wanted else own
    if 10 * major + minor not in capabilities_of(target) or target.shared_bytes > own.shared_bytes:
        raise InvalidValueError(f"GPUCOOP_ARCH is {wanted}, which a GPU of {own.name} cannot run")
    return target
