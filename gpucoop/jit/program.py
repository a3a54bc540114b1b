"""Programs written in Python."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from gpucoop.builder.syntax.functions import Function
from gpucoop.builder.syntax.pickling import Contents, Decorated
from gpucoop.errors import InvalidTypeError
from gpucoop.jit.arguments import Const
from gpucoop.jit.signature import Signature, caller, parameters_of
from gpucoop.jit.specialization import Specializer

_RESERVED = ("stream", "arch")


class Program(Decorated, Specializer):
    """What `@gp.program` gives. Call it as its function, and with `stream=` if you like."""

    __module__ = "gpucoop"  # Pickles store this name, so it must outlast any move of the file.

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function: Function[..., Any] = Function(function)
        functools.update_wrapper(self, function)
        name, own, self.location = (
            function.__name__,
            self._function.signature,
            self._function.location,
        )
        if taken := [each for each in _RESERVED if each in own.parameters]:
            raise InvalidTypeError(
                f"every program takes {taken[0]}= by itself, so name this parameter otherwise",
                self.location,
            )
        signature = Signature(name, parameters_of(own, self._function.declared, self.location))
        Specializer.__init__(self, caller(self._function, own), signature, own)

    def _contents(self) -> Contents:
        options = {} if self._backward is None else {"backward": self._backward}
        return self._function._contents()._replace(options=options)

    def _rebuild(self, function: FunctionType, options: dict[str, Any]) -> None:
        Program.__init__(self, with_const_restored(function))
        self._backward = options.get("backward")

    def __repr__(self) -> str:
        return f"<gpucoop program {self._signature.name}>"


def with_const_restored(function: FunctionType) -> FunctionType:
    """`gp.Const` is known by its identity, which a pickle does not keep."""
    for name, annotation in function.__annotations__.items():
        if annotation == Const:
            function.__annotations__[name] = Const
    return function


def program(function: Callable[..., Any], /) -> Program:
    """Make a Python function a program: host code that allocates, launches and calls programs.

    It is traced as a kernel is, and compiled once for each kind of arguments. Sizes stay run-time
    values. It returns arrays in the library of its first array, and waits for nothing unless it
    reads an element.
    """
    return Program(function)
