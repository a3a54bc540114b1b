"""Reductions, scans, selections, sorts and searches of whole arrays, along their last axis.

Each is a program of public parts. Only `calls.py` and the checks of arguments are private.
"""

from gpucoop.algorithms.counting import histogram
from gpucoop.algorithms.reducing import reduce
from gpucoop.algorithms.runs import reduce_by_key, unique
from gpucoop.algorithms.scanning import scan
from gpucoop.algorithms.searching import searchsorted
from gpucoop.algorithms.selecting import select
from gpucoop.algorithms.sorting import argsort, sort
from gpucoop.algorithms.top import topk

__all__ = [
    "argsort",
    "histogram",
    "reduce",
    "reduce_by_key",
    "scan",
    "searchsorted",
    "select",
    "sort",
    "topk",
    "unique",
]
