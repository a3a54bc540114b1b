"""The arithmetic of launch shapes: their limits, the loaders' padding, and register budgets."""

import math
from typing import NamedTuple, TypeAlias

from gpucoop.target import (
    AXES,
    MAX_BLOCK_SHAPE,
    MAX_BLOCK_THREADS,
    MAX_CLUSTER_BLOCKS,
    WARP_SIZE,
    WARPGROUP_SIZE,
)

Shape: TypeAlias = tuple[int, ...]

REGISTER_COUNTS = range(24, 257, 8)
_LOADER_REGISTERS = 32


def launch_shape_problem(block: Shape, cluster: Shape) -> str | None:
    """Why no GPU can run blocks and clusters of these shapes, if that is so."""
    for name, shape in (("block", block), ("cluster", cluster)):
        if len(shape) != 3 or min(shape) < 1:
            return f"a {name} has three positive extents; got {list(shape)}"
    if math.prod(block) > MAX_BLOCK_THREADS:
        return f"a block has at most {MAX_BLOCK_THREADS} threads; got {list(block)}"
    for axis, extent, limit in zip(AXES, block, MAX_BLOCK_SHAPE, strict=True):
        if extent > limit:
            return f"a block's {axis} extent is at most {limit}; got {extent}"
    if math.prod(cluster) > MAX_CLUSTER_BLOCKS:
        return f"a cluster has at most {MAX_CLUSTER_BLOCKS} blocks; got {list(cluster)}"
    return None


def outermost_axis(block: Shape) -> int:
    return max((axis for axis, extent in enumerate(block) if extent > 1), default=0)


def with_loaders(compute: Shape, axis: int) -> Shape:
    """The launched shape: one more warpgroup, at the high end of an axis."""
    padding = WARPGROUP_SIZE * compute[axis] // math.prod(compute)
    return tuple(extent + padding * (each == axis) for each, extent in enumerate(compute))


def padding_problem(compute: Shape, axis: int) -> str | None:
    threads, name = math.prod(compute), AXES[axis]
    if WARPGROUP_SIZE % (others := threads // compute[axis]):
        return (
            f"to add {WARPGROUP_SIZE} loaders along {name}, the other two extents' product must "
            f"divide {WARPGROUP_SIZE}; it is {others} in {list(compute)}"
        )
    if threads % WARPGROUP_SIZE:
        return (
            f"a role must not split a warpgroup, so it has a multiple of {WARPGROUP_SIZE} threads; "
            f"got {threads} in {list(compute)}"
        )
    if (outer := outermost_axis(compute)) > axis:
        return (
            f"a role must not split a warpgroup, and loaders along {name} would alternate with the "
            f"other threads of {list(compute)}; add them along {AXES[outer]}"
        )
    problem = launch_shape_problem(with_loaders(compute, axis), (1, 1, 1))
    return problem and f"with its {WARPGROUP_SIZE} loaders, {problem}"


class Registers(NamedTuple):
    """How many registers each thread of a role has."""

    loader: int
    compute: int


def registers_at_entry(threads: int) -> int:
    """The most registers that each thread can have: each quarter of the file serves whole warps."""
    warps_per_quarter = -(-threads // (4 * WARP_SIZE))
    return min(255, 8 * (64 // warps_per_quarter))


def shared_registers(compute_threads: int) -> Registers | None:
    """The register counts once the loaders give up theirs; None if that gains nothing."""
    entry = registers_at_entry(compute_threads + WARPGROUP_SIZE)
    warpgroups = compute_threads // WARPGROUP_SIZE
    gain = min((entry - _LOADER_REGISTERS) // warpgroups, REGISTER_COUNTS[-1] - entry) // 8 * 8
    return Registers(entry - gain * warpgroups, entry + gain) if gain else None


def register_problem(registers: Registers, compute_threads: int) -> str | None:
    threads = compute_threads + WARPGROUP_SIZE
    entry, (loader, compute) = registers_at_entry(threads), registers
    if loader not in REGISTER_COUNTS or compute not in REGISTER_COUNTS:
        return f"a register count is a multiple of 8 in 24..256; got {loader} and {compute}"
    if not loader <= entry <= compute:
        return (
            f"{threads} threads start with {entry} registers each, which loaders can only lower "
            f"and the others only raise; got {loader} and {compute}"
        )
    if (wanted := WARPGROUP_SIZE * loader + compute_threads * compute) > threads * entry:
        return (
            f"the kernel would hang: {WARPGROUP_SIZE} loaders with {loader} registers and "
            f"{compute_threads} threads with {compute} take {wanted}, and the block's pool has "
            f"{threads} x {entry} = {threads * entry}"
        )
    return None
