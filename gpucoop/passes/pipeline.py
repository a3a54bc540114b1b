"""The road that every program takes, from what is wanted to what the back ends export."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from gpucoop.passes.check_accesses import CheckAccesses
from gpucoop.passes.check_host_code import CheckHostCode
from gpucoop.passes.count_stages import CountStages
from gpucoop.passes.expand_math import ExpandMath
from gpucoop.passes.expand_providers import ExpandHostProviders, ExpandProviders
from gpucoop.passes.fold_slices import FoldSlices
from gpucoop.passes.fuse_nearest import FuseNearest
from gpucoop.passes.fuse_reductions import FuseReductions
from gpucoop.passes.infer_alignment import InferAlignment
from gpucoop.passes.launch_shape import LaunchShape
from gpucoop.passes.lower_grid import LowerGrid
from gpucoop.passes.lower_groups import LowerGroups
from gpucoop.passes.lower_rings import LowerRings
from gpucoop.passes.lower_tiles import LowerTiles
from gpucoop.passes.lower_turns import LowerTurns
from gpucoop.passes.narrow_sums import NarrowSums
from gpucoop.passes.normalize_copies import NormalizeCopies
from gpucoop.passes.overlap_products import OverlapProducts
from gpucoop.passes.plan_storage import PlanStorage
from gpucoop.passes.propagate_facts import PropagateFacts
from gpucoop.passes.select_providers import SelectHostProviders, SelectProviders
from gpucoop.passes.simplify import Simplify
from gpucoop.passes.stage_stores import StageStores
from gpucoop.passes.unroll_loops import UnrollLoops
from gpucoop.target import DEFAULT_ARCHITECTURE


def pipeline(arch: str, block: tuple[int, ...] = ()) -> list[ModulePass]:
    return [*module_passes(arch, block), *kernel_passes(arch)]


def module_passes(arch: str, block: tuple[int, ...] = ()) -> list[ModulePass]:
    """The first half of the pipeline, in which a kernel's launches may change with the kernel."""
    return [
        Simplify(),
        FuseNearest(),
        FuseReductions(),
        FoldSlices(),
        NormalizeCopies(),
        SelectHostProviders(arch),
        ExpandHostProviders(arch),
        PropagateFacts(),
        LaunchShape(arch, block),
        CountStages(arch),
        OverlapProducts(arch),
        LowerRings(arch),
        LowerTurns(arch),
        NarrowSums(),
        SelectProviders(arch),
        ExpandProviders(arch),
        LowerGrid(),
        StageStores(arch),
    ]


def kernel_passes(arch: str) -> list[ModulePass]:
    """The second half of the pipeline, which each kernel can go through by itself."""
    return [
        LowerTiles(arch),
        ExpandMath(),
        PlanStorage(arch),
        LowerGroups(arch),
        Simplify(),
        InferAlignment(),
        UnrollLoops(),
    ]


@dataclass(frozen=True)
class Compile(ModulePass):
    """Runs the whole pipeline, and notes the architecture on the module for the back ends."""

    name = "compile"

    arch: str = DEFAULT_ARCHITECTURE
    block: tuple[int, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in pipeline(self.arch, self.block):
            each.apply(ctx, op)
        op.attributes["kernel.arch"] = StringAttr(self.arch)


ALL_PASSES: tuple[type[ModulePass], ...] = (
    Compile,
    *dict.fromkeys(map(type, pipeline(DEFAULT_ARCHITECTURE))),
    CheckAccesses,
    CheckHostCode,
)
