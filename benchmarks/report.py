"""Collects a family's targets and tables, and renders them as Markdown."""

import platform
from collections.abc import Sequence


class Report:
    def __init__(self, *, needs_gpu: bool = True) -> None:
        self._needs_gpu = needs_gpu
        self._targets: list[list[str]] = []
        self._sections: list[str] = []
        self.meets_targets = True

    def at_least(self, case: str, measured: float, target: float) -> None:
        self._target(case, measured, f"at least {target:g}", measured >= target)

    def at_most(self, case: str, measured: float, target: float) -> None:
        self._target(case, measured, f"at most {target:g}", measured <= target)

    def _target(self, case: str, measured: float, target: str, is_met: bool) -> None:
        self.meets_targets &= is_met
        self._targets.append([case, target, f"{measured:.3g}" + ("" if is_met else " (missed)")])

    def table(self, title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        self._sections.append(f"### {title}\n\n{_table(header, rows)}")

    def summary(self) -> str:
        """The machine and the targets, which are what docs/performance.md holds."""
        targets = _table(["Figure", "Target", "Measured"], self._targets)
        return f"{_machine(self._needs_gpu)}\n\n{targets}"

    def markdown(self) -> str:
        return "\n\n".join([self.summary(), *self._sections])


def _machine(needs_gpu: bool) -> str:
    if not needs_gpu:
        return (
            f"Measured on one {platform.machine()} core, with Python {platform.python_version()}."
        )
    import torch

    return f"Measured on one {torch.cuda.get_device_name()}, with torch {torch.__version__}."


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
