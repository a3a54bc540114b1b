"""Launches whose blocks wait for each other, beside other work on a GPU."""

import pytest

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("gpu")


@gp.kernel
def running_totals(x, out):
    grid = coop.this_grid()
    for i in range(len(out)):
        total = coop.sum(grid, x[grid.rank()] + i)
        if grid.rank() == grid.count() - 1:
            out[i] = total


def wanted(torch, x, rounds):
    return x.sum() + len(x) * torch.arange(rounds, device="cuda")


@pytest.mark.heavy
def test_two_streams_do_not_share_workspace(torch):
    xs = [torch.randint(10**6, (40 * 128,), device="cuda") for _ in range(2)]
    outs = [torch.zeros(20, 500, dtype=torch.int64, device="cuda") for _ in range(2)]
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    torch.cuda.synchronize()
    for n in range(20):
        for x, out, stream in zip(xs, outs, streams, strict=True):
            running_totals[40, 128, stream](x, out[n])
    torch.cuda.synchronize()
    for x, out in zip(xs, outs, strict=True):
        assert (out == wanted(torch, x, 500)).all()


def test_a_graph_replays_the_largest_grid(torch):
    out = torch.zeros(3, dtype=torch.int64, device="cuda")
    blocks = running_totals.resident_blocks(out.clone(), out, block=256)
    x = torch.zeros(blocks * 256, dtype=torch.int64, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        running_totals[blocks, 256](x, out)
    for _ in range(3):
        x.random_(10**6)
        graph.replay()
        assert torch.equal(out, wanted(torch, x, 3))
