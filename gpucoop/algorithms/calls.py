"""Makes a function an algorithm: a program that the disk cache finds by its name."""

from collections.abc import Callable
from typing import Any

from gpucoop.builder import nested
from gpucoop.jit import inlining
from gpucoop.ops.routines import LibraryRoutine


class Algorithm(LibraryRoutine):
    merges_lambdas = True

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.subject = f"algorithms.{function.__name__} "


class CountingAlgorithm(Algorithm):
    """One whose function gives padded arrays and then their count.

    Called from Python on one row and without `out`, it waits for the count, and cuts them to that.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._padded, self._traced = self._traced, self._cut
        self._out = [each.name for each in self._signature.parameters].index("out")

    def inline(self, *arguments: Any) -> Any:
        return nested.Counted(self._padded(*inlining.checked(self._signature, arguments)))

    def _cut(self, *arguments: Any) -> Any:
        *results, count = self._padded(*arguments)
        if count.ndim or arguments[self._out] is not None:
            return *results, count
        length = count[()]
        results = nested.map_leaves(lambda each: each[:length], results)
        return tuple(results) if len(results) > 1 else results[0]
