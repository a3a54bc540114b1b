"""Indivisible updates of one element."""

from gpucoop.builder.atomic import *  # noqa: F403
from gpucoop.builder.atomic import __all__ as __all__
