"""`gp.nearest` at full size, with other libraries' arrays, and with the real driver's failures."""

import dataclasses

import pytest

import gpucoop as gp
from gpucoop.errors import DriverError
from gpucoop.runtime import gpu as runtime
from gpucoop.runtime import selection

pytestmark = pytest.mark.usefixtures("gpu")

PROVIDERS = ["wgmma", "mma", "unfused"]


@pytest.fixture
def whole_numbers(torch):
    return lambda *shape, dtype=torch.float16: torch.randint(-4, 5, shape, device="cuda").to(dtype)


@pytest.fixture
def check(torch):
    def check(found, x, centroids):
        """Whole numbers make float64 exact."""
        for rows, labels, distances in zip(
            *(each.split(2**15) for each in (x, *found)), strict=True
        ):
            a, b = rows.double(), centroids.double()
            exact = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
            least = exact.amin(1, keepdim=True)
            columns = torch.arange(len(b), device="cuda").expand_as(exact)
            assert torch.equal(labels.long(), columns.where(exact == least, len(b)).amin(1))
            assert torch.equal(distances.double(), least[:, 0])

    return check


LARGE = [
    (300_001, 1000, 128, "float16"),
    (300_001, 1000, 100, "bfloat16"),
    (2_000_001, 50, 32, "float16"),
    (100_001, 700, 777, "float16"),
    (100_001, 700, 200, "float32"),
    (50, 1_000_001, 128, "float16"),
    (50, 300_001, 70, "float32"),
]
# Long along one axis each, and yet small enough for racecheck.
MODERATE = [
    (70_001, 50, 32, "float16"),
    (50, 40_001, 128, "bfloat16"),
    (1001, 300, 777, "float16"),
    (1001, 300, 200, "float32"),
]


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    ("rows", "count", "features", "dtype"),
    [*(pytest.param(*case, marks=pytest.mark.heavy) for case in LARGE), *MODERATE],
)
def test_every_label_of_many(torch, whole_numbers, check, provider, rows, count, features, dtype):
    """Each block goes round its rings many times, which is where a race would show."""
    x, centroids = (whole_numbers(n, features, dtype=getattr(torch, dtype)) for n in (rows, count))
    for _ in range(3):
        check(gp.nearest(x, centroids, provider=provider), x, centroids)


def test_a_light_search_reuses_the_stages_of_its_ring(whole_numbers, check):
    """Its blocks take so many rows at once that the moderate case above fills only one stage."""
    x, centroids = whole_numbers(600_001, 32), whole_numbers(10, 32)
    check(gp.nearest(x, centroids), x, centroids)


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.huge
def test_over_2_to_the_31_rows(torch, plenty_of_memory, provider):
    period = torch.arange(7, device="cuda", dtype=torch.float16)[:, None]
    x = period.repeat(2**31 // 7 + 1000, 1)
    labels, _ = gp.nearest(x, period.flip(0), distances=False, provider=provider)
    assert bool((labels.view(-1, 7) == torch.arange(6, -1, -1, device="cuda")).all())


@pytest.mark.parametrize("provider", ["wgmma", "mma"])
@pytest.mark.huge
def test_over_2_to_the_31_centroids(torch, plenty_of_memory, provider):
    centroids = torch.zeros(2**31 + 1000, 1, device="cuda", dtype=torch.float16)
    centroids[2**31 + 5], centroids[-1], centroids[2**30 + 1] = 9, 9, -9
    x = torch.tensor([[8], [-8], [1]], device="cuda", dtype=torch.float16)
    labels, distances = gp.nearest(x, centroids, provider=provider)
    assert labels.tolist() == [2**31 + 5, 2**30 + 1, 0] and distances.tolist() == [1, 1, 1]


def test_the_workspace_comes_from_torch(torch, whole_numbers):
    x, centroids = (
        whole_numbers(4096, 64, dtype=torch.float32),
        whole_numbers(4096, 64, dtype=torch.float32),
    )
    out = gp.nearest(x, centroids)
    torch.cuda.reset_peak_memory_stats()
    gp.nearest(x, centroids, out=out)
    statistics = torch.cuda.memory_stats()
    taken = statistics["requested_bytes.all.peak"] - statistics["requested_bytes.all.current"]
    padding = taken - gp.explain(gp.nearest, x, centroids).workspace_bytes
    assert 0 <= padding < 64  # Each array is rounded up to 16 bytes.


def test_cupy_and_a_graph(torch, whole_numbers, check):
    cupy = pytest.importorskip("cupy")
    x, centroids = whole_numbers(5000, 128), whole_numbers(3000, 128)
    found = gp.nearest(cupy.from_dlpack(x), cupy.from_dlpack(centroids))
    assert isinstance(found.labels, cupy.ndarray)
    check(list(map(torch.from_dlpack, found)), x, centroids)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = gp.nearest(x, centroids)
    centroids.copy_(whole_numbers(3000, 128))
    graph.replay()
    check(found, x, centroids)


@pytest.fixture
def tamper(general_path, monkeypatch):
    """Changes the wgmma kernel on its way to the driver of a new device."""

    def tamper(change):
        load = runtime.load_function
        monkeypatch.setattr(selection, "_devices", {})
        monkeypatch.setattr(
            runtime,
            "load_function",
            lambda image: load(change(image) if b"wgmma" in image.code else image),
        )

    return tamper


@pytest.mark.hopper
def test_a_driver_that_is_too_old(whole_numbers, check, tamper):
    tamper(
        lambda image: dataclasses.replace(
            image, code=image.code.replace(b".version 8.0", b".version 99.0")
        )
    )
    x, centroids = whole_numbers(5000, 128), whole_numbers(3000, 128)
    with pytest.warns(RuntimeWarning, match="wgmma of tile.nearest is struck off.*PTX_VERSION"):
        check(gp.nearest(x, centroids), x, centroids)
    assert gp.explain(gp.nearest, x, centroids).provider == "mma"


@pytest.mark.hopper
def test_a_failed_lookup_unloads_the_module(whole_numbers, tamper, monkeypatch):
    unloaded, unload = [], runtime.cuda.cuModuleUnload
    monkeypatch.setattr(
        runtime.cuda, "cuModuleUnload", lambda module: (unloaded.append(module), unload(module))[1]
    )
    tamper(lambda image: dataclasses.replace(image, symbol="missing"))
    with pytest.raises(DriverError, match="CUDA_ERROR_NOT_FOUND"):
        gp.nearest(whole_numbers(5000, 128), whole_numbers(3000, 128))
    assert len(unloaded) == 1
