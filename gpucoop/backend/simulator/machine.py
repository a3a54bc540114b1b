"""Sets up the fibers of a cluster, runs the scheduler, and answers what it reports."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucoop.backend.interface import Site
from gpucoop.backend.simulator import native
from gpucoop.backend.simulator.layout import MACHINE, THREAD, Event, Product, untouched_bytes
from gpucoop.backend.simulator.native import LinkedKernel
from gpucoop.backend.simulator.races import messages
from gpucoop.backend.simulator.races import state as races
from gpucoop.backend.simulator.tensor_cores import TensorCores
from gpucoop.backend.simulator.tma import Tma
from gpucoop.errors import DeviceError
from gpucoop.printf import render
from gpucoop.target import NAMED_BARRIERS, SHARED_ALIGNMENT, WARP_SIZE, WARPGROUP_SIZE

_SPARE_STACK_BYTES = 64 * 1024  # A signal handler runs on whichever stack is current.


class Settings(NamedTuple):
    descending: bool
    """Whether the threads of a block take their turns from the last one down."""
    starts_last_block: bool
    seed: int
    checks_races: bool


class Launch(NamedTuple):
    kernel: LinkedKernel
    grid: tuple[int, int, int]
    parameters: bytes
    settings: Settings
    races: NDArray[np.int64] | None
    """The race checker's state for the whole launch."""

    @property
    def blocks_of_a_machine(self) -> int:
        image = self.kernel.image
        return math.prod(self.grid if image.is_cooperative else image.cluster)

    @property
    def clusters(self) -> int:
        """How many times a machine must be started. A cooperative grid counts as one."""
        return math.prod(self.grid) // self.blocks_of_a_machine

    @property
    def first_cluster_and_step(self) -> tuple[int, int]:
        return (self.clusters - 1, -1) if self.settings.starts_last_block else (0, 1)

    def name_of_block(self, number: int) -> str:
        """Name a block by its number in the order of start."""
        shape, (first, step) = np.array(self.kernel.image.cluster), self.first_cluster_and_step
        started, running = divmod(number, self.blocks_of_a_machine)
        cluster, rank_in_cluster = divmod(running, shape.prod())
        cluster += first + started * step
        corner = np.unravel_index(cluster, tuple(self.grid // shape), order="F")
        place = corner * shape + np.unravel_index(rank_in_cluster, tuple(shape), order="F")
        return f"block {tuple(map(int, place))}"

    def name_of_thread(self, number: int) -> str:
        shape = self.kernel.image.block
        block, rank = divmod(number, math.prod(shape))
        place = tuple(map(int, np.unravel_index(rank, shape, order="F")))
        return f"thread {place} of {self.name_of_block(block)}"


class Machine:
    """The state of a cooperative grid, or else of one cluster, which others then use in turn."""

    def __init__(self, launch: Launch) -> None:
        self._launch, (kernel, grid, parameters, settings, _) = launch, launch
        self._image = image = kernel.image
        self.tma = Tma()
        self._wgmmas: Counter[tuple[Site, int]] = Counter()
        self._tensor_cores: dict[int, TensorCores] = {}
        blocks = launch.blocks_of_a_machine
        count = blocks * math.prod(image.block)
        self.record = np.zeros((), MACHINE)
        self.threads = np.zeros(count, THREAD)
        self._parameters = np.frombuffer(parameters, np.uint8)
        self._block_bytes = -(-image.shared_bytes // SHARED_ALIGNMENT) * SHARED_ALIGNMENT
        self._memory = untouched_bytes(blocks * self._block_bytes)
        self._barriers = np.zeros((blocks, NAMED_BARRIERS), np.int32)
        self._cluster_barriers = np.zeros(blocks, np.int32)
        self._place_threads()
        self._make_stacks(kernel.fiber)
        fields = {
            "kernel": kernel.kernel,
            "parameters": self._parameters.ctypes.data,
            "threads": self.threads.ctypes.data,
            "thread_count": count,
            "memory": self._memory.ctypes.data,
            "memory_bytes": blocks * self._block_bytes,
            "block_bytes": self._block_bytes,
            "first_cluster": launch.first_cluster_and_step[0],
            "cluster_step": launch.first_cluster_and_step[1],
            "first": count - 1 if settings.descending else 0,
            "direction": -1 if settings.descending else 1,
        }
        self._address, self._races = self.record.ctypes.data, None
        if image.race_info and launch.races is not None:
            self._races = races.new_state(image, image.race_info, blocks, self._memory)
            fields |= {"races": self._races.ctypes.data, "launch_races": launch.races.ctypes.data}
        for name, value in (
            *fields.items(),
            *zip(("grid_x", "grid_y", "grid_z"), grid, strict=True),
        ):
            self.record[name] = value

    def _place_threads(self) -> None:
        threads, image = self.threads, self._image
        threads["index"] = np.arange(len(threads))
        block, rank = np.divmod(threads["index"], math.prod(image.block))
        threads["x"], threads["y"], threads["z"] = np.unravel_index(rank, image.block, order="F")
        threads["block"], threads["lane"] = block, rank % WARP_SIZE
        threads["machine"] = self.record.ctypes.data
        threads["shared"] = self._memory.ctypes.data + block * self._block_bytes
        threads["barriers"] = self._barriers.ctypes.data + block * self._barriers.strides[0]
        cluster = block // math.prod(image.cluster)
        threads["cluster_barrier"] = self._cluster_barriers.ctypes.data + cluster * 4

    def _make_stacks(self, fiber: int) -> None:
        """Give each stack the frame that a switch away from the start of `fiber` would leave."""
        switch = native.stack_switch()
        # An odd number of cache lines apart, the stacks' tops do not fight for one cache set.
        size = ((self._image.stack_bytes + _SPARE_STACK_BYTES) // 64 | 1) * 64
        self._stacks = (
            untouched_bytes(len(self.threads) * size).view(np.int64).reshape(-1, size // 8)
        )
        frames = self._stacks[:, -switch.frame_words :]
        frames[:, switch.return_word] = fiber
        self.threads["stack"] = frames.ctypes.data + np.arange(len(frames)) * size

    def assign(self, clusters: range) -> None:
        """Give it the clusters to run, as if the one before them had just ended."""
        self.record["cluster"], self.record["cluster_count"] = clusters.start - 1, clusters.stop
        self.record["cursor"] = -1
        if self._races is not None:
            races.forget_what_was_heard(self._races)

    def run(self, resumptions: int) -> Event:
        """Run for a while, and deal with what happens."""
        event = Event(self._launch.kernel.run(self._address, resumptions))
        if event == Event.REPORTED:
            self._answer_report()
        elif event == Event.CLUSTER_ENDED:
            self.tma.require_idle()
            self._require_whole_warpgroups()
            self._tensor_cores.clear()
        return event

    def take_has_worked(self) -> bool:
        """Whether a thread has done more than to poll, since this was last asked."""
        has_worked, self.record["has_worked"] = bool(self.record["has_worked"]), False
        return has_worked

    @property
    def first_block(self) -> int:
        """The number of its first block, in the order of start."""
        return int(self.record["cluster"]) * self._launch.blocks_of_a_machine

    def _answer_report(self) -> None:
        thread = self.threads[int(self.record["reporter"])]
        if thread["site"] == races.FOUND:
            raise self._explain_race()
        site = self._image.sites[thread["site"]]
        if site.kind in ("print", "assert"):
            self._show(site, thread)
        elif site.kind in ("mma", "wgmma", "wgmma wait"):
            self._multiply(site, thread)
        else:
            self.tma.answer(site, self.record["values"].tolist())

    def _explain_race(self) -> DeviceError:
        address, own, other = self.record["values"].tolist()[:3]
        array, launch = messages.array_of(self._image, own, other), self._launch
        if own & races.Access.GLOBAL:
            place = messages.global_place(address, array, launch.parameters)
        else:
            block, byte = divmod(address - self._memory.ctypes.data, self._block_bytes)
            place = messages.shared_place(byte, array)
            if math.prod(self._image.cluster) > 1:  # Only then can it be another block's memory.
                place += f" in {launch.name_of_block(self.first_block + block)}"
        return messages.explain_race(self._image, own, other, place, launch.name_of_thread)

    def _multiply(self, site: Site, first: np.void) -> None:
        """Run a warp's mma or wgmma. Every lane's fragments lie at the same place in its stack."""
        self._wgmmas[site, int(first["index"])] += site.kind == "wgmma"
        stacks = self._stacks[first["index"] :][:WARP_SIZE].view(np.uint32)
        start = (int(self.record["values"][0]) - stacks.ctypes.data) // stacks.itemsize
        shared = self._memory[first["block"] * self._block_bytes :][: self._block_bytes]
        cores = self._tensor_cores.setdefault(int(first["index"]), TensorCores(shared))
        cores.run(site.kind, site.format, stacks[:, start:][:, : Product.WORDS])

    def _require_whole_warpgroups(self) -> None:
        """Check that whole warpgroups ran each wgmma. A barrier there would hide a missing one."""
        for (site, thread), count in self._wgmmas.items():
            first = thread - thread % math.prod(self._image.block) % WARPGROUP_SIZE
            warps = range(first, first + WARPGROUP_SIZE, WARP_SIZE)
            if any(self._wgmmas[site, each] != count for each in warps):
                raise DeviceError("only some warps of the group reach this product", site.location)
        self._wgmmas.clear()

    def _show(self, site: Site, thread: np.void) -> None:
        text = render(site.format, self.record["values"].tobytes())
        if site.kind == "print":
            print(text)
            return
        number = self.first_block * math.prod(self._image.block) + int(thread["index"])
        raise DeviceError(f"{text} ({self._launch.name_of_thread(number)})", site.location)
