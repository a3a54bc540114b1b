"""A kernel's parameters, and the matching of a call's arguments to them."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from gpucoop.builder.syntax.functions import Function
from gpucoop.errors import Error, InvalidTypeError
from gpucoop.jit.arguments import sorter_of


class Signature:
    def __init__(self, name: str, function: Function[..., Any]) -> None:
        parameters, location = list(function.signature.parameters.values()), function.location
        for each in parameters:
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                raise InvalidTypeError(f"a kernel names each parameter; got {each}", location)
        self.kernel_name = name
        self.names = [each.name for each in parameters]
        self.sorters = [sorter_of(each, function.declared.get(each.name)) for each in parameters]
        self.positional = sum(each.kind != each.KEYWORD_ONLY for each in parameters)
        self.in_order = _binder(name, parameters)
        """Takes a call's arguments and gives one for each parameter, or raises TypeError."""

    def bind(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        try:
            return self.in_order(*arguments, **keywords)
        except TypeError as error:
            raise InvalidTypeError(str(error)) from None

    def sort(self, arguments: Sequence[Any]) -> tuple[list[Hashable], list[Any]]:
        """The kind of each bound argument, and its run-time value: None for a constant."""
        kinds, values = [], []
        for name, sorter, argument in zip(self.names, self.sorters, arguments, strict=True):
            try:
                kind, value = sorter(argument)
            except Error as error:
                raise type(error)(f"argument {name!r} of {self.kernel_name}: {error}") from None
            kinds.append(kind)
            values.append(value)
        return kinds, values


def _binder(name: str, parameters: list[inspect.Parameter]) -> Callable[..., tuple[Any, ...]]:
    """A function with the same parameters: Python binds many times faster than `inspect`."""
    bare = [each.replace(annotation=each.empty, default=each.empty) for each in parameters]
    listed = "".join(f"{each.name}, " for each in parameters)
    binder = eval(f"lambda {str(inspect.Signature(bare))[1:-1]}: ({listed})")
    optional = [each for each in parameters if each.default is not each.empty]
    binder.__qualname__ = name
    binder.__defaults__ = tuple(each.default for each in optional if each.kind != each.KEYWORD_ONLY)
    binder.__kwdefaults__ = {each.name: each.default for each in optional}
    return binder  # type: ignore[no-any-return]
