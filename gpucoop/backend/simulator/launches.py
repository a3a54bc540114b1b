"""Runs a launch. Blocks that can see each other's progress take turns, in a seeded order.

Clusters start in order, as on a GPU. A few are resident at first. More start beside them only while
none ends, since a block may be waiting for one that has yet to start.
"""

import math
import random

from gpucoop.backend.simulator.diagnosis import explain_deadlock
from gpucoop.backend.simulator.layout import Event
from gpucoop.backend.simulator.machine import Launch, Machine, Settings
from gpucoop.backend.simulator.native import LinkedKernel
from gpucoop.backend.simulator.races.state import launch_state

_FIRST_RESIDENT = 4
_LONGEST_TURN = 20_000  # Python can see Ctrl-C only between turns.
_IDLE_SWEEPS = 8
_PATIENCE = 2**21
"""So many resumptions of polls alone are a deadlock. So many without an end admit more blocks."""


def simulate(
    kernel: LinkedKernel,
    grid: tuple[int, int, int],
    parameters: bytes,
    settings: Settings,
    resident_blocks: int,
) -> None:
    races = launch_state() if kernel.image.race_info and settings.checks_races else None
    _Run(Launch(kernel, grid, parameters, settings, races), resident_blocks).finish()


class _Run:
    def __init__(self, launch: Launch, resident_blocks: int) -> None:
        self._launch, self._interleaves = launch, launch.kernel.image.interleaves
        self._threads = launch.blocks_of_a_machine * math.prod(launch.kernel.image.block)
        self._most = max(resident_blocks // launch.blocks_of_a_machine, 1)
        self._waiting = range(launch.clusters)
        self._running: list[Machine] = []
        self._since_work = self._since_change = 0

    def finish(self) -> None:
        self._admit(_FIRST_RESIDENT)
        chance = random.Random(self._launch.settings.seed) if self._interleaves else None
        while self._running:
            machine, length = self._running[0], _LONGEST_TURN
            if chance and len(self._running) > 1:
                # Turns of all orders of size, from one thread's step to several sweeps.
                machine = chance.choice(self._running)
                length = int((8 * self._threads) ** chance.random())
            self._take_turn(machine, length)

    def _admit(self, count: int) -> None:
        self._since_change = 0
        while self._waiting and len(self._running) < min(count, self._most):
            self._running.append(machine := Machine(self._launch))
            self._assign(machine)

    def _assign(self, machine: Machine) -> None:
        count = 1 if self._interleaves else len(self._waiting)
        machine.assign(self._waiting[:count])
        self._waiting = self._waiting[count:]

    def _take_turn(self, machine: Machine, length: int) -> None:
        event = machine.run(length)
        if event == Event.STUCK:
            raise explain_deadlock(self._launch, [machine], 0)
        if event == Event.FINISHED:
            self._since_work = self._since_change = 0
            self._assign(machine) if self._waiting else self._running.remove(machine)
        elif event == Event.PAUSED:
            self._since_work = 0 if machine.take_has_worked() else self._since_work + length
            self._since_change += length
            self._mind_the_waits()

    def _mind_the_waits(self) -> None:
        count = len(self._running)
        if self._waiting and count < self._most:
            is_idle = self._since_work > _IDLE_SWEEPS * count * self._threads
            if is_idle or self._since_change > _PATIENCE:
                self._admit(2 * count)
                self._since_work = 0
        elif self._since_work > _PATIENCE:
            unstarted = len(self._waiting) * self._launch.blocks_of_a_machine
            raise explain_deadlock(self._launch, self._running, unstarted)
