"""The nearest-centroid search and k-means, beside flashlib, flash-kmeans and torch."""

from benchmarks.nearest import jobs, lloyd, search

PARTS = {
    "targets": search.run_targets,
    "features": search.sweep_features,
    "others": search.run_others,
    "hard": search.run_hard_data,
    "lloyd": lloyd.run,
    "jobs": jobs.run_times,
    "inertia": jobs.run_inertias,
}
