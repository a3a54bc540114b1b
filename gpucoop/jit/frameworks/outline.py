"""What a call writes and returns, read from its IR, for a framework that must know beforehand."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import func, memref
from xdsl.ir import BlockArgument, SSAValue

from gpucoop.builder import nested
from gpucoop.builder.arrays import Array
from gpucoop.builder.syntax.captures import Captures
from gpucoop.builder.values import Value
from gpucoop.dialects.flow import array_roots, written_arguments
from gpucoop.dialects.walks import find_ops
from gpucoop.errors import InvalidValueError, first_that_works
from gpucoop.jit import tracing
from gpucoop.jit.dispatch import Dispatcher
from gpucoop.jit.frameworks import is_symbolic
from gpucoop.jit.frameworks.sites import Bound
from gpucoop.jit.frameworks.sizes import Sizes, UnknownSizeError, example_of
from gpucoop.jit.guards import Guards
from gpucoop.jit.specialization import as_specializer
from gpucoop.runtime.device import Device
from gpucoop.runtime.dry_run import DryRun, ImaginaryMemory, NeedsDataError
from gpucoop.runtime.views import ArrayView, layout_of


class Described(NamedTuple):
    """An array that has no memory yet. Its extents and strides may be torch's symbols."""

    dtype: Any
    shape: Sequence[Any]
    strides: Sequence[Any] | None = None


class Made(NamedTuple):
    """A result that is an array, and not simply an argument."""

    dtype: np.dtype[Any]
    shape: tuple[Any, ...]
    is_alone: bool
    """Whether it shares its memory with no argument, and with no other result."""
    order: int
    """Results are allocated in this order."""


class Outline(NamedTuple):
    name: str
    results: list[Any]
    """For each leaf of the result: a `Made`, one of the caller's arrays, a number or a constant."""
    structure: nested.Structure
    written: dict[str, Any]
    """The caller's arrays that it may write to, by name."""
    waits: bool
    captures: Captures

    @property
    def made(self) -> list[Made]:
        return [each for each in self.results if isinstance(each, Made)]

    def result_from(self, arrays: Iterable[Any]) -> Any:
        """The call's result, given an array for each that it makes."""
        remaining = iter(arrays)
        leaves = (next(remaining) if isinstance(x, Made) else x for x in self.results)
        return nested.unflatten(self.structure, leaves)


class DependsOnDataError(InvalidValueError):
    """The size of a result, or a number among them, comes from what an array holds."""


Describer: TypeAlias = Callable[[Any], Described | None]
"""Gives None for what is no array of the framework."""


def outline_of(candidates: Iterable[Bound], describe: Describer, device: Device) -> Outline:
    """That of the first candidate that can be traced, since all give the same results."""
    bound = list(candidates)
    return first_that_works(lambda n: _Example(*bound[n], describe, device).outline(), len(bound))


class _Example:
    """A call on arrays that are not there, with the first value seen in place of each symbol."""

    def __init__(
        self, program: Dispatcher, given: Sequence[Any], describe: Describer, device: Device
    ) -> None:
        self._program, self._describe, self._device = as_specializer(program), describe, device
        self._memory, self._views = ImaginaryMemory(device.ordinal), dict[int, ArrayView]()
        self._leaves = leaves = program._signature.flatten(given)
        examples = [
            nested.map_leaves(_specialized, leaf) if parameter.is_constant else self._example(leaf)
            for parameter, leaf in zip(leaves.parameters, leaves.values, strict=True)
        ]
        self._given = program._viewed(leaves.arguments(examples)).arguments
        self._arguments = self._program._classified(DryRun(device), self._given)

    def _example(self, leaf: Any) -> Any:
        if (array := self._describe(leaf)) is None:
            return example_of(leaf)
        if id(leaf) not in self._views:
            strides = array.strides and tuple(map(example_of, array.strides))
            layout = layout_of(array.dtype, tuple(map(example_of, array.shape)), strides)
            self._views[id(leaf)] = self._memory.holding(layout)
        return self._views[id(leaf)]

    def outline(self) -> Outline:
        program, arguments = self._program, self._arguments
        names = program._signature.names(arguments.leaves)
        main, guards, captures, result = tracing.trace_host_code(
            program._traced, arguments, names, program.location
        )
        results, structure = nested.flatten(result)
        origins = (arguments.origins[n] for n in written_arguments(main))
        written = {names[n]: self._leaves.values[n] for n in origins}
        try:
            leaves = self._results(main, results, self._symbolic(main, guards, results))
        except UnknownSizeError:
            leaves = self._results(main, results, self._by_a_dry_run())
        waits = bool(find_ops(main, memref.LoadOp))
        return Outline(program._signature.name, leaves, structure, written, waits, captures)

    def _symbolic(self, main: func.FuncOp, guards: Guards, results: list[Any]) -> list[Any]:
        """The shape of each array among the results, and the value of each other leaf."""
        pairs = zip(self._arguments.origins, self._arguments.values, strict=True)
        given = (self._known(self._leaves.values[origin], value) for origin, value in pairs)
        sizes = Sizes(dict(zip(main.body.block.args, given, strict=True)))
        sizes.assume(guards.answers, all_of_them=self._program.location is not None)
        return [
            sizes.shape(each.ssa)
            if isinstance(each, Array)
            else sizes.result(each)
            if isinstance(each, Value)
            else each
            for each in results
        ]

    def _known(self, leaf: Any, example: Any) -> Any:
        if isinstance(example, ArrayView):
            return tuple((self._describe(leaf) or example).shape)
        return leaf if is_symbolic(leaf) else example

    def _by_a_dry_run(self) -> list[Any]:
        """What `_symbolic` gives, but only for the example's sizes."""
        for leaf in self._leaves.values:
            array = self._describe(leaf)
            nested.map_leaves(_specialized, list(array.shape) if array else leaf)
        try:
            result = self._program.run(DryRun(self._device), *self._given)
        except NeedsDataError:
            raise DependsOnDataError(
                f"a result of {self._program._signature.name} is a number, or has a size, that "
                "depends on what an array holds, which a traced graph cannot know. Have it fill "
                "arrays of a known size instead, as `out=` does",
                self._program.location,
            ) from None
        return [x.shape if isinstance(x, ArrayView) else x for x in nested.flatten(result)[0]]

    def _results(self, main: func.FuncOp, results: list[Any], values: list[Any]) -> list[Any]:
        arrays = [each.ssa for each in results if isinstance(each, Array)]
        describe = partial(self._array, main, arrays)
        pairs = zip(results, values, strict=True)
        return [describe(each, x) if isinstance(each, Array) else x for each, x in pairs]

    def _array(self, main: func.FuncOp, arrays: list[SSAValue], array: Array, shape: Any) -> Any:
        arguments, roots = main.body.block.args, array_roots(array.ssa)
        if isinstance(array.ssa, BlockArgument):
            return self._leaves.values[self._arguments.origins[array.ssa.index]]
        sharing = sum(not roots.isdisjoint(array_roots(each)) for each in arrays)
        order = next((n for n, op in enumerate(main.walk()) if roots.intersection(op.results)), 0)
        return Made(
            array.dtype.dtype, tuple(shape), sharing == 1 and roots.isdisjoint(arguments), order
        )


def _specialized(leaf: Any) -> Any:
    """Asking a symbol for its value has torch compile again for any other."""
    return int(leaf) if is_symbolic(leaf) else leaf
