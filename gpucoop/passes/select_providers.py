"""The `select-providers` pass."""

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from gpucoop.dialects import kernel
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.remarks import strings_to_attribute
from gpucoop.passes.rewriting import TargetPass
from gpucoop.passes.shared_layout import declared_bytes
from gpucoop.providers import has_providers, providers_for
from gpucoop.providers.provider import Provider
from gpucoop.target import Target


@dataclass(frozen=True)
class SelectProviders(TargetPass):
    """Writes on each high-level op the provider that will implement it, and why others cannot.

    A `provider` that is already there is forced: it is an error if it cannot serve.
    """

    name = "select-providers"

    def apply_to(self, function: kernel.FuncOp) -> None:
        free_bytes = self.target.shared_bytes - declared_bytes(function)
        for op in filter(has_providers, function.walk()):
            select(op, self.target, free_bytes)


def select(op: Operation, target: Target, free_bytes: int) -> Provider[Any]:
    providers = {provider.name: provider for provider in providers_for(op)}
    refused = {
        name: reason
        for name, provider in providers.items()
        if (reason := _refusal(provider, op, target, free_bytes))
    }
    if isinstance(forced := op.attributes.get("provider"), StringAttr):
        name = forced.data
        if name not in providers:
            raise error_at(op, f"the provider is one of {', '.join(providers)}; got {name!r}")
        if name in refused:
            raise error_at(op, f"the provider {name} cannot serve here: {refused[name]}")
    elif not (name := next((each for each in providers if each not in refused), "")):
        reasons = "".join(f"\n  not {each}: {reason}" for each, reason in refused.items())
        raise error_at(op, f"no provider can serve {op.name} here:{reasons}")
    op.attributes["provider"] = StringAttr(name)
    op.attributes["refused"] = strings_to_attribute(refused)
    return providers[name]


def _refusal(provider: Provider[Any], op: Operation, target: Target, free_bytes: int) -> str | None:
    if reason := provider.refusal(op, target):
        return reason
    if (needed := provider.needs(op).shared_bytes) > max(free_bytes, 0):
        return f"it needs {needed} bytes of shared memory, and {max(free_bytes, 0)} are free"
    return None
