"""Launches and compiles give back the device memory that they take."""

import gc
import math
import os

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop
from gpucoop.runtime.driver import call, cuda

pytestmark = pytest.mark.usefixtures("gpu")

# The driver may hold on to a few of the pieces in which it takes memory. Free memory is that of the
# whole GPU, so it says nothing while other workers run; the other checks hold even then.
SLACK_BYTES = math.inf if int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)) > 1 else 4 * 2**20


def adds(x, amount: gp.Const):
    x[0] += amount


@gp.kernel
def totals(x, out):
    total = coop.sum(coop.this_grid(), x[gp.thread_idx.x])
    if coop.this_grid().rank() == 0:
        out[0] += total


@pytest.fixture
def loaded(monkeypatch):
    """The modules that are loaded from now on, and not unloaded. Each is too small to show."""
    modules, load, unload = set(), cuda.cuModuleLoadDataEx, cuda.cuModuleUnload

    def cuModuleLoadDataEx(*arguments):
        status, module = load(*arguments)
        modules.add(int(module))
        return status, module

    def cuModuleUnload(module):
        modules.discard(int(module))
        return unload(module)

    monkeypatch.setattr(cuda, "cuModuleLoadDataEx", cuModuleLoadDataEx)
    monkeypatch.setattr(cuda, "cuModuleUnload", cuModuleUnload)
    gc.collect()
    gc.freeze()  # A collection would otherwise go through all of torch.
    yield modules
    gc.unfreeze()


def free_bytes(torch):
    gc.collect()
    gp.synchronize()
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]


def held_bytes(torch):
    """What this process has taken from torch and from the driver's pool."""
    pool = call(cuda.cuDeviceGetMemPool, torch.cuda.current_device())
    used = cuda.CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
    return torch.cuda.memory_allocated() + int(call(cuda.cuMemPoolGetAttribute, pool, used))


@pytest.mark.huge
def test_100_000_launches(torch):
    kernel, stream = gp.kernel(adds), torch.cuda.Stream()
    ones = torch.ones(32, dtype=torch.int64, device="cuda")
    counts = [torch.zeros(1, dtype=torch.int64, device="cuda") for _ in range(3)]
    torch.cuda.synchronize()

    def launch(rounds):
        for _ in range(rounds):
            for _ in range(5):
                kernel[1, 1](counts[0], 1)
            for _ in range(4):
                kernel[1, 1, stream](counts[1], 1)
            totals[2, 32](ones, counts[2])  # Each of these allocates workspace.
        for _ in range(rounds // 100):
            kernel[1, 1](np.zeros(1, np.int64), 1)  # Its copy is not in torch's memory.

    launch(500)
    before, held = free_bytes(torch), held_bytes(torch)
    launch(10_000)
    assert free_bytes(torch) >= before - SLACK_BYTES
    assert held_bytes(torch) <= held
    assert [each.item() for each in counts] == [5 * 10_500, 4 * 10_500, 64 * 10_500]


@pytest.mark.huge
def test_1000_compiles(torch, loaded):
    """Each amount makes a kernel of its own, which no cache has."""
    x, most, amounts = torch.zeros(1, dtype=torch.int64, device="cuda"), 0, range(100_000, 101_000)
    for amount in range(-20, 0):
        gp.kernel(adds)[1, 1](x, amount)
    before = free_bytes(torch)
    x.zero_()
    for amount in amounts:
        gp.kernel(adds)[1, 1](x, amount)
        most = max(most, len(loaded))
        if amount % 10 == 0:
            gc.collect()
    assert 0 < most < 50  # Though nothing has waited for the GPU.
    assert free_bytes(torch) >= before - SLACK_BYTES
    assert (x.item(), loaded) == (sum(amounts), set())


def test_a_graph_outlives_its_kernel(torch, loaded):
    x, kernel = torch.zeros(1, dtype=torch.int64, device="cuda"), gp.kernel(adds)
    kernel[1, 1](x, 10_000)
    gp.kernel(adds)[1, 1](x, 20_000)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kernel[1, 1](x, 10_000)
        gc.collect()
        gp.kernel(adds)[1, 1](x, 30_000)
        assert len(loaded) == 3
    del kernel
    free_bytes(torch)
    assert len(loaded) == 2
    graph.replay()
    assert x.item() == 70_000


def test_a_kernel_that_is_dropped_while_it_is_queued(torch, loaded):
    x, stream = torch.zeros(1, dtype=torch.int64, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for amount in (40_000, 50_000, 60_000):
            (kernel := gp.kernel(adds))[1, 1](x, amount)
            torch.cuda._sleep(200_000_000)
            kernel[1, 1](x, amount)
            del kernel
            gc.collect()
    free_bytes(torch)
    assert (x.item(), loaded) == (300_000, set())
