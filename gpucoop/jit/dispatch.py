"""The one road of every call: of a kernel, of a user's program and of the library."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from gpucoop.builder.context import is_tracing
from gpucoop.errors import InvalidValueError
from gpucoop.jit.arguments import Composite
from gpucoop.jit.fast_path import FastPaths
from gpucoop.jit.functions import canonical
from gpucoop.jit.inspection import Compilation, Compiled, Explanation
from gpucoop.jit.recording import Recorder, WastefulArenaError
from gpucoop.jit.signature import Leaves, Parameter, Signature, binder, with_parameters
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
from gpucoop.runtime.dry_run import DryRun, ImaginaryCall, NeedsDataError
from gpucoop.runtime.interop import is_array, stream_handle, view_of
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView
from gpucoop.target import DEFAULT_ARCHITECTURE, target_named

Notes = TypeVar("Notes", bound=ImaginaryCall)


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
    merges_lambdas = False
    """Whether functions with the same code and the same things bound count as one argument."""
    subject = ""
    """The op whose provider `explain` names. By default it is the first."""

    def __init__(self, signature: Signature, python: inspect.Signature) -> None:
        """`python` says how a call's arguments are bound to the parameters."""
        self._signature, self._bind = signature, binder(signature.name, python)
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
        try:
            return self._enter(stream, *arguments, **keywords)
        except TypeError:
            self._bind(*arguments, **keywords)  # If they do not fit, this says so.
            raise

    def within(self, call: Call) -> Callable[..., Any]:
        """A function that runs this as part of an open call, on views."""
        return lambda *arguments, **keywords: self.run(call, *self._bind(*arguments, **keywords))

    def _call_in_general(self, stream: Any, /, *given: Any) -> Any:
        if is_tracing():
            if stream is not None:
                raise InvalidValueError("a program runs on one stream; give it to the outer call")
            return self.inline(*given)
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
        return [canonical(each) if isinstance(each, FunctionType) else each for each in given]

    def _viewed(self, given: Sequence[Any]) -> Viewed:
        leaves = self._signature.flatten(given)
        values = self._signature.map(self._view, leaves)
        arrays = [each for each in values if isinstance(each, ArrayView)]
        composites = [each for each in values if isinstance(each, Composite)]
        return Viewed(leaves._replace(values=values), arrays, composites)

    def _view(self, parameter: Parameter, value: Any) -> Any:
        is_wanted = parameter.needs_array and not (value is None and parameter.allows_none)
        if not is_wanted and not (parameter.takes_containers and is_array(value)):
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

    def _compile(self, given: Sequence[Any], arch: str) -> Compiled:
        viewed = self._viewed(self._prepared(given))
        compilation = Compilation(target_named(arch), cache(viewed.device))
        self.run(compilation, *viewed.arguments)
        return compilation.result()


def _knowing_what_is_dropped(
    make: Callable[[Collection[int]], Notes], run: Callable[[Notes], Any]
) -> tuple[Notes, Any]:
    """Run on a new call, and on another if that has shown results that are only workspace."""
    result = run(call := make(()))
    if dropped := call.dropped_results():
        result = run(call := make(dropped))
    return call, result
