"""What the encodings and the library calls use of the kernel language. They import it lazily."""

from gpucoop.builder import atomic
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import array_at, shared_array
from gpucoop.builder.control import cond, unroll
from gpucoop.builder.coop.geometry import lane_mask
from gpucoop.builder.coop.groups import this_block, this_grid, this_warp
from gpucoop.builder.coop.scan import inclusive_sum
from gpucoop.builder.coop.scratch import scratch_array
from gpucoop.builder.coop.votes import ballot
from gpucoop.builder.instructions import shuffle
from gpucoop.builder.math import clamp, clz, maximum, minimum, popcount
from gpucoop.builder.reporting import check
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, cast, class_of, from_index, to_index
from gpucoop.builder.words import as_words, for_a_branch, funnel, regrouped

__all__ = [
    "Value", "array_at", "as_words", "atomic", "ballot", "cast", "check", "clamp", "class_of",
    "clz", "cond", "for_a_branch", "from_index", "func", "funnel", "inclusive_sum", "lane_mask",
    "maximum", "minimum", "popcount", "regrouped", "scratch_array", "select", "shared_array",
    "shuffle", "this_block", "this_grid", "this_warp", "to_index", "unroll",
]  # fmt: skip
