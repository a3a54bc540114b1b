"""The names that one call can read, and the source locations of its errors."""

import ast
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import FunctionType
from typing import Any

from gpucoop.builder import carried
from gpucoop.builder.dtypes import DType
from gpucoop.builder.introspection.packages import is_own
from gpucoop.builder.introspection.source import location_in
from gpucoop.builder.syntax import captures
from gpucoop.builder.syntax.declarations import as_declared
from gpucoop.builder.syntax.python_state import MISSING
from gpucoop.builder.syntax.variables import Variables
from gpucoop.builder.tracer import current_tracer
from gpucoop.builder.values import WideInteger
from gpucoop.errors import CompileError, Error, InvalidTypeError, InvalidValueError

_IN_THE_CALLER = nullcontext()


class Frame:
    """The scope of one call of a function that the front end walks."""

    def __init__(
        self,
        function: FunctionType,
        variables: dict[str, Any],
        local_names: frozenset[str] = frozenset(),
        parent: "Frame | None" = None,
        updates: frozenset[ast.Name] = frozenset(),
    ) -> None:
        self.function = function
        """The real function in whose text the code stands, and whose outer names it sees."""
        self.variables = Variables(variables)
        self.local_names = local_names
        self.parent = parent
        self.updates = updates
        """The names that make running totals, as `updates_in` gives them."""
        self.declared: dict[str, DType | None] = {}
        self.is_own = is_own(function)

    def bind(self, target: ast.Name, thing: object) -> None:
        name, thing = target.id, int(thing) if isinstance(thing, WideInteger) else thing
        self.variables[name] = as_declared(thing, self.declared.get(name), repr(name))

    def read(self, name: str) -> Any:
        found = self.variables.get(name, carried.IRRELEVANT)
        if found is not carried.IRRELEVANT:
            if unusable := carried.find_unusable(found):
                raise InvalidTypeError(f"{name!r} {unusable.reason}")
            return found
        if name in self.local_names:
            raise CompileError(f"{name!r} is read before it is assigned")
        if self.parent is not None:
            return self.parent.read(name)
        if (found := captures.read_outer(self.function, name)) is MISSING:
            raise CompileError(f"the name {name!r} is not defined")
        return found

    def at(self, node: ast.stmt | ast.expr) -> AbstractContextManager[None]:
        """Attribute ops and errors to a node. The library's own code keeps its caller's place."""
        return _IN_THE_CALLER if self.is_own else self._at(node)

    @contextmanager
    def _at(self, node: ast.stmt | ast.expr) -> Iterator[None]:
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
