"""Random numbers in kernels."""

from gpucoop.builder.random import *  # noqa: F403
from gpucoop.builder.random import __all__ as __all__
