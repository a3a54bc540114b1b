"""`gp.explain`: what a library call would do, without doing it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gpucoop.errors import InvalidTypeError
from gpucoop.runtime.artifact import Artifact
from gpucoop.runtime.device import Call, Program
from gpucoop.runtime.views import HOST, ArrayView, layout_of

Function = TypeVar("Function", bound=Callable[..., Any])

_explainers: dict[Callable[..., Any], Callable[..., "Explanation"]] = {}


@dataclass(frozen=True, repr=False)
class Explanation:
    provider: str | None
    """None if there is nothing to do."""
    refused: dict[str, str] = field(default_factory=dict)
    """Why each of these providers cannot serve, or would be slow."""
    workspace_bytes: int = 0
    """The device memory that the call allocates."""
    staging_bytes: int = 0
    """The host memory that it packs data in."""
    then: tuple[str, ...] = ()
    """The providers of the further ops that the call comes down to."""
    ir: str = ""
    """The programs that the call runs, which `gpucoop-opt` accepts."""

    def __repr__(self) -> str:
        lines = [f"provider: {self.provider or 'none, as there is nothing to do'}"]
        lines += [f"then: {', '.join(self.then)}"] * bool(self.then)
        lines += [f"workspace: {self.workspace_bytes:,} bytes"]
        lines += [f"staging: {self.staging_bytes:,} bytes"] * bool(self.staging_bytes)
        return "\n".join(lines + [f"not {name}: {why}" for name, why in self.refused.items()])


def explain(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Explanation:
    """Tell which provider a library call would use, why no other, and what memory it would take.

    It raises what the call would raise for its arguments, and moves no data.
    """
    if not callable(function) or function not in _explainers:
        names = ", ".join(f"gp.{each.__name__}" for each in _explainers)
        raise InvalidTypeError(
            f"explain takes {names} and then its arguments; got {function!r}. "
            "For a kernel, read kernel.compile(...).remarks"
        )
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        raise InvalidTypeError(f"gp.{function.__name__}: {error}") from None
    return _explainers[function](*arguments, **keywords)


def explains(function: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register the explainer of a library call. It takes the call's arguments."""

    def register(explainer: Function) -> Function:
        _explainers[function] = explainer
        return explainer

    return register


class Rehearsal(Call):
    """Runs the very host code of a call with all work left out, and counts what it allocates."""

    def __init__(self) -> None:
        self._bytes = {False: 0, True: 0}

    @staticmethod
    def load(artifact: Artifact) -> Program:
        def skip(*arguments: Any) -> None:
            pass

        return Program(artifact, [skip] * len(artifact.kernels), skip, skip)

    def allocate(self, shape: tuple[int, ...], dtype: Any, on_host: bool = False) -> ArrayView:
        layout = layout_of(dtype, shape)
        self._bytes[on_host] += layout.high
        return ArrayView.of(0, layout, HOST)

    def run(self, program: Program, arguments: Sequence[Any]) -> list[Any]:
        return program.main(None, self.allocate, *arguments)

    def explanation(self, artifacts: Sequence[Artifact], ir: str) -> Explanation:
        remarks = [remark for artifact in artifacts for remark in artifact.host_remarks]
        if not remarks:
            return Explanation(None)
        first, then = remarks[0], tuple(remark.choice for remark in remarks[1:])
        workspace, staging = self._bytes[False], self._bytes[True]
        return Explanation(first.choice, first.refused, workspace, staging, then, ir)
