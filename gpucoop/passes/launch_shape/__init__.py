"""The `launch-shape` pass."""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import DenseArrayBase, i64

from gpucoop.dialects import kernel
from gpucoop.dialects.kernel import shapes
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.remarks import add_remark, strings_to_attribute
from gpucoop.passes.launch_shape import dimensions as analysis
from gpucoop.passes.launch_shape.dimensions import UNBOUND, DimensionMap
from gpucoop.passes.launch_shape.fills import check_fills
from gpucoop.passes.launch_shape.groups import complete_groups
from gpucoop.passes.launch_shape.roles import find_roles, lower_roles, padded_axis
from gpucoop.passes.rewriting import TargetPass


@dataclass(frozen=True)
class LaunchShape(TargetPass):
    """Settles each kernel's launch: its parallel dimension map, its groups and its roles.

    The map gives each axis the largest extent of the loops bound to it. It is written on the kernel
    as `dimensions`, which `-t launch-shape` prints. The block shape is the kernel's own, else the
    option `block`, else what constant extents spell out. Constant extents are held against it now,
    and all others at each launch. Guards are dropped on exact axes. Roles pad the block, and become
    a branch. A kernel whose shape stays unknown gets its map and a remark, and cannot be compiled.
    """

    name = "launch-shape"

    block: tuple[int, ...] = ()

    def apply_to(self, function: kernel.FuncOp) -> None:
        if function.block and "dimensions" in function.attributes:
            return  # Its loops and roles are gone.
        roles = find_roles(function)
        check_fills(function)
        if self.block and not function.block:
            _set_block(function, self.block + (1,) * (3 - len(self.block)))
        dimensions = analysis.find_dimensions(function)
        _set_block(function, function.block or analysis.constant_block(dimensions))
        if function.block:
            dimensions = self._settle(function, dimensions, roles)
        else:
            _remark_on_open_shape(function, dimensions)
        names = kernel.GRID_AXES + kernel.BLOCK_AXES
        texts = {axis: str(dimensions[axis]) for axis in names if axis in dimensions}
        function.attributes["dimensions"] = strings_to_attribute(texts)

    def _settle(
        self, function: kernel.FuncOp, dimensions: DimensionMap, roles: kernel.RolesOp | None
    ) -> DimensionMap:
        dimensions = analysis.fit_to_launches(function, dimensions)
        if roles:
            dimensions = _padded(dimensions, roles, function.block)
        complete_groups(function, self.target)
        analysis.lower_loops(dimensions)
        if roles:
            lower_roles(roles, self.target)
        return dimensions


def _set_block(function: kernel.FuncOp, block: kernel.Shape) -> None:
    if block and (problem := kernel.launch_shape_problem(block, function.cluster)):
        raise error_at(function, problem)
    function.block_shape = DenseArrayBase.from_list(i64, block)


def _padded(dimensions: DimensionMap, roles: kernel.RolesOp, compute: kernel.Shape) -> DimensionMap:
    axis = padded_axis(roles, compute)
    if problem := shapes.padding_problem(compute, axis):
        raise error_at(roles, problem)
    name = kernel.BLOCK_AXES[axis]
    padding = shapes.with_loaders(compute, axis)[axis] - compute[axis]
    padded = replace(dimensions.get(name, UNBOUND), is_exact=False, padding=padding)
    return dimensions | {name: padded}


def _remark_on_open_shape(function: kernel.FuncOp, dimensions: DimensionMap) -> None:
    bound = [axis for axis in kernel.BLOCK_AXES if axis in dimensions]
    symbolic = [axis for axis in bound if dimensions[axis].extent.constant is None]
    reason = f"{' and '.join(symbolic)} is symbolic" if bound else "no loop is bound to the block"
    ruled_out = dict.fromkeys(["literal arrival counts", "register sharing"], reason)
    add_remark(function, "block shape", "unknown", ruled_out)
