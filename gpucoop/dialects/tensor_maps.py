"""A tensor map describes an array to TMA, which loads tiles from it."""

from xdsl.ir import ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition

from gpucoop.dialects import types


@irdl_attr_definition
class TensorMapType(ParametrizedAttribute, TypeAttribute):
    """The result of `host.tensor_map`, which a kernel takes as an argument."""

    name = "nvvm.tensor_map"


def box_of(tile: types.ArrayType, rank: int) -> tuple[int, ...]:
    """What one load takes from an array of this rank: the tile, or one panel of a swizzled one."""
    *outer, inner = tile.get_shape()
    panel = types.swizzle_of(tile) // types.bytes_of(tile.element_type)
    return *[1] * (rank - len(tile.shape)), *outer, panel or inner
