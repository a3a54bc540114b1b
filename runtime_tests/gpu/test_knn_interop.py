"""`gp.knn` at real sizes, where its samples, splits and queues are as users get them."""

import pytest

import gpucoop as gp

pytestmark = pytest.mark.usefixtures("gpu")


def whole_numbers(torch, *shape):
    return torch.randint(-4, 5, shape, device="cuda").half()


def wanted(x, corpus, k):
    """The distances of whole numbers are exact in float32, and often tied."""
    x, corpus = x.double(), corpus.double()
    distances = x.square().sum(1)[:, None] + corpus.square().sum(1) - 2 * x @ corpus.T
    values, indices = distances.sort(stable=True)
    return indices[:, :k].tolist(), values[:, :k].tolist()


@pytest.mark.parametrize(
    ("rows", "count", "features", "k"),
    [
        (3000, 200_000, 128, 10),
        (1000, 100_000, 200, 300),
        (7, 2_000_000, 64, 100),
        (700, 90_000, 520, 2048),
    ],
)
def test_large_searches(torch, rows, count, features, k):
    x, corpus = whole_numbers(torch, rows, features), whole_numbers(torch, count, features)
    for _ in range(3):  # The last takes the fast path.
        found = gp.knn(x, corpus, k)
    step = -(-rows // 40)
    assert tuple(each[::step].tolist() for each in found) == wanted(x[::step], corpus, k)


def test_a_graph_captures_it(torch):
    x, corpus = whole_numbers(torch, 20, 64), whole_numbers(torch, 50_000, 64)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        found = gp.knn(x, corpus, 5)
    for _ in range(2):
        x.copy_(whole_numbers(torch, 20, 64))
        graph.replay()
        assert tuple(each.tolist() for each in found) == wanted(x, corpus, 5)


def test_a_corpus_on_the_host_never_takes_its_size_on_the_device(torch):
    x, corpus = whole_numbers(torch, 20, 64), whole_numbers(torch, 500_000, 64)
    expected, corpus = wanted(x, corpus, 5), corpus.cpu()
    torch.cuda.reset_peak_memory_stats()
    before, found = torch.cuda.memory_allocated(), gp.knn(x, corpus, 5, workspace_limit=2**23)
    assert torch.cuda.max_memory_allocated() - before < 2**23 + 2**16 < corpus.nbytes
    assert tuple(each.tolist() for each in found) == expected
