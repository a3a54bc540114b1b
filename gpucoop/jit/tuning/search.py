"""Finds the choice for one call: the one that is kept, the fastest, or the first."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from gpucoop.errors import Error, first_that_works
from gpucoop.jit import compiler
from gpucoop.jit.specialization import Arguments, Specializer, Variant
from gpucoop.jit.tuning import forks, keys, timing
from gpucoop.runtime import cache
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
from gpucoop.runtime.dry_run import DryRun
from gpucoop.runtime.views import HOST


class Choice(NamedTuple):
    number: int
    """Of the combination of constants."""
    configs: tuple[tuple[str, int], ...] = ()
    timings: tuple[tuple[str, float | str], ...] = ()


class Candidate(NamedTuple):
    program: Specializer
    given: Sequence[Any]
    """An argument for each parameter."""

    def classified(self, call: Call) -> Arguments:
        viewed = self.program._viewed(self.program._prepared(self.given))
        return self.program._classified(call, viewed.arguments)

    def compiled(self, call: Call) -> Variant:
        return self.program._variant(call, self.classified(call))


class Search:
    def __init__(
        self, subject: Any, labels: list[str], candidate: Callable[[Choice], Candidate]
    ) -> None:
        self._subject, self._labels, self._candidate = subject, labels, candidate
        self._first = first_that_works(lambda n: candidate(Choice(n)), len(labels))
        self._viewed = self._first.program._viewed(self._first.given)
        self._device = self._viewed.device()
        self._timings: dict[str, float | str] = {}
        self._errors: list[Error] = []

    @property
    def default_device(self) -> Device | None:
        """The device, unless it is settled by an array that lies there."""
        arrays = self._viewed.arrays + self._viewed.borrowed
        return self._device if all(each.device == HOST for each in arrays) else None

    def without_timing(self) -> Choice:
        call = DryRun(self._device)
        return self._kept(call) or self._first_that_compiles(call)

    def run(self, stream: Any) -> tuple[Choice, bool]:
        """Also tells whether later calls are to take the same."""
        with self._viewed.call(self._device, stream) as call:
            if kept := self._kept(call):
                return kept, True
            if not _can_time(call):
                return self._first_that_compiles(call), self._device.is_simulated
            cache.write(self._key(call), choice := self._tune(call))
            return choice, True

    def _key(self, call: Call) -> str:
        return keys.on_disk(self._subject, self._labels, self._first.classified(call), self._device)

    def _kept(self, call: Call) -> Choice | None:
        """None also if it no longer compiles, since a function that it calls has changed."""
        choice: Choice | None = cache.read(self._key(call))
        try:
            return choice if choice and self._candidate(choice).compiled(call) else None
        except Error:
            return None

    def _first_that_compiles(self, call: Call) -> Choice:
        def attempt(number: int) -> Choice:
            self._candidate(Choice(number)).compiled(call)
            return Choice(number)

        return first_that_works(attempt, len(self._labels))

    def _tune(self, call: Call) -> Choice:
        """The constants come first, and then each provider's configuration, with the rest fixed."""
        distinct = map(self._labels.index, dict.fromkeys(self._labels))
        best = self._fastest(call, list(map(Choice, distinct)))
        artifact = self._candidate(best).compiled(call).executable.artifact
        remarks = (each for each in artifact.host_remarks + artifact.remarks if each.configs > 1)
        for name, count in {
            f"{x.subject.split()[0]} {x.choice}": x.configs for x in remarks
        }.items():
            others = (best._replace(configs=(*best.configs, (name, n))) for n in range(1, count))
            best = self._fastest(call, [best, *others])
        return best._replace(timings=tuple(self._timings.items()))

    def _fastest(self, call: Call, choices: list[Choice]) -> Choice:
        """They take turns, forwards and backwards, since the GPU's clock drifts with its power."""
        self._compile_all(call, choices)
        times: dict[Choice, list[float]] = {choice: [] for choice in choices}
        for choice in [*choices, *reversed(choices)] * 2:
            try:
                if choice in times:
                    times[choice].append(self._seconds(call, choice))
                    self._timings[self._label(choice)] = statistics.median(times[choice])
            except Error as error:
                del times[choice]
                self._errors.append(error)
                self._timings[self._label(choice)] = error.message
        if not times:
            raise self._errors[0]
        return min(times, key=lambda choice: statistics.median(times[choice]))

    def _compile_all(self, call: Call, choices: list[Choice]) -> None:
        jobs = []
        for choice in choices:
            with suppress(Error):
                candidate = self._candidate(choice)
                arguments = candidate.classified(call)
                jobs.append(partial(_compile_to_disk, candidate.program, arguments, self._device))
        forks.run_all(jobs if len(jobs) > 1 and cache.is_on() else [])

    def _label(self, choice: Choice) -> str:
        configs = (f"config {number} of {name}" for name, number in choice.configs)
        return ", ".join(filter(None, [self._labels[choice.number], *configs])) or "the defaults"

    def _seconds(self, call: Call, choice: Choice) -> float:
        candidate = self._candidate(choice)
        arguments, executable = candidate.classified(call), candidate.compiled(call).executable
        candidate.program._require_writable(arguments, executable.written)
        return timing.seconds_on_copies(call, executable, arguments.values)


def _can_time(call: Call) -> bool:
    return not call.device.is_simulated and not call.is_captured()


def _compile_to_disk(program: Specializer, arguments: Arguments, device: Device) -> None:
    """It leaves the device alone."""
    compiler.compile_for(program._trace(arguments), device, device.unavailable)
