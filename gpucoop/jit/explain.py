"""`gp.explain`: what a library call would do, without doing it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from gpucoop.dialects import text
from gpucoop.errors import InvalidTypeError
from gpucoop.jit.library import Kind, Runner, compiled, module_of
from gpucoop.runtime.device import Device, Program
from gpucoop.runtime.views import HOST, ArrayView, layout_of
from gpucoop.target import LINE_BYTES

Function = TypeVar("Function", bound=Callable[..., Any])

_explainers: dict[Callable[..., Any], Callable[..., "Explanation"]] = {}


@dataclass(frozen=True, repr=False)
class Explanation:
    provider: str | None
    """None if there is nothing to do."""
    refused: dict[str, str] = field(default_factory=dict)
    """Why each of these providers cannot serve, or would be slow."""
    workspace_bytes: int = 0
    """The most device memory that the call holds at once, besides its results."""
    staging_bytes: int = 0
    """The host memory that it packs data in."""
    copies: tuple[str, ...] = ()
    """The providers of the further copies that the call makes, in order."""
    ir: str = ""
    """The programs that the call runs, which `gpucoop-opt` accepts."""
    trees: dict[str, int] = field(default_factory=dict)
    """Of a column: each distinct tree, after its provider, and how many chunks have it."""

    def __repr__(self) -> str:
        lines = [f"provider: {self.provider or 'none, as there is nothing to do'}"]
        lines += [
            f"{count:,} chunk{'s' * (count != 1)}, {tree}" for tree, count in self.trees.items()
        ]
        lines += [f"further copies: {', '.join(self.copies)}"] * bool(self.copies)
        lines += [f"workspace: {self.workspace_bytes:,} bytes"]
        lines += [f"staging: {self.staging_bytes:,} bytes"] * bool(self.staging_bytes)
        return "\n".join(lines + [f"not {name}: {why}" for name, why in self.refused.items()])


def explain(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Explanation:
    """Tell which provider a library call would use, why no other, and what memory it would take.

    It raises what the call would raise for its arguments, and reads and writes none of the arrays.
    A column's bytes do go to the device, as in its first call.
    """
    if inspect.ismethod(function) and function.__func__ in _explainers:
        return explain(function.__func__, function.__self__, *arguments, **keywords)
    if not callable(function) or function not in _explainers:
        names = ", ".join(f"gp.{each.__qualname__}" for each in _explainers)
        raise InvalidTypeError(
            f"explain takes {names} and then its arguments; got {function!r}. "
            "For a kernel, read kernel.compile(...).remarks"
        )
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        raise InvalidTypeError(f"gp.{function.__qualname__}: {error}") from None
    return _explainers[function](*arguments, **keywords)


def explains(function: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register the explainer of a library call. It takes the call's arguments."""

    def register(explainer: Function) -> Function:
        _explainers[function] = explainer
        return explainer

    return register


class _Owner:
    """Lives as long as any view of an allocation."""


class Rehearsal(Runner):
    """Runs the very host code of a call with all work left out, and counts what it allocates."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._kinds: list[Kind] = []
        self._held: WeakKeyDictionary[_Owner, int] = WeakKeyDictionary()
        self._lowest = 2**60  # No memory lies near here, so what is allocated overlaps nothing.
        self._peak = self._staging = 0

    def allocate(self, shape: tuple[int, ...], dtype: Any, on_host: bool = False) -> ArrayView:
        layout, owner = layout_of(dtype, shape), _Owner()
        self._held[owner] = 0 if on_host else layout.high
        self._peak = max(self._peak, sum(self._held.values()))
        self._staging += layout.high if on_host else 0
        self._lowest = self._lowest - layout.high & -LINE_BYTES
        return ArrayView.of(self._lowest, layout, HOST if on_host else 0, owner)

    def run(self, kind: Kind, arguments: Sequence[Any]) -> None:
        def skip(*arguments: Any) -> bytes:
            return b""

        artifact = compiled(kind, self.device)
        services = self.device.services._replace(memcpy=skip, pack=skip, clear=skip, encode=skip)
        program = Program(artifact, [skip] * len(artifact.kernels), services)
        program.main(None, self.allocate, *arguments)
        self._kinds.append(kind)

    def explanation(self, op_name: str, prefer: str | None = None) -> Explanation:
        """It is about the first op of that name, or the first that has the preferred provider."""
        kinds = dict.fromkeys(self._kinds)
        remarks = [
            each for kind in self._kinds for each in compiled(kind, self.device).host_remarks
        ]
        named = [n for n, each in enumerate(remarks) if each.subject.startswith(op_name)]
        if not named:
            return Explanation(None)
        at = min(named, key=lambda n: remarks[n].choice != prefer)
        first = remarks[at]
        return Explanation(
            provider=first.choice,
            refused=dict(first.refused),
            workspace_bytes=self._peak,
            staging_bytes=self._staging,
            copies=tuple(
                each.choice
                for each in remarks[:at] + remarks[at + 1 :]
                if each.subject.startswith("copy.")
            ),
            ir="// -----\n".join(text.to_text(module_of(kind)[0]) for kind in kinds),
        )
