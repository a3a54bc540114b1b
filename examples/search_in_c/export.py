"""Exports a search for main.c, into the folder that it is given."""

import sys

import numpy as np

import gpucoop as gp


@gp.program
def search(x, centroids):
    return gp.nearest(x, centroids, distances=False).labels


# Only their types, layouts and size classes count. Any number of rows will do later.
x, centroids = np.empty((100_000, 32), np.float32), np.empty((256, 32), np.float32)
print(search.export(sys.argv[1], x, centroids, arch=["sm_90a", "sm_80"]))
