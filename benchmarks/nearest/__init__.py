"""The nearest-centroid search and k-means, beside flashlib, flash-kmeans and torch."""

from benchmarks.nearest import lloyd, search

PARTS = {
    "targets": search.run_targets,
    "features": search.sweep_features,
    "others": search.run_others,
    "accuracy": search.measure_accuracy,
    "lloyd": lloyd.run,
    "call": search.warm_call,
}
