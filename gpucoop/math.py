"""Common functions of run-time numbers, with NumPy's names and special cases."""

from gpucoop.builder.math import *  # noqa: F403
from gpucoop.builder.math import __all__ as __all__
