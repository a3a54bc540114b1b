"""The registers, spills and occupancy that `compile` tells."""

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop
from gpucoop.jit import resources
from gpucoop.runtime.selection import device_for

X = np.zeros(256, np.float32)


@gp.kernel
def looks_up(x, items: gp.Const, shared: gp.Const, is_indexed: gp.Const):
    block = coop.this_block()
    own, spare = coop.load(block, x, items), gp.shared_array(shared, gp.uint8)
    spare[block.rank() % shared] = 1
    block.sync()
    x[block.rank()] = own[gp.int32(x[0])] if is_indexed else sum(own) * spare[0] + max(own)


def test_local_memory_is_told_with_advice(ptxas):
    (lean,), (spilling,) = (
        looks_up.compile(X, 40, 100_000, each, block=64).resources for each in (False, True)
    )
    assert (lean.spilled_bytes, lean.warnings, lean.blocks, lean.occupancy) == (
        0,
        (),
        2,
        128 / 2048,
    )
    assert (
        spilling.spilled_bytes == 160 and "index a ThreadData by constants" in spilling.warnings[0]
    )
    assert 8 <= lean.registers <= 255


def test_nothing_is_told_without_ptxas_or_that_gpu(monkeypatch):
    monkeypatch.setattr(resources, "find_ptxas", lambda: None)
    assert looks_up.compile(X, 1, 16, False, block=32, arch="sm_75").resources == ()


@pytest.mark.parametrize(
    ("items", "shared", "threads"), [(1, 16, 32), (1, 16, 672), (100, 16, 160), (4, 37_900, 96)]
)
@pytest.mark.hopper
def test_the_occupancy_is_the_drivers(gpu, monkeypatch, items, shared, threads):
    monkeypatch.setattr(resources, "find_ptxas", lambda: None)
    arguments, device = (X, items, shared, False), device_for(())
    (told,) = looks_up.compile(*arguments, block=threads, arch=device.target.name).resources
    assert told.blocks * device.processors == looks_up.resident_blocks(*arguments, block=threads)
