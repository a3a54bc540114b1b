"""Functions whose bodies are walked by the front end, and so inlined where they are called."""

import ast
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar

from gpucoop.builder.context import is_tracing
from gpucoop.builder.dtypes import DType
from gpucoop.builder.introspection import source
from gpucoop.builder.introspection.packages import is_own
from gpucoop.builder.introspection.running_totals import updates_in
from gpucoop.builder.introspection.source import Definition, definition_of, location_in
from gpucoop.builder.syntax import analysis, captures, declarations, effects, python_state
from gpucoop.builder.syntax.expressions import Evaluator
from gpucoop.builder.syntax.frame import Frame
from gpucoop.builder.syntax.pickling import Contents, Decorated
from gpucoop.builder.syntax.statements import Executor
from gpucoop.errors import CompileError, InvalidTypeError, Location, describe

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Declared: TypeAlias = dict[str, DType | None]


class Function(Decorated, Generic[Parameters, Result]):  # Pickles by value store its full name.
    """A Python function that kernels can call. Outside a kernel it is the plain function."""

    is_walked = True

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        if not isinstance(function, FunctionType):
            raise InvalidTypeError(f"expected a Python function; got {describe(function)}")
        if inspect.iscoroutinefunction(function):
            raise InvalidTypeError(f"a kernel cannot be `async`; got {function.__name__}")
        functools.update_wrapper(self, function)
        self._function = function
        self.signature = inspect.signature(function, follow_wrapped=False)
        self.declared = {
            name: declarations.of_parameter(annotation, function.__globals__)
            for name, annotation in function.__annotations__.items()
        }
        """The type of each parameter that names one, and under "return" that of the result."""
        # Read now: by the first call, the file may have been edited.
        self.definition = definition_of(function)
        self._lines = source.lines_around(function)
        file, line = function.__code__.co_filename, function.__code__.co_firstlineno
        self.location = (
            location_in(file, self.definition) if self.definition else Location(file, line, 1)
        )

    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        result: Result
        if not is_tracing():
            result = self._function(*arguments, **keywords)
            return result
        bound = self.signature.bind(*arguments, **keywords)
        if not is_own(self._function):
            captures.adopt(*(each.default for each in self.signature.parameters.values()))
        _apply_declarations(bound, self.declared)
        if self.definition is not None:
            result = _call(self._function, self.definition, bound, None, self.declared)
        else:
            with effects.plain_python([self._function, *bound.arguments.values()]):
                result = self._function(*bound.args, **bound.kwargs)
        return result

    def __get__(self, owner: Any, owner_type: object = None) -> Any:
        return self if owner is None else functools.partial(self, owner)

    def _contents(self) -> Contents:
        return Contents(self._function, source.text_alone(self.definition, self._lines), {})

    def _rebuild(self, function: FunctionType, options: dict[str, Any]) -> None:
        type(self).__init__(self, function)


def func(function: Callable[Parameters, Result]) -> Function[Parameters, Result]:
    """Let a helper use `if`, loops and early `return` on run-time values. Calls are inlined."""
    return Function(function)


def interpreted(function: FunctionType) -> Callable[..., Any]:
    if is_own(function):
        return function
    for ref in python_state.definition_refs(function) if captures.is_outer(function) else ():
        captures.guard(ref)
    return Function(function)


class Closure:
    """A `def` or a `lambda` inside a kernel. It sees the variables of the call that made it."""

    is_walked = True

    def __init__(self, definition: Definition, frame: Frame) -> None:
        if getattr(definition, "decorator_list", None):
            raise CompileError("a function inside a kernel needs no decorator, and takes none")
        self._definition = definition
        self._frame = frame
        evaluate = Evaluator(frame, Closure).evaluate
        self._signature = _signature(definition.args, evaluate)
        annotations = {
            each.arg: each.annotation
            for each in ast.iter_child_nodes(definition.args)
            if isinstance(each, ast.arg)
        } | {"return": getattr(definition, "returns", None)}
        self._declared = {
            name: declarations.of_node(node, evaluate) for name, node in annotations.items()
        }

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        bound = self._signature.bind(*arguments, **keywords)
        _apply_declarations(bound, self._declared)
        return _call(self._frame.function, self._definition, bound, self._frame, self._declared)


def _apply_declarations(bound: inspect.BoundArguments, declared: Declared) -> None:
    bound.apply_defaults()
    for name, given in bound.arguments.items():
        bound.arguments[name] = declarations.as_declared(given, declared.get(name), repr(name))


def _call(
    function: FunctionType,
    definition: Definition,
    bound: inspect.BoundArguments,
    parent: Frame | None,
    declared: Declared,
) -> Any:
    names, updates = analysis.local_names(definition), updates_in(definition)
    frame = Frame(function, dict(bound.arguments), names, parent, updates)
    frame.declared.update(declared)
    return Executor(frame, Closure).call(definition)


def _signature(node: ast.arguments, evaluate: Callable[[ast.expr], object]) -> inspect.Signature:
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
