"""`gp.knn` beside flashlib and torch."""

from benchmarks.knn import search

PARTS = {
    "targets": search.run_targets,
    "orders": search.run_orders,
    "types": search.run_types,
    "others": search.run_others,
}
