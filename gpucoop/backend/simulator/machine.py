"""Sets up the fibers of a launch, runs the scheduler, and answers what it reports."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from gpucoop.backend.interface import Site
from gpucoop.backend.simulator import diagnosis, native, tensor_cores
from gpucoop.backend.simulator.layout import MACHINE, THREAD, Event, Product, untouched_bytes
from gpucoop.backend.simulator.native import LinkedKernel
from gpucoop.backend.simulator.races import state as races
from gpucoop.backend.simulator.races.messages import explain_race
from gpucoop.backend.simulator.tma import Tma
from gpucoop.errors import DeviceError
from gpucoop.printf import render
from gpucoop.target import NAMED_BARRIERS, SHARED_ALIGNMENT, WARP_SIZE, WARPGROUP_SIZE

_SPARE_STACK_BYTES = 64 * 1024  # A signal handler runs on whichever stack is current.
_RESUMPTIONS_BETWEEN_PAUSES = 20_000  # Python can see Ctrl-C only during a pause.


class Settings(NamedTuple):
    descending: bool
    checks_races: bool


def simulate(
    kernel: LinkedKernel, grid: tuple[int, int, int], parameters: bytes, settings: Settings
) -> None:
    machine = _Machine(kernel, grid, parameters, settings)
    address = machine.record.ctypes.data
    while (event := kernel.run(address, _RESUMPTIONS_BETWEEN_PAUSES)) != Event.FINISHED:
        if event == Event.REPORTED:
            machine.answer_report()
        elif event == Event.CLUSTER_ENDED:
            machine.tma.require_idle()
            machine.require_whole_warpgroups()
        elif event == Event.STUCK:
            raise diagnosis.explain_deadlock(kernel.image, machine.threads, machine.name_of_block)


class _Machine:
    """The state of a cooperative grid, or else of one cluster, which all clusters use in turn."""

    def __init__(
        self,
        kernel: LinkedKernel,
        grid: tuple[int, int, int],
        parameters: bytes,
        settings: Settings,
    ) -> None:
        self._image = image = kernel.image
        self._grid = grid
        self.tma = Tma()
        self._wgmmas: Counter[tuple[Site, int]] = Counter()
        blocks = math.prod(grid if image.is_cooperative else image.cluster)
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
            "cluster_count": math.prod(grid) // blocks,
            "first": count - 1 if settings.descending else 0,
            "direction": -1 if settings.descending else 1,
            # As if a cluster before the first had just ended.
            "cluster": -1,
            "cursor": -1,
        }
        if image.race_info and settings.checks_races:
            self._races = races.new_state(image, image.race_info, blocks, self._memory)
            fields["races"] = self._races.ctypes.data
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

    def answer_report(self) -> None:
        thread = self.threads[int(self.record["reporter"])]
        if thread["site"] == races.FOUND:
            raise self._explain_race()
        site = self._image.sites[thread["site"]]
        if site.kind in ("print", "assert"):
            self._show(site, thread)
        elif site.kind in ("mma", "wgmma"):
            self._multiply(site, thread)
        else:
            self.tma.answer(site, self.record["values"].tolist())

    def _explain_race(self) -> DeviceError:
        offset, own, other = self.record["values"].tolist()[:3]
        block, byte = divmod(offset, self._block_bytes)
        holder = self.name_of_block(block)
        return explain_race(self._image, (byte, own, other), holder, self._name_of_thread)

    def _multiply(self, site: Site, first: np.void) -> None:
        """Run a warp's mma or wgmma. Every lane's fragments lie at the same place in its stack."""
        self._wgmmas[site, int(first["index"])] += site.kind == "wgmma"
        stacks = self._stacks[first["index"] :][:WARP_SIZE].view(np.uint32)
        start = (int(self.record["values"][0]) - stacks.ctypes.data) // stacks.itemsize
        shared = self._memory[first["block"] * self._block_bytes :][: self._block_bytes]
        tensor_cores.multiply(site.kind, site.format, stacks[:, start:][:, : Product.WORDS], shared)

    def require_whole_warpgroups(self) -> None:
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
        raise DeviceError(f"{text} ({self._name_of_thread(thread['index'])})", site.location)

    def _name_of_thread(self, index: int) -> str:
        thread = self.threads[index]
        place = tuple(int(thread[axis]) for axis in "xyz")
        return f"thread {place} of {self.name_of_block(thread['block'])}"

    def name_of_block(self, running_block: int) -> str:
        shape = np.array(self._image.cluster)
        cluster, rank_in_cluster = divmod(running_block, shape.prod())
        cluster += self.record["cluster"]
        corner = np.unravel_index(cluster, tuple(self._grid // shape), order="F")
        place = corner * shape + np.unravel_index(rank_in_cluster, tuple(shape), order="F")
        return f"block {tuple(map(int, place))}"
