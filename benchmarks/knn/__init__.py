"""`gp.knn` beside flashlib and torch."""

from benchmarks.knn import search

PARTS = {"targets": search.run_targets, "orders": search.run_orders, "others": search.run_others}
