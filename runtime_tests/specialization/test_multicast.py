"""Rings whose tiles one block loads for its whole cluster."""

import numpy as np
import pytest
from support import aligned_copy, assemble, whole_numbers

import gpucoop as gp
from gpucoop import coop, tile
from gpucoop.providers import rings


def products(a, b, out, stages: gp.Const, options: gp.Const):
    """Each block multiplies its own rows of `a` by all of `b`, which lies transposed for wgmma."""
    ring = coop.Ring(
        stages, ((64, 16), a.dtype), ((16, 128), b.dtype), swizzled=True, **dict(options)
    )
    row = 64 * gp.block_idx.x

    def load(loaders):
        for k in range(0, len(b), 16):
            ring.fill(a.tile(row, k), b.tile(k, 0))

    def compute(role):
        sums = tile.full(role, (64, 128), 0.0)
        for _ in range(0, len(b), 16):
            left, right = ring.take(role)
            sums = tile.matmul(role, left, right.T, sums)
            ring.release(role)
        tile.store(out.tile(row, 0), sums)

    gp.roles(load, compute)


A, B = (aligned_copy(whole_numbers(shape, np.float16)) for shape in ((500, 140), (140, 128)))
MULTICAST = (("multicast", (1,)),)


def checked(blocks, stages, options=MULTICAST):
    kernel, out = gp.kernel(products, cluster=blocks), np.zeros((500, 128), np.float32)
    kernel[8, 128](A, B, out, stages, options)
    np.testing.assert_array_equal(out, A.astype(int) @ B.astype(int))
    return kernel.compile(A, B, out, stages, options, block=128)


@pytest.mark.parametrize(("blocks", "stages"), [(2, 3), (4, 2), (2, 1), (1, 2)])
@pytest.mark.sampled(4)
def test_each_block_gets_the_tile(each_order, blocks, stages):
    for _ in each_order():
        assert ("multicast::cluster" in checked(blocks, stages).ptx) == (blocks > 1)


def test_ptxas_takes_it(ptxas, tmp_path):
    kernel = gp.kernel(products, cluster=2)
    ptx = kernel.compile(A, B, np.zeros((500, 128), "f4"), 2, MULTICAST, block=128).ptx
    assert "0 bytes spill stores" in assemble(ptxas, ptx, "sm_90a", tmp_path)


@pytest.mark.exhaustive
def test_threads_load_for_their_own_block_and_say_so(device):
    remarks = checked(2, 2, (*MULTICAST, ("copier", "threads"))).remarks
    assert {"multicast": "it needs TMA"} in [each.refused for each in remarks]


@pytest.mark.exhaustive
def test_the_simulator_finds_a_stage_that_is_refilled_too_soon(
    simulator, nothing_compiled, monkeypatch
):
    monkeypatch.setattr(rings.Layout, "releases", 4)  # That is one block's warps.
    with pytest.raises(gp.DeviceError):
        checked(2, 2)


def test_the_simulator_finds_tiles_that_differ(simulator):
    with pytest.raises(gp.DeviceError, match="give different tiles"):
        checked(2, 2, (("multicast", (0, 1)),))


@pytest.mark.parametrize(
    ("positions", "message"),
    [((2,), "cannot multicast 2"), (1, "lists positions"), ((True,), "lists positions")],
)
def test_refusals(simulator, positions, message):
    with pytest.raises(gp.Error, match=message):
        checked(2, 2, (("multicast", positions),))
