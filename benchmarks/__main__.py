"""`python -m benchmarks FAMILY`: prints a report, and fails if a target is missed."""

import argparse
import importlib
import sys

from benchmarks.chart import CHART, chart
from benchmarks.page import write_report

FAMILIES = [
    "reduce",
    "collectives",
    "algorithms",
    "copy",
    "rms_norm",
    "tiles",
    "nearest",
    "knn",
    "decode",
    "fusion",
    "tables",
    "calls",
    "frameworks",
]
WITHOUT_GPU = ["compile_time"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("family", choices=FAMILIES + WITHOUT_GPU)
    parser.add_argument("--only", nargs="+", metavar="PART", help="run only these parts")
    parser.add_argument(
        "--write",
        action="store_true",
        help="put the table of targets in docs/performance.md, and redraw the chart",
    )
    options = parser.parse_args()
    if options.only and options.write:
        parser.error("--write needs every part")
    try:
        from benchmarks.report import Report

        parts = importlib.import_module(f"benchmarks.{options.family}").PARTS
    except ImportError as error:
        sys.exit(f"the benchmarks need a GPU, nvcc, torch, Triton, CuPy and their peers: {error}")
    if unknown := set(options.only or ()) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}; got {', '.join(unknown)}")
    report = Report(needs_gpu=options.family not in WITHOUT_GPU)
    for name in options.only or parts:
        parts[name](report)
    print(report.markdown())
    if options.write:
        write_report(options.family, report.summary())
        CHART.write_text(chart())
    sys.exit(0 if report.meets_targets else 1)


if __name__ == "__main__":
    main()
