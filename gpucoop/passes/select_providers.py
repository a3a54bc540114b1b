"""The `select-providers` and `select-host-providers` passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, StringAttr
from xdsl.ir import Attribute, Operation

from gpucoop.dialects import kernel
from gpucoop.dialects.attributes import to_attributes
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.remarks import (
    CONFIGS,
    UNAVAILABLE,
    strings_from_attribute,
    strings_to_attribute,
)
from gpucoop.dialects.walks import ops_in
from gpucoop.passes.rewriting import GroupPass, HostPass
from gpucoop.passes.shared_layout import declared_bytes
from gpucoop.providers import has_providers, providers_for
from gpucoop.providers.provider import Configuration, Provider, configuration_of
from gpucoop.target import Target


@dataclass(frozen=True)
class SelectProviders(GroupPass):
    """Writes on each high-level op the provider that will implement it, and why others cannot.

    A `provider` that is already there is forced: it is an error if it cannot serve. If the
    provider has configurations, the first goes into `config`, unless that names another of them.
    """

    name = "select-providers"

    def apply_to(self, function: kernel.FuncOp) -> None:
        _select_all(function, self.target)


@dataclass(frozen=True)
class SelectHostProviders(HostPass):
    """Writes on each high-level op of a host function its provider, as `select-providers` does."""

    name = "select-host-providers"

    def apply_to(self, function: func.FuncOp, target: Target) -> None:
        _select_all(function, target)


def _select_all(function: Operation, target: Target) -> None:
    selector = Selector(function, target)
    for op in filter(has_providers, ops_in(function)):
        selector.select(op)


class Selector:
    """Chooses for the ops of one function in turn, and counts the shared memory promised."""

    def __init__(self, function: Operation, target: Target) -> None:
        self._target = target
        declared = declared_bytes(function) if isinstance(function, kernel.FuncOp) else 0
        self._free_bytes = target.shared_bytes - declared
        module = function.parent_op() or function
        self._unavailable = strings_from_attribute(module.attributes.get(UNAVAILABLE))
        self._numbers = strings_from_attribute(module.attributes.get(CONFIGS))
        self.configs = 0
        """How many configurations the provider that was last chosen has listed."""
        self._promised: dict[Attribute | None, int] = {}

    def select(self, op: Operation) -> Provider[Any]:
        providers = {provider.name: provider for provider in providers_for(op)}
        refused = {
            name: why
            for name, each in providers.items()
            if (why := self._why_unsupported(each, op))
        }
        able = (each for name, each in providers.items() if name not in refused)
        slower = {each.name: why for each in able if (why := each.why_slow(op))}
        provider = providers[_choice(op, sorted(providers, key=slower.__contains__), refused)]
        slower.pop(provider.name, None)
        reasons = {name: why for name in providers if (why := (refused | slower).get(name))}
        op.attributes["provider"] = StringAttr(provider.name)
        op.attributes["refused"] = strings_to_attribute(reasons)
        listed = list(provider.configurations(op, self._target))
        first = int(self._numbers.get(f"{op.name} {provider.name}", 0)) % len(listed)
        _configure(op, provider.name, listed[first:] + listed[:first])
        self.configs = len(listed)
        needed, pool = provider.needs(op)
        self._promised[pool] = max(needed, self._promised.get(pool, 0))
        return provider

    def _why_unsupported(self, provider: Provider[Any], op: Operation) -> str | None:
        struck_off = self._unavailable.get(f"{op.name} {provider.name}")
        if reason := struck_off or provider.why_unsupported(op, self._target):
            return reason
        needed, pool = provider.needs(op)
        taken = sum(size for other, size in self._promised.items() if other != pool)
        if needed > (free := max(self._free_bytes - taken, 0)):
            return f"it needs {needed} bytes of shared memory, and {free} are free"
        return None


def _configure(op: Operation, provider: str, listed: Sequence[Configuration]) -> None:
    chosen = configuration_of(op) if "config" in op.attributes else listed[0]
    if chosen not in listed:
        raise error_at(op, f"the config of {provider} is one of {list(listed)} here; got {chosen}")
    if chosen:
        op.attributes["config"] = DictionaryAttr(to_attributes(chosen))


def _choice(op: Operation, names: list[str], refused: dict[str, str]) -> str:
    if isinstance(forced := op.attributes.get("provider"), StringAttr):
        name = forced.data
        if name not in names:
            raise error_at(op, f"the provider is one of {', '.join(names)}; got {name!r}")
        if name in refused:
            raise error_at(op, f"the provider {name} cannot serve here: {refused[name]}")
        return name
    for name in names:
        if name not in refused:
            return name
    reasons = "".join(f"\n  not {name}: {reason}" for name, reason in refused.items())
    raise error_at(op, f"no provider can serve {op.name} here:{reasons}")
