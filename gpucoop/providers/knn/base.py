"""What the providers of `tile.knn` share: a search of ever larger samples of the corpus.

The k-th distance within a sample is a bound on that in any corpus that includes it. So a fast
kernel need only queue the rows that may lie within the bound, and `ranking.py` then measures those
exactly. A sample takes rows at a fixed step, so a sorted corpus is no worse than any other.
"""

from abc import abstractmethod
from typing import NamedTuple

from xdsl.ir import SSAValue

from gpucoop.builder import control, host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.dtypes import int32, int64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer
from gpucoop.dialects.tile.searches import KnnOp
from gpucoop.providers.knn.problem import Problem
from gpucoop.providers.knn.queues import Queues
from gpucoop.providers.knn.ranking import Ranking
from gpucoop.providers.provider import Provider
from gpucoop.rounding import ceil_divide
from gpucoop.target import Target

_GROWTHS = (7, 11, 17, 23, 37, 53, 83, 127)
"""From one sample to the next. They are primes, so that a period in the data does not match."""
_SCORES_PER_CANDIDATE = 700
"""How many scores the tensor cores make in the time that it takes to queue and measure one."""
_FEW_ROWS = 512
"""Fewer queries than this take as long, and so leave time for more candidates each."""
_LEAST_MEASURED = 2**15
"""To measure so many distances takes no longer than to launch the search of another sample."""
_LARGEST_K_FOR_FEW_SAMPLES = 256


class Schedule(NamedTuple):
    growth: Integer
    """How many times as large each sample is as the one before. So many times k rows are queued."""
    first_step: Integer
    """That of the smallest sample, all of which is measured."""
    capacity: Integer
    """Of a queue. In a corpus of random order, fewer than one in 10^15 overflows."""

    @classmethod
    @func
    def of(cls, problem: Problem) -> "Schedule":
        (batches, rows, count), k = problem.size, problem.k
        # A sample costs its scores, and saves candidates. The sum is least at this growth.
        square = count * ceil_divide(_FEW_ROWS, rows) // (_SCORES_PER_CANDIDATE * k)
        growth = int64(_GROWTHS[0] if k > _LARGEST_K_FOR_FEW_SAMPLES else _GROWTHS[1])
        for each in _GROWTHS[2:]:
            growth = select(each * each <= square, each, growth)
        pitch = math.abs(host.strides_of(problem.centroids)[1])
        step, longest = int64(1), int32.highest // math.maximum(pitch, 1)  # TMA takes no more.
        first_size = max(2 * k * growth, _LEAST_MEASURED // (batches * rows))
        while count > first_size * step and step * growth <= longest:
            step *= growth
        return cls(growth, step, min((2 * k + 48) * growth, count))


class KnnProvider(Provider[KnnOp]):
    @abstractmethod
    def find_candidates(self, problem: Problem, queues: Queues, target: Target) -> None:
        """Launches what queues every row of the corpus that may lie within its query's bound."""

    def schedule(self, problem: Problem) -> Schedule:
        schedule: Schedule = Schedule.of(problem)
        return schedule

    def emit(self, op: KnnOp, target: Target) -> list[SSAValue]:
        problem = Problem(op)
        problem.check()
        control.cond(problem.results[0].size > 0, lambda: self._search(problem, target))
        return []

    @func
    def _search(self, problem: Problem, target: Target) -> None:
        """Takes as many queries at a time as have queues in a quarter of the workspace."""
        (batches, rows, _), schedule = problem.size, self.schedule(problem)
        room = problem.workspace_limit // 2
        row_bytes = Queues.bytes_per_row(schedule.capacity) + problem.rounded_row_bytes
        most = max(room // 2 // (batches * row_bytes), 1)
        share = ceil_divide(rows, ceil_divide(rows, most))
        for first in range(0, rows, share):
            self._search_samples(problem.with_rows(first, share), schedule, room // 2, target)

    @func
    def _search_samples(
        self, problem: Problem, schedule: Schedule, room: Integer, target: Target
    ) -> None:
        queues, step = Queues.allocate(problem.size, schedule.capacity), schedule.first_step
        ranking = Ranking.allocate(problem, room)
        while step > 0:
            sample = problem.sampled(step)
            if step < schedule.first_step:
                self.find_candidates(sample, queues, target)
            ranking.launch(sample, queues)
            step //= schedule.growth


class Unfused(KnnProvider):
    """The fallback for every target: the whole corpus is the first sample."""

    name = "unfused"

    def why_unsupported(self, op: KnnOp, target: Target) -> str | None:
        return None

    def schedule(self, problem: Problem) -> Schedule:
        return Schedule(int64(2), int64(1), 0)

    def find_candidates(self, problem: Problem, queues: Queues, target: Target) -> None:
        """There is no later sample to search."""
