"""The cases and the targets that the comparisons with CUB have in common."""

from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks.report import Report

ITEM_TYPES = ["f32", "i32"]
ITEM_COUNTS = [1, 2, 3, 4, 7, 8]


def report_targets(report: Report, subject: str, speedups: Sequence[float]) -> None:
    report.at_least(f"{subject}, geometric mean", geometric_mean(speedups), 1.0)
    report.at_least(f"{subject}, worst case", min(speedups), 0.9)
