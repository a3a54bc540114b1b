"""The `fuse-nearest` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import is_side_effect_free

from gpucoop.builder.arrays import array_of
from gpucoop.builder.host import require
from gpucoop.dialects import host
from gpucoop.dialects.arrays import may_overlap
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.tile.searches import NearestOp, PairwiseOp, RowArgminOp
from gpucoop.dialects.walks import find_ops
from gpucoop.passes.rewriting import before


@dataclass(frozen=True)
class FuseNearest(ModulePass):
    """Makes one `tile.nearest` of a `tile.pairwise` and the `tile.row_argmin` of its scores.

    The scores must be an allocation that nothing else uses, which then goes away. Between the two
    ops nothing may write memory, and the results must lie apart from the inputs. Where that is not
    so, or a provider is forced, a remark says why the ops stay. The fused op has the guarantee
    of docs/nearest.md; `provider = "fma"` on the product keeps that one's rounding.
    """

    name = "fuse-nearest"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        hosts = (each for each in op.ops if each.dialect_name() == "func")
        for argmin in [each for one in hosts for each in find_ops(one, RowArgminOp)]:
            users = (use.operation for use in argmin.scores.uses)
            product = next((each for each in users if _writes(each, argmin.scores)), None)
            if not isinstance(product, PairwiseOp):
                continue
            if reason := _why_not_fused(product, argmin):
                add_remark(argmin, f"{product.name} and {argmin.name}", "apart", {"fused": reason})
            else:
                _fuse(product, argmin)


def _writes(op: Operation, scores: SSAValue) -> bool:
    return isinstance(op, PairwiseOp) and op.scores is scores


def _why_not_fused(product: PairwiseOp, argmin: RowArgminOp) -> str | None:
    scores = argmin.scores
    if not isinstance(scores.owner, host.AllocOp) or len(list(scores.uses)) != 2:
        return "the scores are not an allocation that only these two use"
    if product.provider or argmin.provider:
        return "a provider is forced"
    between = product.next_op
    while between is not None and (
        is_side_effect_free(between) or isinstance(between, host.AllocOp)
    ):
        between = between.next_op
    if between is not argmin:
        return "the argmin does not follow the product with nothing but arithmetic between them"
    if any(may_overlap(a, b) for a in argmin.operands[1:] for b in product.operands[:2]):
        return "a result may overlap an input"
    return None


def _fuse(product: PairwiseOp, argmin: RowArgminOp) -> None:
    allocation = argmin.scores.owner
    assert isinstance(allocation, host.AllocOp)
    with before(argmin):
        _check_extents(allocation, product, argmin)
    operands = [product.x, product.centroids, argmin.labels, argmin.distances, None]
    fused = NearestOp.build(operands=operands, properties={"metric": product.metric})
    fused.largest, fused.tf32, fused.location = argmin.largest, product.tf32, argmin.location
    fused.unsigned_x, fused.unsigned_centroids = product.unsigned_x, product.unsigned_centroids
    Rewriter.replace_op(argmin, fused)
    Rewriter.erase_op(product)
    Rewriter.erase_op(allocation)


def _check_extents(allocation: host.AllocOp, product: PairwiseOp, argmin: RowArgminOp) -> None:
    """Check the shape of the scores, since a wrong one is an error when fused too."""
    given = array_of(allocation.result).shape
    wanted = *array_of(argmin.labels).shape, array_of(product.centroids).shape[-2]
    for extent, other in zip(wanted, given, strict=True):
        require(extent == other, "the scores have the shape ", wanted, "; got ", given)
