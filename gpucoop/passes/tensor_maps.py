"""Adds the tensor maps that a pass needs to a kernel and its launches."""

from xdsl.dialects.builtin import DenseArrayBase, UnitAttr, i64
from xdsl.ir import BlockArgument, Operation, SSAValue

from gpucoop.builder.arrays import array_of
from gpucoop.builder.tracer import emit_plain
from gpucoop.dialects import host, kernel, types
from gpucoop.dialects.coop.rings import as_it_lies, without_transposes
from gpucoop.dialects.locations import location_of
from gpucoop.dialects.tensor_maps import TensorMapType, box_of
from gpucoop.passes.rewriting import add_argument


class TensorMaps:
    def __init__(self, function: kernel.FuncOp) -> None:
        self._function = function
        self._made: dict[tuple[SSAValue, bool, types.ArrayType], SSAValue] = {}

    def of(self, user: Operation, array: SSAValue, tile: types.ArrayType) -> SSAValue:
        """The map for such tiles, as they lie, of an argument or its transpose."""
        argument, is_transposed = without_transposes(array)
        key = argument, is_transposed != types.is_transposed(tile), as_it_lies(tile)
        if key not in self._made:
            self._made[key] = self._add_argument(user, *key)
        return self._made[key]

    def _add_argument(
        self, user: Operation, argument: SSAValue, is_transposed: bool, tile: types.ArrayType
    ) -> SSAValue:
        assert isinstance(argument, BlockArgument)
        box = DenseArrayBase.from_list(i64, box_of(tile, len(types.type_of_array(argument).shape)))
        options = {"swizzled": UnitAttr()} if types.swizzle_of(tile) else {}

        def describe(launch: host.LaunchOp) -> SSAValue:
            given = launch.arguments[argument.index]
            array = array_of(given).mT.ssa if is_transposed else given
            op = emit_plain(host.TensorMapOp, [array], [TensorMapType()], box=box, **options)
            return op.results[0]

        return add_argument(self._function, TensorMapType(), describe, location_of(user))
