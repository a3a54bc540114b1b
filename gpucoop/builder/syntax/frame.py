"""The names that one call can read, and the source locations of its errors."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, TypeVar

from gpucoop.builder import forms
from gpucoop.builder.syntax import captures
from gpucoop.builder.syntax.source import location_in
from gpucoop.builder.syntax.variables import Variables
from gpucoop.builder.tracer import current_tracer
from gpucoop.errors import CompileError, Error, InvalidTypeError, InvalidValueError

Thing = TypeVar("Thing")


class Frame:
    def __init__(
        self,
        function: FunctionType,
        variables: dict[str, Any],
        local_names: frozenset[str] = frozenset(),
        parent: "Frame | None" = None,
    ) -> None:
        self.function = function
        """The real function in whose text the code stands, and whose outer names it sees."""
        self.variables = Variables(variables)
        self.local_names = local_names
        self.parent = parent
        self._is_own = captures.is_own(function)

    def read(self, name: str) -> Any:
        found = self.variables.get(name, forms.IRRELEVANT)
        if found is not forms.IRRELEVANT:
            if unusable := forms.find_unusable(found):
                raise InvalidTypeError(f"{name!r} {unusable.reason}")
            return found
        if name in self.local_names:
            raise CompileError(f"{name!r} is read before it is assigned")
        if self.parent is not None:
            return self.parent.read(name)
        if (found := captures.read_outer(self.function, name)) is captures.MISSING:
            raise CompileError(f"the name {name!r} is not defined")
        return found

    @contextmanager
    def at(self, node: ast.stmt | ast.expr) -> Iterator[None]:
        """Attribute ops and errors to a node. The library's own code keeps its caller's place."""
        if self._is_own:
            yield
            return
        tracer = current_tracer()
        outer = tracer.location
        here = tracer.location = location_in(self.function.__code__.co_filename, node)
        try:
            yield
        except Error as error:
            error.location = error.location or here
            raise
        except RecursionError:
            raise CompileError(_TOO_DEEP, here) from None
        except Exception as error:
            raise _as_own_error(error)(f"{type(error).__name__}: {error}", here) from error
        finally:
            tracer.location = outer


_TOO_DEEP = "calls are inlined, so recursion must end on a condition known when compiling"


def _as_own_error(error: Exception) -> type[Error]:
    if isinstance(error, TypeError):
        return InvalidTypeError
    return InvalidValueError if isinstance(error, ValueError) else CompileError


def register_container(thing: Thing) -> Thing:
    """Note where a list, a dict, a set or an iterator came into being."""
    if isinstance(thing, list | dict | set | Iterator):
        tracer = current_tracer()
        tracer.containers.setdefault(id(thing), (thing, tracer.block))
    return thing


def require_changeable(container: Any) -> None:
    """A Python container changes once, when compiling, however often the code around it runs."""
    if not isinstance(container, list | dict | set | Iterator):
        return
    tracer = current_tracer()
    _, home = tracer.containers.get(id(container), (None, None))
    if home is not tracer.block:
        raise CompileError(
            f"this {type(container).__name__} was made outside the kernel, branch, loop or "
            "callback that changes it (what follows an early jump is a branch too); such code "
            "must be stateless, or use a coop.ThreadData"
        )


@contextmanager
def watching_for_changes(things: Iterable[Any]) -> Iterator[None]:
    """Apply `require_changeable` to whichever of these a call turns out to change."""

    def contents(container: Any) -> list[Any]:
        return [*container, *container.values()] if isinstance(container, dict) else [*container]

    before = [(each, contents(each)) for each in things if isinstance(each, list | dict | set)]
    yield
    for container, items in before:
        if list(map(id, contents(container))) != list(map(id, items)):
            require_changeable(container)
