"""Makes the calls that a kernel has in it."""

import inspect
from functools import partial
from typing import Any

from gpucoop.builder import control
from gpucoop.builder.syntax import captures, effects
from gpucoop.builder.syntax.reach import is_own, is_users
from gpucoop.builder.syntax.substitutes import substitute

_RUN_TIME_FORMS = (control.cond, control.for_loop, control.while_loop)


def call(function: Any, arguments: list[Any], keywords: dict[str, Any], *, is_checked: bool) -> Any:
    """Our own functions emit ops, or walk the user's. Any other runs as plain Python."""
    run = partial(substitute(function, arguments), *arguments, **keywords)
    given, callee = [*arguments, *keywords.values()], _innermost(function)
    if not is_checked:
        return effects.made_here(run())
    if any(callee is form for form in _RUN_TIME_FORMS):
        with effects.plain_python(filter(callable, given), repeats=True):
            return effects.made_here(run())
    if is_own(callee):
        return effects.made_here(run())
    if (
        given
        and getattr(callee, "__name__", None) in effects.GENERATOR_MAKERS
        and not is_users(callee)
    ):
        return effects.made_here(run())  # With a seed, it is the same each time.
    runs_users_code = is_users(callee) or hasattr(callee, "__wrapped__")
    with effects.plain_python([function, *given], () if runs_users_code else None):
        result = effects.all_made_here(run())
    if runs_users_code and not isinstance(callee, type):
        captures.adopt(result)  # It may be kept elsewhere too, as by a cache.
    return result


def _innermost(function: Any) -> Any:
    while inspect.ismethod(function) or isinstance(function, partial):
        function = function.__func__ if inspect.ismethod(function) else function.func
    return function
