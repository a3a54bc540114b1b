"""The parameters of a program or a kernel, and the matching of a call's arguments to them."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

from gpucoop.builder import nested
from gpucoop.builder.dtypes import DType
from gpucoop.builder.nested import Structure
from gpucoop.errors import Error, InvalidTypeError, InvalidValueError, Location
from gpucoop.jit.arguments import AnyArray, Classifier, Const, as_constant, as_number_of, by_type

MOST_LEAVES = 4096
"""Arrays and numbers in one call. Each is an argument of the host function."""


class Parameter(NamedTuple):
    name: str
    classify: Classifier = by_type
    dtype: DType | None = None
    """The type that its annotation names."""
    needs_array: bool = False
    allows_none: bool = True

    @classmethod
    def of(cls, parameter: inspect.Parameter, dtype: DType | None) -> "Parameter":
        name, annotation = parameter.name, parameter.annotation
        # It is text under `from __future__ import annotations`.
        is_text = isinstance(annotation, str) and annotation.strip("'\"").split(".")[-1] == "Const"
        if is_text or annotation is Const:
            return cls(name, as_constant)
        if annotation is AnyArray or annotation is _OPTIONAL_ARRAY:
            return cls(name, needs_array=True, allows_none=annotation is not AnyArray)
        return cls(name) if dtype is None else cls(name, partial(as_number_of, dtype), dtype)

    @property
    def is_constant(self) -> bool:
        return self.classify is as_constant

    @property
    def takes_containers(self) -> bool:
        return self.classify is by_type and not self.needs_array


_OPTIONAL_ARRAY = AnyArray | None


class Leaves(NamedTuple):
    """A call's arguments, with their containers taken apart."""

    values: list[Any]
    parameters: Sequence[Parameter]
    """The parameter of each value."""
    structures: tuple[Structure, ...]
    """The nesting of each argument."""

    def arguments(self, values: Sequence[Any]) -> list[Any]:
        """The arguments with other leaves."""
        remaining = iter(values)
        return [nested.unflatten(each, remaining) for each in self.structures]


class Signature:
    def __init__(self, name: str, parameters: Sequence[Parameter]) -> None:
        self.name, self.parameters = name, parameters
        self._open = [n for n, each in enumerate(parameters) if each.takes_containers]
        self._flat = (None,) * len(parameters)

    def is_flat(self, given: Sequence[Any]) -> bool:
        return not any(nested.is_container(given[n]) for n in self._open)

    def flatten(self, given: Sequence[Any]) -> Leaves:
        """Takes an argument for each parameter."""
        if self.is_flat(given):
            return Leaves(list(given), self.parameters, self._flat)
        values, parameters, structures = [], [], []
        for parameter, argument in zip(self.parameters, given, strict=True):
            is_open = parameter.takes_containers
            own, structure = nested.flatten(argument) if is_open else ([argument], None)
            values += own
            parameters += [parameter] * len(own)
            structures.append(structure)
        if len(values) > MOST_LEAVES:
            raise InvalidValueError(
                f"the limit is {MOST_LEAVES} arrays and numbers in a call; {self.name} got "
                f"{len(values)}, so pass the numbers as an array"
            )
        return Leaves(values, parameters, tuple(structures))

    def names(self, leaves: Leaves) -> list[str]:
        pairs = zip(leaves.structures, self.parameters, strict=True)
        return [path for structure, each in pairs for path in nested.paths(structure, each.name)]

    def map(self, function: Callable[[Parameter, Any], Any], leaves: Leaves) -> list[Any]:
        """What the function makes of each leaf. Its errors name the argument."""
        results: list[Any] = []
        with self._naming_errors(leaves, results):
            for parameter, value in zip(leaves.parameters, leaves.values, strict=True):
                results.append(function(parameter, value))
        return results

    @contextmanager
    def _naming_errors(self, leaves: Leaves, done: list[Any]) -> Iterator[None]:
        try:
            yield
        except Error as error:
            name = self.names(leaves)[len(done)]
            raise type(error)(f"argument {name!r} of {self.name}: {error}") from None


def parameters_of(
    signature: inspect.Signature, declared: Mapping[str, DType | None], location: Location | None
) -> list[Parameter]:
    for each in signature.parameters.values():
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise InvalidTypeError(
                f"a kernel or a program names each parameter; for many, take a tuple. Got {each}",
                location,
            )
    return [Parameter.of(each, declared.get(name)) for name, each in signature.parameters.items()]


def binder(name: str, signature: inspect.Signature) -> Callable[..., tuple[Any, ...]]:
    """A function that takes a call's arguments, and gives one for each parameter."""
    bind = with_parameters(signature, "", "({listed})", {})
    bind.__qualname__ = name

    def checked(*arguments: Any, **keywords: Any) -> Any:
        try:
            return bind(*arguments, **keywords)
        except TypeError as error:
            raise InvalidTypeError(str(error)) from None

    return checked


def with_parameters(
    signature: inspect.Signature, first: str, body: str, names: dict[str, Any]
) -> Callable[..., Any]:
    """A lambda with some first parameters and then a signature's. It binds faster than `inspect`.

    In the body, `{listed}` stands for the signature's parameters and `{types}` for their types.
    """
    own = list(signature.parameters.values())
    leading = [inspect.Parameter(each, inspect.Parameter.POSITIONAL_ONLY) for each in first.split()]
    bare = [each.replace(annotation=each.empty, default=each.empty) for each in own]
    listed = "".join(f"{each.name}, " for each in own)
    types = "".join(f"__type({each.name}), " for each in own)
    source = f"lambda {str(inspect.Signature(leading + bare))[1:-1]}: {body}"
    scope = names | {"__type": type, "__name__": __name__}
    function: FunctionType = eval(source.format(listed=listed, types=types), scope)
    optional = [each for each in own if each.default is not each.empty]
    function.__defaults__ = tuple(n.default for n in optional if n.kind != n.KEYWORD_ONLY)
    function.__kwdefaults__ = {each.name: each.default for each in optional}
    return function


def caller(function: Callable[..., Any], signature: inspect.Signature) -> Callable[..., Any]:
    """The inverse of `binder`: it takes an argument for each parameter, and calls the function."""
    keywords = [
        name for name, each in signature.parameters.items() if each.kind == each.KEYWORD_ONLY
    ]
    count = len(signature.parameters) - len(keywords)
    return lambda *given: function(
        *given[:count], **dict(zip(keywords, given[count:], strict=True))
    )
