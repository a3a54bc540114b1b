"""`gp.algorithms` beside CUB's device-wide algorithms, torch and CuPy."""

from benchmarks.algorithms import jobs

PARTS = {"targets": jobs.run_targets, "sizes": jobs.run_sizes, "orders": jobs.run_orders}
