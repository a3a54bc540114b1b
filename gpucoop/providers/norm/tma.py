"""RMSNorm by a persistent, warp-specialized kernel. docs/specialization.md walks through it."""

from typing import NamedTuple

from gpucoop.builder import control, host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop import reduce as coop
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.rings import Ring
from gpucoop.builder.coordinates import block_idx, grid_dim
from gpucoop.builder.dtypes import float32, int32
from gpucoop.builder.roles import roles
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value
from gpucoop.dialects.norm import RmsOp
from gpucoop.providers.norm.base import Norm, NormProvider
from gpucoop.providers.norm.extremes import is_in_range, normalize_rescaled
from gpucoop.providers.provider import Configuration
from gpucoop.rounding import ceil_divide, next_power_of_two
from gpucoop.target import WARP_SIZE, Target

_ITEMS = 32
_COMPUTE_THREADS = 512
_MOST_GROUPS = 8
_RING_BYTES = 64 * 1024
_LONGEST = _ITEMS * _COMPUTE_THREADS


class RowLayout(NamedTuple):
    warps: int
    """The warps of the group that takes a row."""
    rounds: int
    vector: int
    stages: int


@func
def rms_norm_tma(x: Array, weight: Array | None, out: Array, eps: Value, layout: RowLayout) -> None:
    warps, rounds, vector, stages = layout
    rows, length = x.shape[0], int32(x.shape[1]) // vector * vector
    ring = Ring(stages, (rounds * warps * 32 * vector, x.dtype))

    def load(loaders: Group) -> None:
        for row in range(block_idx.x, rows, grid_dim.x):
            ring.fill(x[row])

    def normalize(role: Group) -> None:
        group = role.group_by(warps)
        starts = [(round_ * group.count() + group.rank()) * vector for round_ in range(rounds)]
        inside = [min(start, length - vector) for start in starts]
        gains = [[1] * vector if weight is None else weight.load(i, vector) for i in inside]

        # The block's rows go to its groups in turn, as the stages do.
        first = block_idx.x + group.rank("role") * grid_dim.x
        for row in range(first, rows, group.count("role") * grid_dim.x):
            stage = ring.take(group)
            own = [[float32(item) for item in stage.load(i, vector)] for i in inside]
            ring.release(group)  # The next row can land while this one is worked on.

            squares = float32(0)
            for start, items in zip(starts, own, strict=True):
                squares += sum(item * item for item in items) if start < length else 0
            mean_square = coop.sum(group, squares) / float32(length) + float32(eps)
            if not is_in_range(mean_square):
                whole = x[row, :length]  # Keeping the length in 64 bits as well would spill.
                normalize_rescaled(group, whole, weight, out[row], eps, mean_square < 1)
                continue

            scale = math.rsqrt(mean_square)
            for start, items, gain in zip(starts, own, gains, strict=True):
                if start < length:
                    out.store((row, start), [items[i] * scale * gain[i] for i in range(vector)])

    roles(load, normalize)


def _layout(norm: Norm, stages: int) -> tuple[RowLayout, int]:
    """The layout of a row, and the number of groups in a block."""
    assert norm.longest is not None
    warps = next_power_of_two(ceil_divide(norm.longest, _ITEMS * WARP_SIZE))
    rounds = ceil_divide(norm.longest, warps * WARP_SIZE * norm.vector)
    groups = min(_COMPUTE_THREADS // (warps * WARP_SIZE), _MOST_GROUPS)
    return RowLayout(warps, rounds, norm.vector, stages), groups


class Tma(NormProvider):
    name = "tma"

    def why_unsupported(self, op: RmsOp, target: Target) -> str | None:
        norm = Norm(op)
        if not target.has_tma:
            return f"{target.name} has no TMA"
        if not norm.is_aligned:
            return "the rows are not known to start and end at multiples of 16 bytes"
        if norm.longest is None or norm.longest > _LONGEST:
            return f"rows may have more than {_LONGEST} elements, which registers cannot hold"
        return None

    def why_slow(self, op: RmsOp) -> str | None:
        return "plain is as fast or faster on every shape that has been measured"

    def configurations(self, op: RmsOp, target: Target) -> list[Configuration]:
        layout, groups = _layout(norm := Norm(op), stages=0)
        row_bytes = layout.rounds * layout.warps * WARP_SIZE * layout.vector * norm.x.dtype.itemsize
        per_group = min(max(_RING_BYTES // (groups * row_bytes), 1), 8)
        return [{"stages": groups * each} for each in range(per_group, 0, -1)]

    def launch(self, norm: Norm) -> None:
        (layout, groups), (rows, length) = _layout(norm, norm.config["stages"]), norm.x.shape
        shape = math.minimum(rows, host.processors()), groups * layout.warps * WARP_SIZE
        arguments = norm.x, norm.weight, norm.out, norm.eps, layout
        control.cond(length > 0, lambda: host.launch(rms_norm_tma, *shape, *arguments))
