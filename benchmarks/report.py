"""Collects a family's targets and tables, and renders them as its part of docs/performance.md."""

from collections.abc import Sequence

import torch


class Report:
    def __init__(self) -> None:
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

    def markdown(self) -> str:
        card = f"Measured on one {torch.cuda.get_device_name()}, with torch {torch.__version__}."
        targets = _table(["Figure", "Target", "Measured"], self._targets)
        return "\n\n".join([card, targets, *self._sections])


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
