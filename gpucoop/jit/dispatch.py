"""The one road of every call: of a kernel, of a user's program and of the library."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

from gpucoop.builder.context import is_tracing
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe, first_that_works
from gpucoop.jit.arguments import Composite
from gpucoop.jit.fast_path import FastPaths
from gpucoop.jit.frameworks import framework_for, is_in_dynamo
from gpucoop.jit.functions import canonical
from gpucoop.jit.inspection import Compilation, Compiled, Explanation
from gpucoop.jit.lazy import exporting
from gpucoop.jit.recording import Recorder, WastefulArenaError
from gpucoop.jit.signature import Leaves, Parameter, Signature, binder, with_parameters
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
from gpucoop.runtime.dry_run import DryRun, ImaginaryCall, NeedsDataError
from gpucoop.runtime.interop import is_array, stream_handle, view_of
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView
from gpucoop.target import DEFAULT_ARCHITECTURE, Target, target_named

GRADIENT, RESULT = "gradient", "result"
"""The parameters that a backward program can have besides those of its program."""

Notes = TypeVar("Notes", bound=ImaginaryCall)
Backward = TypeVar("Backward")
Folder: TypeAlias = "str | os.PathLike[str]"
Architectures: TypeAlias = str | Sequence[str]


class Viewed(NamedTuple):
    """A call's arguments, with a view in place of each array."""

    leaves: Leaves
    arrays: list[ArrayView]
    composites: list[Composite]

    @property
    def arguments(self) -> list[Any]:
        return self.leaves.arguments(self.leaves.values)

    @property
    def borrowed(self) -> list[ArrayView]:
        return [view for each in self.composites for view in each._borrowed]

    def device(self) -> Device:
        return device_for(self.arrays + self.borrowed)

    def call(self, device: Device, stream: Any) -> AbstractContextManager[Call]:
        keeping = self.composites if self.composites or not self.arrays else None
        return device.call(self.arrays, stream, keeping=keeping)


class Dispatcher(ABC):
    """Takes a user's call to a device. What is to be done there is up to `run`.

    A call goes the general way: arrays become views, a device and a stream are chosen, and `run`
    does the work through a `Call`. Once the same layouts have come twice, `run` is recorded, and
    later such calls repeat the recording.
    """

    refuses_gradients = True
    """Whether a tensor with a gradient is an error, since a result would leave its graph."""
    has_results = True
    merges_lambdas = False
    """Whether functions with the same code and the same things bound count as one argument."""
    subject = ""
    """The op whose provider `explain` names. By default it is the first."""
    _backward: Any = None

    def __init__(self, signature: Signature, python: inspect.Signature) -> None:
        """`python` says how a call's arguments are bound to the parameters."""
        self._signature, self._python = signature, python
        self._bind = binder(signature.name, python)
        self._fast = FastPaths(
            signature, self._call_in_general, self.refuses_gradients, self.merges_lambdas
        )
        body = "__paths[({types})](__stream, {listed})"
        self._enter = with_parameters(python, "__stream", body, {"__paths": self._fast})

    @abstractmethod
    def run(self, call: Call, /, *arguments: Any) -> Any:
        """Do the work, given an argument for each parameter. Arrays come and go as views.

        It may depend on their layouts, but on memory only through the call.
        """

    @abstractmethod
    def inline(self, *arguments: Any) -> Any:
        """Add the work to the program that is being traced."""

    def __call__(self, /, *arguments: Any, stream: Any = None, **keywords: Any) -> Any:
        if is_in_dynamo():
            from gpucoop.jit.frameworks import dynamo

            return dynamo.call(self, None, arguments, keywords, stream)
        try:
            return self._enter(stream, *arguments, **keywords)
        except TypeError:
            self._bind(*arguments, **keywords)  # If they do not fit, this says so.
            raise

    def backward(self, program: Backward, /) -> Backward:
        """Make another program the one that gives this one's gradients. It is a decorator.

        Its parameters are `gradient`, which is nested as this program's result is, and any of
        `result` and this program's own. It returns a dict of gradients, by parameter.
        """
        name, signature = self._signature.name, getattr(program, "_signature", None)
        if signature is None or not hasattr(program, "_candidates"):
            raise InvalidTypeError(
                f"@{name}.backward goes above @gp.program; got {describe(program)}"
            )
        if taken := {GRADIENT, RESULT}.intersection(self._python.parameters):
            raise InvalidTypeError(
                f"a backward program takes {min(taken)!r}, so {name} must name its own otherwise"
            )
        if GRADIENT not in (each.name for each in signature.parameters):
            raise InvalidTypeError(f"{signature.name} needs a parameter named {GRADIENT!r}")
        self._backward = program
        return program

    def _candidates(self, packed: Sequence[Any]) -> Iterator[tuple["Dispatcher", Sequence[Any]]]:
        yield self, packed

    def _chosen(self, packed: Any, stream: Any = None) -> tuple["Dispatcher", Sequence[Any]]:
        return self, packed

    _untimed = _chosen

    def within(self, call: Call) -> Callable[..., Any]:
        """A function that runs this as part of an open call, on views."""
        return lambda *arguments, **keywords: self.run(call, *self._bind(*arguments, **keywords))

    def _call_in_general(self, stream: Any, /, *given: Any) -> Any:
        if is_tracing():
            if stream is not None:
                raise InvalidValueError("a program runs on one stream; give it to the outer call")
            return self.inline(*given)
        leaves = self._signature.flatten(given).values
        if framework := framework_for(leaves, self._backward is not None):
            return framework.call(self, given, stream)
        return self._call_directly(stream, *given)

    def _call_directly(self, stream: Any, /, *given: Any) -> Any:
        viewed = self._viewed(given := tuple(self._prepared(given)))
        device = viewed.device()
        with viewed.call(device, stream) as call:
            result = call.exported(self.run(call, *viewed.arguments))
        if Recorder.can_record(device, viewed.arrays):
            self._fast.learn(given, viewed.leaves, partial(self._record, device, viewed))
        return result

    def _record(self, device: Device, viewed: Viewed, *, has_arena: bool = True) -> Recorder:
        def run(recorder: Recorder) -> Any:
            return self.run(recorder, *viewed.leaves.arguments(recorder.leaves))

        make = partial(Recorder, self, viewed.leaves.values, viewed.borrowed, device)
        recorder, result = _knowing_what_is_dropped(partial(make, has_arena=has_arena), run)
        try:
            recorder.finish(result)
        except WastefulArenaError:
            return self._record(device, viewed, has_arena=False)
        return recorder

    def _prepared(self, given: Sequence[Any]) -> Sequence[Any]:
        """Lets a library call convert or refuse what is neither an array nor a number."""
        if not self.merges_lambdas:
            return given
        return list(map(canonical, given))

    def _viewed(self, given: Sequence[Any]) -> Viewed:
        leaves = self._signature.flatten(given)
        values = self._signature.map(self._view, leaves)
        arrays = [each for each in values if isinstance(each, ArrayView)]
        composites = [each for each in values if isinstance(each, Composite)]
        return Viewed(leaves._replace(values=values), arrays, composites)

    def _view(self, parameter: Parameter, value: Any) -> Any:
        is_wanted = parameter.needs_array and not (value is None and parameter.allows_none)
        if isinstance(value, ArrayView) or not (
            is_wanted or (parameter.takes_containers and is_array(value))
        ):
            return value
        view = view_of(value)
        if (
            self.refuses_gradients
            and view.library
            and (why := view.library.gradient_problem(value))
        ):
            raise InvalidValueError(f"{self._signature.name} has no gradient, and this array {why}")
        return view

    def explain(self, /, *arguments: Any, stream: Any = None, **keywords: Any) -> Explanation:
        """Tell what the call would do. See `gp.explain`."""
        return self._explained(self._bind(*arguments, **keywords), stream)

    def _explained(self, given: Sequence[Any], stream: Any) -> Explanation:
        if stream is not None:
            stream_handle(stream)
        viewed = self._viewed(self._prepared(given))

        def run(call: DryRun) -> Any:
            with suppress(NeedsDataError):
                return self.run(call, *viewed.arguments)

        call, _ = _knowing_what_is_dropped(partial(DryRun, viewed.device()), run)
        return Explanation.of(call, self.subject)

    def compile(
        self, /, *arguments: Any, arch: str = DEFAULT_ARCHITECTURE, **keywords: Any
    ) -> Compiled:
        """Compile for arguments like these. It needs no GPU, and runs nothing.

        A column is put on the current device as for a call, since that settles its trees.
        """
        return self._compile(self._bind(*arguments, **keywords), arch)

    def export(
        self,
        folder: Folder,
        /,
        *arguments: Any,
        arch: Architectures = DEFAULT_ARCHITECTURE,
        name: str | None = None,
        **keywords: Any,
    ) -> Path:
        """Write `name.h` and `name.o`, with which C runs this on arguments like these.

        It needs no GPU and no C compiler, and gives the path of the header.
        """
        return export_first(folder, name, arch, [(self, self._bind(*arguments, **keywords))])

    def _compile(self, given: Sequence[Any], arch: str) -> Compiled:
        viewed = self._viewed(self._prepared(given))
        compilation = Compilation(target_named(arch), cache(viewed.device))
        self.run(compilation, *viewed.arguments)
        return compilation.result()


def export_first(
    folder: Folder,
    name: str | None,
    arch: Architectures,
    candidates: Sequence[tuple[Dispatcher, Sequence[Any]]],
) -> Path:
    """For each architecture, it takes the first candidate that compiles."""

    def build(target: Target) -> Any:
        return first_that_works(
            lambda n: exporting.built(exporting.traced(*candidates[n], target), target),
            len(candidates),
        )

    return exporting.export(
        folder, candidates[0][0]._signature.name if name is None else name, arch, build
    )


def _knowing_what_is_dropped(
    make: Callable[[Collection[int]], Notes], run: Callable[[Notes], Any]
) -> tuple[Notes, Any]:
    """Run on a new call, and on another if that has shown results that are only workspace."""
    result = run(call := make(()))
    if dropped := call.dropped_results():
        result = run(call := make(dropped))
    return call, result
