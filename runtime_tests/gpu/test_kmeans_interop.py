"""`gp.kmeans` and `gp.KMeans` with other libraries' arrays, streams and graphs."""

import pickle

import numpy as np
import pytest

import gpucoop as gp
from gpucoop.runtime.driver import cuda

pytestmark = pytest.mark.usefixtures("gpu")

BUSY_CYCLES = 2_000_000_000
K = 10


@pytest.fixture
def blobs(torch):
    def blobs(rows=5000, dtype=torch.float32):
        """Row `i` lies near the centre `i % K`."""
        torch.manual_seed(rows)
        centres = 4 * torch.randn(K, 32, device="cuda")
        return (centres.repeat(rows // K, 1) + 0.01 * torch.randn(rows, 32).cuda()).to(dtype)

    return blobs


@pytest.fixture
def check(torch):
    def check(x, centroids, labels, counts=None):
        centroids, labels = (torch.as_tensor(each, device="cuda") for each in (centroids, labels))
        assert (labels.view(-1, K) == labels[:K]).all() and len(labels.unique()) == K
        wanted = x.double().view(-1, K, x.shape[1]).mean(0).to(x.dtype)
        torch.testing.assert_close(centroids[labels[:K].long()].to(x.dtype), wanted)
        assert counts is None or counts.tolist() == [len(x) // K] * K

    return check


@pytest.mark.parametrize("precision", [None, "tf32"])
def test_the_results_are_of_the_inputs_library(torch, blobs, check, precision):
    cupy = pytest.importorskip("cupy")
    x = blobs()
    for given, kind in [(x, torch.Tensor), (cupy.from_dlpack(x), cupy.ndarray)]:
        result = gp.kmeans(given, K, max_iter=3, precision=precision)
        assert all(isinstance(each, kind) for each in result)
        check(x, *result)


def test_host_arrays_are_uploaded_once(torch, blobs, check, monkeypatch):
    x, sizes, upload = blobs(100_000), [], cuda.cuMemcpyHtoDAsync
    monkeypatch.setattr(cuda, "cuMemcpyHtoDAsync", lambda *a: sizes.append(a[2]) or upload(*a))
    check(x, *gp.kmeans(x.cpu().numpy(), K, tol=0.0))
    assert sizes == [x.nbytes]


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_it_keeps_to_a_given_stream_and_does_not_wait(torch, blobs, init):
    values, stream = blobs(), torch.cuda.Stream()
    x = torch.ones_like(values)
    wanted = gp.kmeans(values, K, init=init, max_iter=3)
    gp.kmeans(x, K, init=init, max_iter=3, stream=stream)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(BUSY_CYCLES)
        x.copy_(values)
    result = gp.kmeans(x, K, init=init, max_iter=3, stream=stream)
    assert not stream.query()
    stream.synchronize()
    torch.testing.assert_close(result.centroids, wanted.centroids)


@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine"])
def test_a_graph_captures_it_with_its_seeding(torch, blobs, metric):
    x = torch.zeros(2, 5000, 32, device="cuda", dtype=torch.float16)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = gp.kmeans(x, K, metric, max_iter=3)
    for rows in (10_000, 10_010):
        x.copy_(blobs(rows)[:10_000].view(x.shape))
        graph.replay()
        assert (result.counts == 500).all()
        torch.testing.assert_close(result.centroids, gp.kmeans(x, K, metric, max_iter=3).centroids)


def test_a_graph_refuses_a_tolerance_and_goes_on_capturing(torch, blobs, check):
    x = blobs()
    gp.kmeans(x, K, max_iter=3)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        with pytest.raises(ValueError, match="waits for the device, so no CUDA graph"):
            gp.kmeans(x, K, tol=0.0)
        result = gp.kmeans(x, K, max_iter=3)
    graph.replay()
    check(x, *result)


def test_explain_gives_what_torch_allocates(torch, blobs):
    x = blobs(50_000, torch.bfloat16)
    out = gp.kmeans(x, K, max_iter=3)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    gp.kmeans(x, K, max_iter=3, out=out)
    peak = torch.cuda.memory_stats()["requested_bytes.all.peak"] - before
    stated = gp.explain(gp.kmeans, x, K, max_iter=3, out=out).workspace_bytes
    assert stated == pytest.approx(peak, abs=256)  # Each allocation is padded to 16 bytes.


@pytest.mark.huge
def test_more_than_two_billion_rows(torch, plenty_of_memory):
    x = torch.ones(2**31 + 1000, 1, device="cuda", dtype=torch.float16)
    x[-500:] = 9
    centroids, labels, counts = gp.kmeans(x, 2, max_iter=1)
    low, high = labels[0].item(), labels[-1].item()
    assert centroids[[low, high], 0].tolist() == [1, 9]
    assert counts[[low, high]].tolist() == [2**31 + 500, 500]
    assert labels[-1000:].tolist() == [low] * 500 + [high] * 500


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_estimator_takes_tensors(torch, blobs, check, dtype):
    pytest.importorskip("sklearn")
    x = blobs(dtype=getattr(torch, dtype))
    model = gp.KMeans(K, init=x[:K]).fit(x, sample_weight=torch.full((len(x),), 2.0).cuda())
    model = pickle.loads(pickle.dumps(model))
    assert isinstance(model.init, np.ndarray) and model.cluster_centers_.dtype == np.float32
    check(x, model.cluster_centers_, model.labels_)
    assert model.predict(x).is_cuda and model.predict(x).tolist() == model.labels_.tolist()
    assert model.predict(x.cpu()).tolist() == model.labels_.tolist()
    wanted = torch.cdist(x.double(), torch.as_tensor(model.cluster_centers_).double().cuda())
    torch.testing.assert_close(model.transform(x), wanted.float())
    assert model.inertia_ == pytest.approx(2 * wanted.amin(1).square().sum().item(), rel=1e-4)
    x[7, 7] = torch.nan
    with pytest.raises(gp.Error, match="contains NaN"):
        model.predict(x)


def test_the_estimator_takes_integers_of_cupy(torch, blobs, check):
    pytest.importorskip("sklearn")
    cupy = pytest.importorskip("cupy")
    x = (100 * blobs()).int()
    model = gp.KMeans(K, random_state=0).fit(given := cupy.from_dlpack(x))
    labels = model.predict(given)
    assert isinstance(labels, cupy.ndarray)
    check(x.double(), model.cluster_centers_, labels)


def test_a_bad_weight_is_raised_later_and_a_graph_refills(torch):
    x, weights = torch.ones(100, 8, device="cuda"), torch.ones(100, device="cuda")
    x[:3] += torch.eye(3, 8, device="cuda")
    gp.kmeans(x, 4, init=x[-4:], weights=weights)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = gp.kmeans(x, 4, init=x[-4:], weights=weights)
    graph.replay()
    gp.synchronize()
    assert sorted(result.counts.tolist()) == [1, 1, 1, 97]
    weights[7] = -1
    graph.replay()
    with pytest.raises(gp.DeviceError, match=r"1e.100; got -1 for row 7"):
        gp.synchronize()
    with pytest.raises(gp.DeviceError, match=r"1e.100; got -1 for row 7"):
        gp.kmeans(x, 4, weights=weights)
        gp.synchronize()
