"""The `expand-providers` and `expand-host-providers` passes."""

import itertools
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from gpucoop.dialects import kernel
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.remarks import add_remark, strings_from_attribute
from gpucoop.dialects.walks import ops_in
from gpucoop.passes.rewriting import GroupPass, HostPass, before
from gpucoop.passes.select_providers import Selector
from gpucoop.providers import has_providers
from gpucoop.providers.provider import configuration_of
from gpucoop.target import Target

_MOST_NESTED = 6


@dataclass(frozen=True)
class ExpandProviders(GroupPass):
    """Replaces each high-level op with its provider's code, until none is left.

    The ops that providers emit are selected for in turn. Each choice stays as a remark.
    """

    name = "expand-providers"

    def apply_to(self, function: kernel.FuncOp) -> None:
        _expand_all(function, self.target)


@dataclass(frozen=True)
class ExpandHostProviders(HostPass):
    """Replaces each high-level op of a host function with kernels, workspace and launches."""

    name = "expand-host-providers"

    def apply_to(self, function: func.FuncOp, target: Target) -> None:
        _expand_all(function, target)


def _expand_all(function: Operation, target: Target) -> None:
    selector = Selector(function, target)
    for depth in itertools.count():
        if not (pending := list(filter(has_providers, ops_in(function)))):
            return
        if depth == _MOST_NESTED:
            raise error_at(pending[0], f"the providers left for {pending[0].name} only pass it on")
        for op in pending:
            provider = selector.select(op)
            subject = f"{op.name} on {op.operands[0].type}"
            refused = strings_from_attribute(op.attributes["refused"])
            known = _kernel_names(function)
            with before(op):
                results = provider.emit(op, target)
            added = _kernel_names(function)[len(known) :]
            how = refused, added, configuration_of(op)
            is_slow = provider.is_fallback(op, target) and bool(refused)
            add_remark(op, subject, provider.name, *how, configs=selector.configs, is_slow=is_slow)
            Rewriter.replace_op(op, [], results)


def _kernel_names(function: Operation) -> list[str]:
    around = function.parent.ops if function.parent else ()
    return [each.sym_name.data for each in around if isinstance(each, kernel.FuncOp)]
