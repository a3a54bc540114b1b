"""A capture survives whatever is dropped while it lasts."""

import gc
import threading

import pytest

import gpucoop as gp
from gpucoop import codec

pytestmark = [
    pytest.mark.usefixtures("gpu"),
    pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning"),
]


def as_garbage(*things):
    """Only the collector frees what is in a cycle."""
    cycle = [*things]
    cycle.append(cycle)


@pytest.mark.parametrize("which", ["default", "another", "captured"])
def test_a_result_is_dropped(torch, which):
    captured = torch.cuda.Stream()
    stream = {"default": 0, "another": torch.cuda.Stream(), "captured": captured}[which]
    x = torch.zeros(8, device="cuda")
    held = [codec.sequence(0, 1, 4096, gp.int32).decode(stream=stream)]
    gp.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=captured):
        x.add_(1)
        held.clear()
        x.add_(1)
    graph.replay()
    graph.replay()
    gp.synchronize()
    assert x.tolist() == [4] * 8


def allocate_in_another_thread():
    """Enough to set off a collection there."""
    count = 2 * gc.get_threshold()[0]
    thread = threading.Thread(target=lambda: [[] for _ in range(count)])
    thread.start()
    thread.join()


def nothing():
    pass


@pytest.mark.parametrize(
    ("meanwhile", "afterwards"),
    [(gc.collect, nothing), (allocate_in_another_thread, nothing), (nothing, gc.collect)],
)
def test_a_compile_finds_an_old_graph_in_the_garbage(torch, meanwhile, afterwards):
    x = torch.zeros(8, device="cuda")

    def two():
        meanwhile()
        return 2

    @gp.kernel
    def add(x):
        x[gp.thread_idx.x] += two()

    with torch.cuda.graph(old := torch.cuda.CUDAGraph()):
        x.add_(1)
    old.replay()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        x.add_(1)
        as_garbage(old)
        del old
        add[1, 8](x)
        afterwards()
    graph.replay()
    assert x.tolist() == [4] * 8
