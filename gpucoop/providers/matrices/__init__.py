"""The providers of `tile.pairwise` and `tile.row_argmin`: one each, for every target."""

from typing import Any

from gpucoop.dialects.tile.searches import MatrixOp, PairwiseOp
from gpucoop.providers.matrices.pairwise import Pairwise
from gpucoop.providers.matrices.row_argmin import RowArgmin
from gpucoop.providers.provider import Provider


def by_preference(op: MatrixOp) -> list[Provider[Any]]:
    return [Pairwise() if isinstance(op, PairwiseOp) else RowArgmin()]
