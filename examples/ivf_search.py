"""An inverted-file index: k-means sorts the corpus into lists, and a query scans the nearest few.

Building and searching are one program each, and neither waits for the device.
"""

from typing import NamedTuple

import numpy as np

import gpucoop as gp
from gpucoop import algorithms, coop

THREADS, LANES = 256, 8
"""Of a block, which takes one query; and of a group, which measures one distance."""
FEATURES = 32


class Index(NamedTuple):
    centroids: gp.Array
    vectors: gp.Array
    """The corpus, list after list."""
    rows: gp.Array
    """Where each of those vectors was in the corpus."""
    ends: gp.Array
    """Of each list, after that of the vectors that are not finite, which come first."""


@gp.kernel
def gather(corpus, rows, vectors):
    for feature in range(gp.thread_idx.x, corpus.shape[1], gp.block_dim.x):
        vectors[gp.block_idx.x, feature] = corpus[rows[gp.block_idx.x], feature]


@gp.program
def build(corpus, lists, iterations=10):
    centroids, labels, _ = gp.kmeans(corpus, lists, max_iter=iterations)
    rows, vectors = algorithms.argsort(labels), gp.empty_like(corpus)
    gather[len(corpus), gp.WARP_SIZE](corpus, rows, vectors)
    ends = algorithms.scan(algorithms.histogram(labels, lists + 1, map=lambda label: label + 1))
    return Index(centroids, vectors, rows, ends)


@gp.func
def squared_distance(lanes, first, second):
    total = gp.float32(0)
    for feature in range(lanes.rank(), len(first), lanes.count()):
        total += (gp.float32(first[feature]) - gp.float32(second[feature])) ** 2
    return coop.sum(lanes, total)


@gp.kernel
def scan_lists(index, queries, probes, indices, distances):
    """A tile has the best k so far, and then new vectors. NaN fills it, and is sorted last."""
    block, lanes, query = coop.this_block(), coop.this_warp().group_by(LANES), gp.block_idx.x
    keys, places = gp.shared_array(THREADS, gp.float32), gp.shared_array(THREADS, gp.int64)
    key, place, k = gp.float32(gp.math.nan), gp.int64(-1), indices.shape[1]
    for probe in probes[query]:
        first, end = (index.ends[probe], index.ends[probe + 1]) if probe >= 0 else (0, 0)
        for start in range(first, end, THREADS - k):
            count = min(end - start, THREADS - k)
            for n in range(block.rank() // LANES, count, THREADS // LANES):
                keys[n] = squared_distance(lanes, queries[query], index.vectors[start + n])
                places[n] = index.rows[start + n]
            block.sync()
            if 0 <= block.rank() - k < count:
                key, place = keys[block.rank() - k], places[block.rank() - k]
            (key,), (place,) = coop.merge_sort_pairs(block, [key], [place])
            block.sync()
    if block.rank() < k:
        indices[query, block.rank()], distances[query, block.rank()] = place, key


@gp.program
def search(index, queries, k, probed):
    """The indices and the squared distances of the best `k` in each query's nearest lists."""
    assert 1 <= k <= THREADS // 2, f"k is from 1 to {THREADS // 2}; got {k}"
    probes = gp.knn(queries, index.centroids, probed).indices
    indices, distances = [gp.empty((len(queries), k), each) for each in (gp.int64, gp.float32)]
    scan_lists[len(queries), THREADS](index, queries, probes, indices, distances)
    return indices, distances


@gp.kernel
def draw_points(points, clusters, seed):
    """Normal noise around one of some normal centres."""
    row, feature, features = gp.block_idx.x, gp.thread_idx.x, gp.block_dim.x
    centre = gp.random.normal(0, row % clusters * features + feature)
    points[row, feature] = centre + gp.random.normal(seed, row * features + feature)


@gp.program
def clustered(rows, clusters, seed):
    """Stands in for your vectors. A program without array arguments gives device arrays."""
    points = gp.empty((rows, FEATURES), gp.float16)
    draw_points[rows, FEATURES](points, clusters, seed)
    return points


def recall(found, exact):
    """The share of the true neighbours that were found. Only these come to the host."""
    pairs = zip(np.asarray(found), np.asarray(exact), strict=True)
    return np.mean([np.isin(wanted, own).mean() for own, wanted in pairs])


def main(rows=1000):
    """The simulator takes seconds for so few rows. On a GPU, try millions."""
    lists = round(rows**0.5)
    corpus, queries = clustered(rows, 4 * lists, 1), clustered(20, 4 * lists, 2)
    index, exact = build(corpus, lists), gp.knn(queries, corpus, 10).indices
    for probed in 1, 4, min(lists, 2048):
        found, _ = search(index, queries, 10, probed)
        print(f"{probed} of {lists} lists: recall at 10 is {recall(found, exact):.2f}")
    assert recall(found, exact) > 0.99  # With every list, only rounding can differ.


if __name__ == "__main__":
    main()
