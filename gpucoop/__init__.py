"""gpucoop compiles cooperative GPU kernels, and runs them on a GPU or on a checking simulator."""

# `__init__.pyi` lists the public names. Each is imported at its first use, since the compiler takes
# half a second to import, and a library call from the cache needs none of it.
import importlib.util as _import_tools

import lazy_loader as _lazy_loader

from gpucoop import errors as _errors
from gpucoop import locks as _locks

_find, _, _names = _lazy_loader.attach_stub(__name__, __file__)

__all__ = [name for name in _names if name != "KMeans"]  # That would import scikit-learn.


def __dir__():
    return __all__ + ["KMeans"] * (_import_tools.find_spec("sklearn") is not None)


def __getattr__(name):
    try:
        with _locks.holding_off_forks():
            globals()[name] = _find(name)
    except ImportError as error:
        if not (error.name or "").startswith("sklearn"):
            raise
        raise _errors.MissingExtraError(
            "gp.KMeans needs scikit-learn 1.6 or later: pip install 'gpucoop[sklearn]'"
        ) from error
    return globals()[name]
