"""Dask arrays with CuPy blocks, on two worker processes that share the GPU; and pickles."""

import pickle

import numpy as np
import pytest
from support import two_workers

import gpucoop as gp

pytestmark = pytest.mark.usefixtures("gpu")

K, FEATURES = 10, 32
ROWS = (3000, 0, 1, 4999, 2000)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def client(gpu):
    with two_workers(threads=2) as client:
        yield client


def test_cupy_blocks_on_a_cluster(cupy, client):
    pytest.importorskip("sklearn")
    da = pytest.importorskip("dask.array")

    def on_gpu(array):
        cut = da.from_array(array, (ROWS, *array.shape[1:]))
        return cut.map_blocks(cupy.asarray, meta=cupy.empty((0,) * array.ndim, array.dtype))

    def on_host(array):
        def download(block):
            assert type(block).__module__.startswith("cupy")
            return block.get()

        return array.map_blocks(download, meta=np.empty((0,) * array.ndim, array.dtype)).compute()

    random = np.random.default_rng(0)
    truth, centres = np.arange(sum(ROWS)) % K, random.normal(0, 4, (K, FEATURES))
    weights = random.uniform(0.5, 2, len(truth))
    for dtype in (np.float32, np.float16):
        rows = (centres[truth] + random.normal(0, 0.1, (len(truth), FEATURES))).astype(dtype)
        x, exact = on_gpu(rows).persist(), rows.astype(np.float64)

        labels, distances = map(on_host, gp.nearest(x, cupy.asarray(rows[:K])))
        np.testing.assert_array_equal(labels, truth)
        np.testing.assert_allclose(distances, np.square(exact - exact[truth]).sum(1), atol=0.02)

        model = gp.KMeans(K, init=rows[:K]).fit(x, sample_weight=on_gpu(weights))
        means = np.stack([np.average(exact[n::K], 0, weights[n::K]) for n in range(K)])
        np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-4)
        gaps = np.square(exact[:, None] - means).sum(2)
        assert model.inertia_ == pytest.approx(weights @ gaps.min(1), rel=1e-4)
        np.testing.assert_array_equal(on_host(model.labels_), truth)
        again = pickle.loads(pickle.dumps(model))
        np.testing.assert_array_equal(on_host(again.predict(x)), truth)
        np.testing.assert_allclose(on_host(again.transform(x)) ** 2, gaps, rtol=1e-4, atol=0.02)

        seeded = on_host(gp.KMeans(K, random_state=0).fit_predict(x))
        assert len(set(seeded[:K])) == K and (seeded.reshape(-1, K) == seeded[:K]).all()


def test_a_column_of_device_buffers_pickles_their_bytes(cupy):
    values = np.arange(9000, dtype=np.int32)
    column = gp.codec.frame(cupy.asarray(values)[::3], 5)[10:]
    column.decode()
    again = pickle.loads(stored := pickle.dumps(column))
    assert b"cupy" not in stored and len(stored) < values.nbytes / 3 + 1000
    np.testing.assert_array_equal(np.asarray(again.decode().values), values[30::3] + 5)
