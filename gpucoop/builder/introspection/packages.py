"""Tells our own code, libraries' and the user's apart, by the package that each is from."""

import sys
from types import FrameType, FunctionType, ModuleType

_OWN = ("gpucoop", "xdsl")
_LIBRARIES = sys.stdlib_module_names | {"numpy", "ml_dtypes", "scipy", "torch", "cupy", "jax"}
_NOT_USERS = _LIBRARIES.union(_OWN)


def package_of(thing: object) -> str:
    """The top-level package that a module, a class, a function or an object's class is from."""
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0]
    module = type(thing).__module__
    if isinstance(thing, type | FunctionType) or module.startswith("_cython"):
        module = str(getattr(thing, "__module__", module))
    return module.partition(".")[0]


def is_own(thing: object) -> bool:
    return package_of(thing) in _OWN


def is_users(thing: object) -> bool:
    return package_of(thing) not in _NOT_USERS


def runs_users_code(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_USERS
