"""A traced host function, and the code that it has been compiled to for each kind of arguments."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from gpucoop.builder import nested
from gpucoop.errors import InvalidValueError, Location
from gpucoop.jit.arguments import Classified, Composite, Kind, ScalarKind
from gpucoop.jit.dispatch import Dispatcher
from gpucoop.jit.inspection import Compilation
from gpucoop.jit.lazy import compiler, inlining, tracing
from gpucoop.jit.recording import Recorder
from gpucoop.jit.signature import Leaves, Parameter, Signature
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
from gpucoop.runtime.dry_run import DryRun, ImaginaryMemory
from gpucoop.runtime.executable import Executable, host_function
from gpucoop.runtime.views import ArrayKind, ArrayView, overlapping_runs

if TYPE_CHECKING:
    from gpucoop.builder.syntax.captures import Captures

_MOST_STALE = 7
"""How many variants are kept that were traced with other captured values, which may come back."""


class Arguments(NamedTuple):
    """A call's arguments, classified."""

    leaves: Leaves
    kinds: tuple[Kind, ...]
    """The kind of each leaf."""
    values: list[Any]
    """The arguments of the host function."""
    origins: list[int]
    """The position of the leaf that each of those is from."""


class Contract(NamedTuple):
    """What a trace has assumed and what it gives, besides what its IR says."""

    guards: str
    """Host code that tells whether arguments are like the example; empty if all are."""
    guarded: frozenset[int]
    """The positions of the arguments that the guards read."""
    structure: nested.Structure
    results: Sequence[Kind | None]
    """What each leaf of the result is: a number's kind, a constant, or None for an array."""
    asks_for_overlaps: bool
    """Whether a user's code may depend on the overlap of arrays that it does not write."""

    def result_from(self, returned: list[Any]) -> Any:
        values = iter(returned)
        return nested.unflatten(self.structure, (_result(each, values) for each in self.results))


def _result(kind: Any, values: Any) -> Any:
    if kind is None:
        return next(values)
    if not isinstance(kind, ScalarKind):
        return kind.value
    number, dtype = next(values), kind.dtype
    if kind.is_weak or dtype.bits == 1:
        return bool(number) if dtype.bits == 1 else number
    return np.array(number).astype(dtype.dtype)[()]


@dataclass
class Variant:
    contract: Contract
    executable: Executable
    captures: "Captures | None"
    ir: str = ""

    def __post_init__(self) -> None:
        self._guards = guards_of(self.contract)

    @property
    def is_stale(self) -> bool:
        return self.captures is not None and not self.captures.are_current()

    def complete(self, call: Call, live: list[Any]) -> Any:
        return self.contract.result_from(call.complete(self.executable, live))

    def serves(self, values: Sequence[Any]) -> bool:
        return self._guards(values) and not self.is_stale


def guards_of(contract: Contract) -> Callable[[Sequence[Any]], bool]:
    if not contract.guards:
        return lambda values: True
    check = host_function(contract.guards, {})

    def hold(values: Sequence[Any]) -> bool:
        try:
            return bool(check(ImaginaryMemory(), *values))
        except (ArithmeticError, ValueError):  # A new trace will say what is wrong.
            return False

    return hold


class Specializer(Dispatcher):
    """Runs a function as host code. It is traced again for arguments of each new kind."""

    may_write_twice = False
    """Whether an array that is written may overlap itself."""
    location: Location | None = None
    """Where a user has defined the function."""
    configs: tuple[tuple[str, int], ...] = ()
    """The number of the configuration that each "op provider" is to take, if not its first."""

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Signature,
        python: inspect.Signature,
    ) -> None:
        # The function takes an argument for each parameter, in order.
        super().__init__(signature, python)
        self._traced = function
        self._variants: dict[Hashable, list[Variant]] = {}

    def with_configs(self, configs: tuple[tuple[str, int], ...]) -> Self:
        """The same function, compiled apart from this one."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), configs=configs)
        Specializer.__init__(other, self._traced, self._signature, self._python)
        return other

    def inline(self, *arguments: Any) -> Any:
        return self._traced(*inlining.checked(self._signature, arguments))

    def run(self, call: Call, /, *given: Any) -> Any:
        arguments = self._classified(call, given)
        if isinstance(call, Compilation):
            return compiler.compile_for_reading(self._trace(arguments), call)
        variant = self._variant(call, arguments)
        self._require_writable(arguments, variant.executable.written)
        if isinstance(call, DryRun):
            variant.ir = variant.ir or self._trace(arguments).text()
            call.sources[variant.executable.artifact.key] = variant.ir
        if isinstance(call, Recorder):
            return self._record_run(call, variant, arguments)
        return variant.contract.result_from(call.run(variant.executable, arguments.values))

    def _classified(self, call: Call, given: Sequence[Any]) -> Arguments:
        def classify(parameter: Parameter, leaf: Any) -> Classified:
            is_composite = isinstance(leaf, Composite) and parameter.takes_containers
            return parameter.classify(placed[id(leaf)] if is_composite else leaf)

        leaves = self._signature.flatten(given)
        composites = [each for each in leaves.values if isinstance(each, Composite)]
        together = composites[0]._placed(composites, call) if composites else []
        placed = dict(zip(map(id, composites), together, strict=True))
        found: list[Classified] = self._signature.map(classify, leaves)
        views = [each for each in leaves.values if isinstance(each, ArrayView)]
        alone = {id(members[0]) for *_, members in overlapping_runs(views) if len(members) == 1}
        kinds = (
            each.kind._replace(is_disjoint=True)
            if id(leaf) in alone and isinstance(each.kind, ArrayKind)
            else each.kind
            for leaf, each in zip(leaves.values, found, strict=True)
        )
        values = [value for each in found for value in each.values]
        origins = [n for n, each in enumerate(found) for _ in each.values]
        return Arguments(leaves, tuple(kinds), values, origins)

    def _variant(self, call: Call, arguments: Arguments) -> Variant:
        key = call.device, arguments.leaves.structures, arguments.kinds
        known = self._variants.get(key, [])
        variant = next((each for each in known if each.serves(arguments.values)), None)
        if variant is None:
            with call.device.compiling(call.stream):
                variant = self._new_variant(call.device, arguments)
            dropped = [each for each in known if each.is_stale][:-_MOST_STALE]
            kept = (each for each in known if not any(each is other for other in dropped))
            self._variants[key] = [*kept, variant]
        return variant

    def _new_variant(self, device: Device, arguments: Arguments) -> Variant:
        trace, executable = compiler.load(lambda: self._trace(arguments), device)
        return Variant(trace.contract, executable, trace.captures or None)

    def _trace(self, arguments: Arguments) -> "tracing.Trace":
        names = self._signature.names(arguments.leaves)
        return tracing.trace(self._traced, arguments, names, self.location, dict(self.configs))

    def _require_writable(self, arguments: Arguments, written: Sequence[int]) -> None:
        columns = (each for each in arguments.leaves.values if isinstance(each, Composite))
        borrowed = [view for each in columns for view in each._borrowed]
        for position in written:
            view = arguments.values[position]
            if view.is_read_only:
                problem = "that array is read-only (JAX arrays always are)"
            elif any(map(view.meets, borrowed)):
                problem = "that array overlaps one that a column is made of"
            elif self.may_write_twice or not (problem := view.layout.self_overlap_problem):
                continue
            name = self._signature.names(arguments.leaves)[arguments.origins[position]]
            raise InvalidValueError(f"{self._signature.name} writes to {name!r}, and {problem}")

    def _record_run(self, recorder: Recorder, variant: Variant, arguments: Arguments) -> Any:
        values = self._recorded(recorder, variant, arguments)
        recorder.minds_all_overlaps |= variant.contract.asks_for_overlaps
        executable = variant.executable
        if executable.rest and recorder.is_whole_call(self, arguments.leaves.values):
            live = recorder.start(executable, values)
            return recorder.hand_over(variant.complete, live, executable.artifact.allocates_late)
        return variant.contract.result_from(recorder.run(executable, values))

    def _recorded(self, recorder: Recorder, variant: Variant, arguments: Arguments) -> list[Any]:
        """The arguments of the host function, with the numbers that a replay can leave open."""
        if variant.captures:
            recorder.require(variant.captures.are_current)
        values = list(arguments.values)
        for position in set(variant.executable.artifact.passed) - variant.contract.guarded:
            origin = arguments.origins[position]
            if recorder.subject is self and Recorder.is_number(arguments.leaves.values[origin]):
                values[position] = recorder.open_number(origin)
        return values


def as_specializer(program: Dispatcher) -> Specializer:
    """A library call that plans its own steps becomes what it is within a program."""
    if isinstance(program, Specializer):
        return program
    return Specializer(program.inline, program._signature, program._python)
