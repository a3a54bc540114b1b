"""Functions whose bodies are walked by the front end, and so inlined where they are called."""

import ast
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

from gpucoop.builder.syntax import analysis, captures, source
from gpucoop.builder.syntax.expressions import Evaluator
from gpucoop.builder.syntax.frame import Frame
from gpucoop.builder.syntax.pickling import Contents, Decorated
from gpucoop.builder.syntax.source import Definition, definition_of, location_in
from gpucoop.builder.syntax.statements import Executor
from gpucoop.builder.tracer import is_tracing
from gpucoop.builder.values import describe
from gpucoop.errors import CompileError, InvalidTypeError, Location

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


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

    def _contents(self) -> Contents:
        return Contents(self._function, source.text_alone(self.definition, self._lines), {})

    def _rebuild(self, function: FunctionType, options: dict[str, Any]) -> None:
        type(self).__init__(self, function)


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
    frame = Frame(function, dict(bound.arguments), analysis.local_names(definition), parent)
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
