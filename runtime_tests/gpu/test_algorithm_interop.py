"""`gp.algorithms` on torch's tensors: in graphs, on a full GPU, and past 2^31 items."""

import pytest

import gpucoop as gp
from gpucoop import algorithms

pytestmark = pytest.mark.usefixtures("gpu")

HUGE = 2**31 + 12345


def test_a_graph_captures_a_count_that_stays_on_the_device(torch):
    x = torch.zeros(100_000, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kept, count = algorithms.select(x, lambda v: v > 0, out=torch.empty_like(x))
        ordered = algorithms.sort(x)
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert kept[:count].equal(x[x > 0]) and ordered.equal(x.sort().values)


@pytest.mark.heavy
@pytest.mark.parametrize("shape", [(2**26 + 5,), (2_000_000, 9), (300, 70_001)], ids=str)
def test_a_full_gpu_beside_torch(torch, shape):
    x = torch.randn(shape, device="cuda")
    for _ in range(3):  # The third call takes the fast path.
        order = x.normal_().argsort(descending=True, stable=True)
        assert algorithms.argsort(x, True).equal(order)
        assert algorithms.topk(x, 7)[1].equal(order[..., :7])
        sums = algorithms.scan(x)
        assert sums.equal(algorithms.scan(x))
        torch.testing.assert_close(sums.double(), x.double().cumsum(-1), rtol=1e-5, atol=1e-2)


@pytest.mark.heavy
def test_runs_and_selections_of_a_full_gpu(torch):
    keys = (torch.rand(2**26 + 5, device="cuda") < 0.2).cumsum(0, dtype=torch.int32)
    found, wanted = algorithms.reduce_by_key(keys, 1), keys.unique_consecutive(return_counts=True)
    assert all(map(torch.equal, found, wanted))
    assert algorithms.select(keys, lambda v: v % 3).equal(keys[keys % 3 != 0])


@pytest.fixture
def huge(torch, plenty_of_memory):
    """Bytes that repeat every 251 items, so that each answer has a closed form."""
    return torch.arange(251, dtype=torch.uint8, device="cuda").repeat(HUGE // 251 + 1)[:HUGE]


def total_of(count):
    return count // 251 * (250 * 251 // 2) + sum(range(count % 251))


@pytest.mark.huge
def test_folds_past_32_bits(torch, huge):
    assert algorithms.reduce(huge, dtype=gp.int64) == total_of(HUGE)
    sums = algorithms.scan(huge, dtype=gp.int32)
    for place in 5, 2**31 - 1, 2**31, HUGE - 1:
        assert sums[place].item() % 2**32 == total_of(place + 1) % 2**32
    expected = [len(range(value, HUGE, 251)) for value in range(251)]
    assert algorithms.histogram(huge, 251).tolist() == expected


@pytest.mark.huge
def test_orders_past_32_bits(torch, huge):
    counts = [len(range(value, HUGE, 251)) for value in range(251)]
    ordered = algorithms.sort(huge)
    keys, lengths = algorithms.reduce_by_key(ordered, 1)
    assert keys.tolist() == list(range(251)) and lengths.tolist() == counts
    assert algorithms.searchsorted(ordered, keys + 1).equal(lengths.cumsum(0))
    del ordered, keys, lengths
    assert algorithms.select(huge, lambda v: v < 255).equal(huge)
    huge[-2] = 255
    assert algorithms.topk(huge, 2)[1].tolist() == [HUGE - 2, 250]
