"""Benchmarks on a GPU. Each family checks its results, and times its peers in the same run."""
