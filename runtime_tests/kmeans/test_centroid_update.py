"""The update alone, on labels that are given, at sizes for which the search would be slow."""

from unittest.mock import Mock

import numpy as np
import pytest
from clustering import means, unit

from gpucoop.jit.library import Runner, module_of
from gpucoop.ops.kmeans.buffers import device_copy, download
from gpucoop.ops.kmeans.points import Points
from gpucoop.ops.kmeans.update import add_rows, move_centroids, new_sums
from gpucoop.runtime.artifact import Options, compile_module
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.selection import device_for
from gpucoop.target import target_named


def updated(x, labels, centroids):
    device = device_for([])
    with device.call([], None) as call:
        runner = Runner(device, call)
        x, labels, centroids = (device_copy(runner, view_of(a)) for a in (x, labels, centroids))
        sums = new_sums(runner, *centroids.shape)
        moves = runner.allocate(centroids.shape[:2], np.float64)
        add_rows(runner, Points(x), labels, sums)
        move_centroids(runner, sums, centroids, moves, False)
        return download(runner, centroids), download(runner, moves)


@pytest.mark.parametrize(
    ("batches", "rows", "k", "features"),
    [(1, 30_001, 2, 4), (2, 5000, 4500, 4), (3, 301, 7, 1000), (1, 1, 1, 4)],
)
def test_skewed_clusters_with_unlabelled_rows(each_order, batches, rows, k, features):
    random = np.random.default_rng(0)
    x = random.normal(size=(batches, rows, features)).astype(np.float32)
    labels = random.integers(-1, k, (batches, rows), np.int32)
    labels[:, ::2] = k - 1
    x[labels < 0] = np.nan
    old = random.normal(size=(batches, k, features)).astype(np.float32)
    wanted = np.stack([means(*each) for each in zip(x, labels, old, strict=True)])
    is_used = np.stack([np.isin(np.arange(k), each) for each in labels])
    for _ in each_order():
        new, moves = updated(x, labels, old)
        np.testing.assert_allclose(new, wanted, rtol=1e-7)
        distances = np.where(is_used, ((wanted - old) ** 2).sum(-1), np.nan)
        np.testing.assert_allclose(moves, distances, rtol=1e-5)


@pytest.mark.parametrize("weight", [1e200, 1e-200])
def test_a_mean_direction_does_not_depend_on_the_weights_scale(device, weight):
    direction = np.arange(4.0)
    sums = weight * np.append(direction, 1).reshape(1, 1, 1, 5)
    arrays = sums, np.zeros((1, 1, 4), np.float32), np.zeros((1, 1))
    with (device := device_for([])).call([], None) as call:
        runner = Runner(device, call)
        sums, centroids, moves = (device_copy(runner, view_of(each)) for each in arrays)
        move_centroids(runner, sums, centroids, moves, True)
        np.testing.assert_allclose(download(runner, centroids)[0, 0], unit(direction), rtol=1e-7)


def test_map_coordinates_are_summed_without_loss(device):
    noise = np.random.default_rng(0).normal(0, 1e-3, (1, 100_000, 4))
    x = (np.array([48.8566, 2.3522, 5_411_000.5, -452_000.25]) + noise).astype(np.float32)
    new, _ = updated(x, np.zeros((1, 100_000), np.int32), np.zeros((1, 1, 4), np.float32))
    np.testing.assert_array_equal(new[0, 0], x[0].mean(0, np.float64).astype(np.float32))


@pytest.mark.parametrize(("k", "features"), [(2, 128), (1024, 128), (100_000, 2), (50, 1000)])
def test_many_rows(gpu, k, features):
    random, rows = np.random.default_rng(0), 2**25 // max(features, 16) + 3
    x = (random.random((rows, features), np.float32) + 1).astype(np.float16)
    labels = (random.random(rows) ** 4 * k).astype(np.int32)
    sums = np.stack([np.bincount(labels, column, k) for column in x.T], 1)
    wanted = sums / np.maximum(np.bincount(labels, minlength=k), 1)[:, None]
    new, _ = updated(x[None], labels[None], np.zeros((1, k, features), np.float16))
    np.testing.assert_allclose(new[0], wanted, rtol=2**-10)


def test_aligned_rows_are_read_16_bytes_at_a_time_on_the_oldest_gpu():
    runner, x = Mock(), view_of(np.zeros((1, 9, 128), np.float16))
    runner.allocate = lambda shape, dtype: view_of(np.empty(shape, dtype))
    add_rows(runner, Points(x), runner.allocate((1, 9), np.int32), new_sums(runner, 1, 2, 128))
    kind, _ = runner.run.call_args.args
    (kernel,) = compile_module(*module_of(kind), Options(target_named("sm_75"))).kernels
    assert b"ld.global.v4.b32" in kernel.code and b"ld.global.b16" not in kernel.code
