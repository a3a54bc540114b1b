"""Rings of swizzled stages, and rings that threads fill."""

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop, tile

SHAPE = 16, 64


@gp.kernel
def gather(x, origins, out, options: gp.Const):
    ring = coop.Ring(2, (SHAPE, x.dtype), **dict(options))

    def load(loaders):
        for origin in origins:
            ring.fill(x.tile(origin[0], origin[1], origin[2]))

    def store(group):
        for box in out:
            stage = ring.take(group)
            for i in range(group.rank(), box.size, group.count()):
                box[divmod(i, SHAPE[1])] = stage[divmod(i, SHAPE[1])]
            ring.release(group)

    gp.roles(load, store)


def check_gather(x, **options):
    origins = np.array([(0, 0, 0), (1, -5, -16), (1, 12, 48), (2, 0, 0), (0, 2**40, 0), (0, 3, 16)])
    gather[1, 128](x, origins, out := np.ones((6, *SHAPE), x.dtype), tuple(options.items()))
    padded = np.pad(x, [(0, 1), (99, 99), (99, 99)])
    for (batch, row, column), box in zip(origins, out, strict=True):
        np.testing.assert_array_equal(
            box, padded[batch, 99 + min(row, 50) :, 99 + column :][:16, :64]
        )


def numbered(dtype, length=80):
    return (np.arange(2 * 20 * length) % 251 + 1).reshape(2, 20, length).astype(dtype)


def test_tma_swizzles_each_panel(each_order):
    for _ in each_order():
        check_gather(numbered(np.float32), swizzled=True, warp=3)


@pytest.mark.parametrize(
    "x",
    [
        numbered(np.uint8, 82),
        numbered(np.float16)[..., :77],
        numbered(np.uint8, 77),
        np.asfortranarray(numbered(np.float32)),
        numbered(np.float64)[:, ::-1, ::2],
    ],
    ids=["even bytes", "ragged vectors", "bytes", "columns", "strided"],
)
def test_threads_take_any_array(each_order, x):
    for _ in each_order():
        check_gather(x, swizzled=x.itemsize == 2, copier="threads")


def test_threads_fill_on_sm_80(monkeypatch):
    monkeypatch.setenv("GPUCOOP_DEVICE", "sim:sm_80")
    check_gather(numbered(np.float32), copier="threads")


def test_a_stage_that_is_released_before_its_product_is_wrong(simulator, monkeypatch):
    @gp.kernel
    def hasty(a, out):
        block, ring = (
            coop.this_block(),
            coop.Ring(1, ((64, 16), a.dtype), swizzled=True, copier="threads"),
        )
        ring.fill(a.tile(0, 0))
        stage = ring.take(block)
        ring.release(block)
        ring.fill(a.tile(0, 0))
        tile.store(out, tile.matmul(block, stage, stage))
        ring.take(block)

    a, out = np.ones((64, 16), np.float16), np.zeros((64, 64))
    with pytest.raises(gp.DeviceError, match=r"(?s)data race.*tile\.matmul.*ring\.fill"):
        hasty[1, 128](a, out)
    monkeypatch.setenv("GPUCOOP_CHECK_RACES", "0")
    hasty[1, 128](a, out)
    assert np.isnan(out).any()


@pytest.mark.parametrize(
    ("options", "arch", "message"),
    [
        ({"copier": "dma"}, "sm_90a", "the copier is 'tma' or 'threads'; got 'dma'"),
        ({"copier": "threads"}, "sm_75", "that threads fill needs sm_80"),
        ({"warp": 4}, "sm_90a", "128 threads fill this ring; got the warp 4"),
    ],
)
def test_refusals(options, arch, message):
    x, origins = numbered(np.float32), np.zeros((1, 3), int)
    with pytest.raises(gp.Error, match=message):
        gather.compile(x, origins, x, tuple(options.items()), block=128, arch=arch)


@pytest.mark.parametrize("arrival", ["arrive", ""], ids=["by the copy", "by the thread"])
def test_a_phase_waits_for_the_copies_of_a_thread(run_on, arrival):
    slots, barriers = 'memref<4xf32, "shared">', 'memref<1xi64, "shared">'
    program = f"""
    kernel.func @k(%x: memref<4xf32>) block [1, 1, 1] {{
      %slots = kernel.shared : {slots}
      %barriers = kernel.shared : {barriers}
      %first = arith.constant 0 : index
      %last = arith.constant 3 : index
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %size = arith.constant 4 : i32
      nvvm.mbarrier_init %barriers[%zero], %one : {barriers}
      nvvm.cp_async 4 of %x[%last], %size to %slots[%first] : memref<4xf32> to {slots}
      nvvm.await_copies %barriers[%zero] {arrival} : {barriers}
      {"" if arrival else f"nvvm.mbarrier_arrive %barriers[%zero] : {barriers}"}
      nvvm.mbarrier_wait %barriers[%zero], %zero : {barriers}
      %item = memref.load %slots[%first] : {slots}
      memref.store %item, %x[%first] : memref<4xf32>
      kernel.return
    }}
    func.func @main(%x: memref<4xf32>) -> memref<4xf32> {{
      host.launch @k grid [1, 1, 1] (%x) : memref<4xf32>
      func.return %x : memref<4xf32>
    }}"""
    assert run_on(program, np.arange(4, dtype=np.float32))[0].tolist() == [3, 1, 2, 3]
