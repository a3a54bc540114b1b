"""The `expand-providers` pass."""

from dataclasses import dataclass
from functools import partial

from gpucoop.dialects import kernel
from gpucoop.dialects.remarks import add_remark, strings_from_attribute
from gpucoop.passes.rewriting import GroupPass, replace
from gpucoop.passes.select_providers import Selector
from gpucoop.providers import has_providers


@dataclass(frozen=True)
class ExpandProviders(GroupPass):
    """Replaces each high-level op with its provider's code, until none is left.

    The ops that providers emit are selected for in turn. Each choice stays as a remark.
    """

    name = "expand-providers"

    def apply_to(self, function: kernel.FuncOp) -> None:
        selector = Selector(function, self.target)
        while pending := list(filter(has_providers, function.walk())):
            for op in pending:
                provider = selector.select(op)
                subject = f"{op.name} on {op.operands[0].type}"
                refused = strings_from_attribute(op.attributes["refused"])
                add_remark(op, subject, provider.name, refused)
                replace(op, partial(provider.emit, op))
