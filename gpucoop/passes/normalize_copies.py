"""The `normalize-copies` pass."""

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gpucoop.dialects import copy
from gpucoop.dialects.walks import find_ops
from gpucoop.passes.rewriting import replace


@dataclass(frozen=True)
class NormalizeCopies(ModulePass):
    """Rewrites each copy to the fewest axes that mean the same, and writes its `traits` on it.

    What the types leave open becomes a check in the copy's place. An empty copy is removed.
    """

    name = "normalize-copies"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in find_ops(op, copy.StridedOp):
            if each.promises is None:
                # Like a family's providers, this is imported when its op is first met.
                from gpucoop.providers.copy.normal_form import check_and_normalize

                replace(each, partial(check_and_normalize, each))
