"""The library's programs. They capture nothing, so the disk cache finds them without a trace."""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

from gpucoop.builder import nested
from gpucoop.builder.dtypes import DType
from gpucoop.builder.introspection.packages import is_users
from gpucoop.errors import InvalidTypeError, UnavailableError
from gpucoop.jit.dispatch import Dispatcher
from gpucoop.jit.lazy import inlining
from gpucoop.jit.signature import Signature, caller, parameters_of
from gpucoop.jit.specialization import Arguments, Specializer, Variant, guards_of
from gpucoop.runtime import cache
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device


class LibraryCall(Dispatcher):
    """A dispatcher that looks like the function whose parameters it has.

    The function names `stream` for its readers, and is never given one.
    """

    __qualname__: str

    def _adopt(self, function: Callable[..., Any]) -> tuple[Signature, inspect.Signature]:
        functools.update_wrapper(self, function)
        whole = inspect.signature(function)
        listed = [each for name, each in whole.parameters.items() if name not in ("stream", "call")]
        own = whole.replace(parameters=listed)
        self._call_function = caller(function, own)
        return Signature(function.__name__, parameters_of(own, {}, None)), own

    def __get__(self, owner: Any, owner_type: Any = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<gpucoop program {self.__qualname__}>"


class Routine(LibraryCall, Specializer):
    """A library program. Its function is plain Python, which may ask for the example's sizes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        signatures = self._adopt(function)
        super().__init__(self._call_function, *signatures)

    def _new_variant(self, device: Device, arguments: Arguments) -> Variant:
        # The variants for one kind of arguments are stored under the numbers from 0 on.
        if device.unavailable or self.configs or _holds_users_code(arguments):
            return super()._new_variant(device, arguments)
        what = self.__module__, self.__qualname__, arguments.leaves.structures, arguments.kinds
        for number in itertools.count():
            stored = cache.read(
                key := cache.key_for(
                    device.target, device.is_simulated, device.is_checked, what, number
                )
            )
            if stored is None or guards_of(stored[0])(arguments.values):
                break
        if stored and (variant := _loaded(device, stored)):
            return variant
        variant = super()._new_variant(device, arguments)
        if not device.unavailable:
            cache.write(key, (variant.contract, variant.executable.artifact.key))
        return variant


class Driver(LibraryCall):
    """A library call that chooses its routines by what no IR can hold, such as a column's trees.

    Its function takes the open `Call` first, and runs the routines within that.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(*self._adopt(function))
        self._function = function

    def run(self, call: Call, /, *arguments: Any) -> Any:
        return self._function(call, *arguments)

    def inline(self, *arguments: Any) -> Any:
        inlining.checked(self._signature, arguments)
        raise InvalidTypeError(f"{self._signature.name} cannot be called inside a program")


def _holds_users_code(arguments: Arguments) -> bool:
    """Whether they have a function, or a class of the user's, which no name identifies."""
    constants = [getattr(each, "value", None) for each in arguments.kinds]
    if any(callable(each) and not isinstance(each, type | DType) for each in constants):
        return True
    parts = nested.flatten(arguments.leaves.structures)[0]
    return any(isinstance(each, type) and is_users(each) for each in parts)


def _loaded(device: Device, stored: Sequence[Any]) -> Variant | None:
    """The stored variant. None if its code has left the cache, or does not load."""
    contract, artifact = stored[0], cache.read(stored[1])
    try:
        return artifact and Variant(contract, device.load(artifact), None)
    except UnavailableError:
        return None
