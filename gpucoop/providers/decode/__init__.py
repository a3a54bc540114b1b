"""The providers of the `codec` dialect's host ops, the preferred first."""

from typing import Any

from xdsl.ir import Operation

from gpucoop.dialects.codec.decoding import DecodeTextOp, ExtremeOp, IndexOp
from gpucoop.providers.decode.extremes import Load
from gpucoop.providers.decode.fused import Fused
from gpucoop.providers.decode.indexing import Search
from gpucoop.providers.decode.staged import Staged
from gpucoop.providers.decode.text import Warps
from gpucoop.providers.provider import Provider


def by_preference(op: Operation) -> list[Provider[Any]]:
    if isinstance(op, DecodeTextOp):
        return [Warps()]
    if isinstance(op, ExtremeOp):
        return [Load()]
    return [Search()] if isinstance(op, IndexOp) else [Fused(), Staged()]
