"""Functions whose bodies are walked by the front end, and so inlined where they are called."""

import ast
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any, Generic, ParamSpec, SupportsIndex, TypeVar

from gpucoop.builder.syntax import analysis, captures, source
from gpucoop.builder.syntax.expressions import Evaluator
from gpucoop.builder.syntax.frame import Frame
from gpucoop.builder.syntax.source import Definition, definition_of, location_in
from gpucoop.builder.syntax.statements import Executor
from gpucoop.builder.tracer import is_tracing
from gpucoop.builder.values import describe
from gpucoop.errors import CompileError, InvalidTypeError, InvalidValueError, Location

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_FORMAT_VERSION = 1
"""Of a pickle by value. `__setstate__` must go on reading every version that was ever written."""
_FIRST_PROTOCOL_WITH_DOTTED_NAMES = 4


class Decorated:
    """Pickles as a function would: by name, or with cloudpickle by value where no name will do.

    An object is not told which pickler has it. So it hands over two functions that are named as its
    attributes, and the pickler's own rule for functions decides. Pickles store those two names.
    """

    __qualname__: str

    def _contents(self) -> tuple["Function[..., Any]", dict[str, Any]]:
        """The function, and the other arguments of `__init__`."""
        raise NotImplementedError

    def _rebuild(self, function: FunctionType, options: dict[str, Any]) -> None:
        raise NotImplementedError

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if not _is_found_by_name(self):
            return object.__new__, (type(self),), self._state()
        if int(protocol) < _FIRST_PROTOCOL_WITH_DOTTED_NAMES:
            return self.__qualname__
        return self._pickled_object, (), self._pickled_state

    @functools.cached_property
    def _pickled_object(self) -> Callable[[], Any]:
        return self._attribute("_pickled_object", _Fork(self, lambda: (object.__new__, type(self))))

    @functools.cached_property
    def _pickled_state(self) -> Callable[[], Any]:
        """It is apart from the object, since a function's globals may lead back to that."""
        return self._attribute("_pickled_state", _Fork(None, lambda: (dict, self._state())))

    def _attribute(self, name: str, fork: "_Fork") -> Callable[[], Any]:
        def attribute() -> Any:
            return fork()

        attribute.__module__ = self.__module__
        attribute.__qualname__ = f"{self.__qualname__}.{name}"
        return attribute

    def _state(self) -> dict[str, Any]:
        function, options = self._contents()
        return {"format_version": _FORMAT_VERSION, "options": options, **function._with_sources()}

    def __setstate__(self, given: Any) -> None:
        if (state := given() if callable(given) else given) is None:
            return
        if (version := state["format_version"]) > _FORMAT_VERSION:
            raise InvalidValueError(
                f"this gpucoop reads pickles of kernels and helpers up to format "
                f"{_FORMAT_VERSION}; got {version}, so upgrade it"
            )
        for function, origin, text in state["sources"]:
            if not _is_found_by_name(function):  # Else it is this process's own, and may be newer.
                source.adopt_text(function, origin, text)
        self._rebuild(state["function"], state["options"])


class _Fork:
    """Calling it gives `here`. Calling its unpickled copy makes the call that `elsewhere` gave."""

    def __init__(self, here: Any, elsewhere: Callable[[], tuple[Any, ...]]) -> None:
        self._here, self._elsewhere = here, elsewhere

    def __call__(self) -> Any:
        return self._here

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, self._elsewhere()


def _is_found_by_name(thing: Any) -> bool:
    try:
        return operator.attrgetter(thing.__qualname__)(sys.modules[thing.__module__]) is thing
    except (AttributeError, KeyError):
        return False


class Function(Decorated, Generic[Parameters, Result]):  # Pickles by value store its full name.
    """A Python function that kernels can call. Outside a kernel it is the plain function."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        if not isinstance(function, FunctionType):
            raise InvalidTypeError(f"expected a Python function; got {describe(function)}")
        if inspect.iscoroutinefunction(function):
            raise InvalidTypeError(f"a kernel cannot be `async`; got {function.__name__}")
        functools.update_wrapper(self, function)
        self._function = function
        self.signature = inspect.signature(function, follow_wrapped=False)
        # Read now: by the first call, the file may have been edited.
        self.definition = definition_of(function)
        self._lines = source.lines_around(function)
        file, line = function.__code__.co_filename, function.__code__.co_firstlineno
        self.location = (
            location_in(file, self.definition) if self.definition else Location(file, line, 1)
        )

    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        result: Result
        if self.definition is None or not is_tracing():
            captures.watch(self._function)
            result = self._function(*arguments, **keywords)
        else:
            bound = self.signature.bind(*arguments, **keywords)
            result = _call(self._function, self.definition, bound, None)
        return result

    def __get__(self, owner: Any, owner_type: Any = None) -> Any:
        return self if owner is None else functools.partial(self, owner)

    def _contents(self) -> tuple["Function[..., Any]", dict[str, Any]]:
        return self, {}

    def _rebuild(self, function: FunctionType, options: dict[str, Any]) -> None:
        type(self).__init__(self, function)

    def _with_sources(self) -> dict[str, Any]:
        """A plain function that it names may be a callback, whose source is needed as well."""
        texts = {self._function: source.text_alone(self.definition, self._lines)}
        for each in _plain_helpers(self._function):
            with suppress(CompileError):  # Its file was edited, which matters only to a callback.
                texts[each] = source.text_alone(definition_of(each), source.lines_around(each))
        # Some versions of cloudpickle drop a function's file name.
        sources = [(each, each.__code__.co_filename, text) for each, text in texts.items()]
        return {"function": self._function, "sources": sources}


def _plain_helpers(function: FunctionType) -> list[FunctionType]:
    """The functions of its module that it names, that those name, and so on."""
    found = [function]
    for each in found:
        for thing in _named_by(each):
            is_helper = isinstance(thing, FunctionType) and thing.__module__ == function.__module__
            if is_helper and thing not in found:
                found.append(thing)
    return found[1:]


def _named_by(function: FunctionType) -> Iterator[Any]:
    code = function.__code__
    names = sorted({*code.co_freevars, *captures._names_in(code)})
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    for thing in (*defaults, *(captures.read_outer(function, name) for name in names)):
        if isinstance(thing, dict | list | tuple):
            yield from thing.values() if isinstance(thing, dict) else thing
        else:
            yield thing.func if isinstance(thing, functools.partial) else thing


def func(function: Callable[Parameters, Result]) -> Function[Parameters, Result]:
    """Let a helper use `if`, loops and early `return` on run-time values. Calls are inlined."""
    return Function(function)


def interpreted(function: FunctionType) -> Callable[..., Any]:
    return function if captures.is_own(function) else Function(function)


class Closure:
    """A `def` or a `lambda` inside a kernel. It sees the variables of the call that made it."""

    def __init__(self, definition: Definition, frame: Frame) -> None:
        if getattr(definition, "decorator_list", None):
            raise CompileError("a function inside a kernel needs no decorator, and takes none")
        self._definition = definition
        self._frame = frame
        self._signature = _signature(definition.args, Evaluator(frame, Closure).evaluate)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        bound = self._signature.bind(*arguments, **keywords)
        return _call(self._frame.function, self._definition, bound, self._frame)


def _call(
    function: FunctionType,
    definition: Definition,
    bound: inspect.BoundArguments,
    parent: Frame | None,
) -> Any:
    bound.apply_defaults()
    body = definition.body if isinstance(definition, ast.FunctionDef) else []
    frame = Frame(function, dict(bound.arguments), frozenset(analysis.assigned_names(body)), parent)
    return Executor(frame, Closure).call(definition)


def _signature(node: ast.arguments, evaluate: Callable[[ast.expr], Any]) -> inspect.Signature:
    kinds = inspect.Parameter
    positional = [*node.posonlyargs, *node.args]
    padding = [None] * (len(positional) - len(node.defaults))
    defaults = dict(
        zip(
            [*positional, *node.kwonlyargs],
            [*padding, *node.defaults, *node.kw_defaults],
            strict=True,
        )
    )
    groups: list[tuple[Any, list[ast.arg]]] = [
        (kinds.POSITIONAL_ONLY, node.posonlyargs),
        (kinds.POSITIONAL_OR_KEYWORD, node.args),
        (kinds.VAR_POSITIONAL, [node.vararg] if node.vararg else []),
        (kinds.KEYWORD_ONLY, node.kwonlyargs),
        (kinds.VAR_KEYWORD, [node.kwarg] if node.kwarg else []),
    ]

    def parameter(argument: ast.arg, kind: Any) -> inspect.Parameter:
        default = defaults.get(argument)
        return kinds(argument.arg, kind, default=evaluate(default) if default else kinds.empty)

    return inspect.Signature([parameter(each, kind) for kind, group in groups for each in group])
