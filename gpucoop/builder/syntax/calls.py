"""Makes the calls that a kernel has in it."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from gpucoop.builder import control
from gpucoop.builder.introspection.packages import is_own, is_users
from gpucoop.builder.syntax import captures, declarations, effects
from gpucoop.builder.syntax.python_state import is_same
from gpucoop.builder.syntax.substitutes import substitute

_CONTROL_FLOW_CALLS = (control.cond, control.for_loop, control.while_loop)
_QUERIES = (len, isinstance, type, hasattr, getattr)


def call(function: Any, arguments: list[Any], keywords: dict[str, Any], *, is_checked: bool) -> Any:
    """Make a call. Our functions emit ops or walk the user's; any other runs as plain Python."""
    run: Callable[[], Any] = partial(substitute(function, arguments), *arguments, **keywords)
    given, callee = [*arguments, *keywords.values()], _innermost(function)
    if is_own(callee) or not is_checked:
        # A function that is walked notes for itself what it reads.
        for each in () if getattr(callee, "is_walked", False) else given:
            captures.read_whole(each)
    if not is_checked:
        return effects.made_here(run())
    if any(callee is each for each in _CONTROL_FLOW_CALLS):
        with effects.plain_python(filter(callable, given), repeats=True):
            return effects.made_here(run())
    if is_own(callee) or _makes_seeded_generator(callee, given):
        return effects.made_here(run())
    if captures.is_outer(subject := _subject_of_query(function, arguments)):
        return captures.read_part(subject, (function.__name__, *map(id, given)), run)
    runs_users_code = is_users(callee) or hasattr(callee, "__wrapped__")
    if runs_users_code:
        run = declarations.applied(function, arguments, keywords) or run
    with effects.plain_python([function, *given], () if runs_users_code else None):
        result = effects.all_made_here(run())
    is_of_outer = inspect.ismethod(function) and captures.is_outer(function.__self__)
    if (runs_users_code or is_of_outer) and not isinstance(callee, type):
        captures.adopt(result)  # It may be kept elsewhere too, as by a cache.
    return result


def _makes_seeded_generator(callee: object, given: list[Any]) -> bool:
    is_maker = getattr(callee, "__name__", None) in effects.GENERATOR_MAKERS
    return is_maker and not is_users(callee) and any(each is not None for each in given)


def _subject_of_query(function: Any, arguments: list[Any]) -> object:
    """The object of which the call reads one fact, as `len` does. None for any other call."""
    if any(function is each for each in _QUERIES) and arguments:
        is_computed = function is getattr and is_computed_attribute(*arguments[:2])
        return None if is_computed else arguments[0]
    owner = getattr(function, "__self__", None)
    is_get = isinstance(owner, Mapping) and function.__name__ == "get"
    return owner if is_get and not is_users(owner) else None


def is_computed_attribute(owner: object, name: str) -> bool:
    """Whether the user's code makes an attribute anew each time, so its sources must be watched."""
    if not is_users(owner):
        return False
    if isinstance(getattr(type(owner), name, None), property):
        return True
    has_hook = hasattr(type(owner), "__getattr__")
    return has_hook and not is_same(getattr(owner, name, None), getattr(owner, name, None))


def _innermost(function: object) -> object:
    while inspect.ismethod(function) or isinstance(function, partial):
        function = function.__func__ if inspect.ismethod(function) else function.func
    return function
