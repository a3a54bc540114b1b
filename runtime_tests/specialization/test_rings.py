"""Rings, with bulk and tensor loads."""

import itertools

import numpy as np
import pytest
from support import random_bits

import gpucoop as gp
from gpucoop import coop


def aligned(shape, dtype, skew=0):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = random_bits(np.uint8, size + 32)
    return memory[-memory.ctypes.data % 16 + skew :][:size].view(dtype).reshape(shape)


@gp.kernel
def added(x, y, out, stages: gp.Const, warps: gp.Const):
    ring = coop.Ring(stages, (256, x.dtype), (256, y.dtype))

    def load(role):
        for row in range(gp.block_idx.x, len(x), gp.grid_dim.x):
            ring.fill(x[row], y[row])

    def add(role):
        group, blocks = role.group_by(warps), gp.grid_dim.x
        first = gp.block_idx.x + group.rank("role") * blocks
        for row in range(first, len(x), group.count("role") * blocks):
            a, b = ring.take(group)
            for i in range(group.rank(), x.shape[1], group.count()):
                a[i] += b[i]
                out[row, i] = a[i]
            ring.release(group)

    gp.roles(load, add)


@pytest.mark.parametrize(("stages", "warps"), [(1, 8), (3, 8), (2, 4), (6, 4), (8, 1)])
def test_stages_go_round(each_order, stages, warps):
    for _, (rows, length) in itertools.product(each_order(), [(61, 256), (5, 48), (1, 0)]):
        x, y = aligned((rows, length), np.int32), aligned((rows, length), np.int8)
        added[2, 256](x, y, out := np.zeros_like(x), stages, warps)
        np.testing.assert_array_equal(out, x + y)


def test_the_arrival_counts_are_derived():
    x = aligned((4, 16), np.int32)
    remarks = added.compile(x, x, x, 4, 4, block=256).remarks
    assert "arrival counts 2 when full and 128 when empty" in str(remarks)


@gp.kernel
def gathered(x, origins, out, box: gp.Const, copier: gp.Const = "tma"):
    """Without roles, and with two stages held at once."""
    ring, block = coop.Ring(2, (box, x.dtype), copier=copier), coop.this_block()
    for pair in range(0, len(origins), 2):
        for n in gp.unroll(2):
            ring.fill(x.tile(*[origins[pair + n, axis] for axis in range(x.ndim)]))
        for n, tile in enumerate([ring.take(block), ring.take(block)]):
            for i in range(block.rank(), tile.size, block.count()):
                index = [i // int(np.prod(box[a + 1 :])) % box[a] for a in range(x.ndim)]
                out[pair + n, i] = tile[tuple(index)]
        ring.release(block)
        ring.release(block)


@pytest.mark.parametrize(
    ("shape", "box", "dtype"),
    [
        ((100,), (32,), np.int64),
        ((37, 48), (8, 32), np.uint8),
        ((1, 24), (3, 8), np.int16),
        ((5, 9, 20), (2, 4, 8), np.int32),
        ((2, 3, 2, 3, 8), (2, 2, 1, 2, 4), np.int32),
    ],
)
def test_tiles_have_zeros_where_they_stick_out(device, shape, box, dtype):
    x, unit = (
        aligned((*shape[:-1], shape[-1] + 16), dtype)[..., : shape[-1] - 1],
        16 // dtype().itemsize,
    )
    origins = np.random.default_rng(0).integers(-np.array(box), x.shape, (24, len(shape)))
    origins[:2] = 0
    origins[:, -1] = origins[:, -1] // unit * unit
    origins[1, 0] = 2**32  # As 32 bits, this would be inside.
    gathered[1, 96](x, origins, out := np.ones((24, np.prod(box)), dtype), box)
    padded = np.pad(x, [(side, side) for side in box])
    for origin, tile in zip(origins, out, strict=True):
        wanted = padded[tuple(slice(o + s, o + 2 * s) for o, s in zip(origin, box, strict=True))]
        np.testing.assert_array_equal(tile, wanted.ravel() if wanted.size else 0)


@pytest.mark.parametrize(
    ("x", "origin", "message"),
    [
        (aligned((4, 16), "i4", skew=4), 0, "starts at a multiple of 16 bytes"),
        (aligned((4, 17), "i4"), 0, "strides that are multiples of 16 bytes, .*got 68 on axis 0"),
        (aligned((4, 16), "i4")[::-1], 0, "not negative; got -64"),
        (aligned((4, 16), "i4").T, 0, r"contiguous along its last axis; got the strides \(1, 16\)"),
        (aligned((4, 16), "i4"), 3, "origin on the contiguous axis is a multiple of 4; got 3"),
        (aligned((0, 16), "i4"), 0, "from an empty array"),
    ],
)
def test_tiles_that_break_a_rule(device, x, origin, message):
    with pytest.raises(gp.Error, match=message):
        gathered[1, 32](x, np.full((2, 2), origin), np.zeros((2, 8), "i4"), (2, 4))


@pytest.mark.parametrize(
    "x", [aligned((4, 16), "i4", skew=4), aligned((4, 17), "i4"), aligned((4, 16), "i4").T]
)
@pytest.mark.sampled(3)
@pytest.mark.hopper
def test_by_default_threads_copy_what_tma_cannot(device, x):
    out = np.zeros((2, 8), "i4")
    arguments = x, np.zeros((2, 2), int), out, (2, 4), None
    gathered[1, 32](*arguments)
    assert (out == x[:2, :4].ravel()).all()
    assert "copier of a ring: threads\n  not tma:" in repr(gp.explain(gathered[1, 32], *arguments))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (aligned((2, 16), "i4", skew=8), "starts at a multiple of 16 bytes; got 8 more"),
        (aligned((1, 17), "i4"), "has a multiple of 16 bytes; got 68"),
        (aligned((2, 260), "i4"), "must fit the stage's array of 1024 bytes; got 1040"),
    ],
)
def test_a_bad_bulk_load_is_reported_and_spoils_nothing(device, x, message):
    good = aligned((2, 16), "i4")
    with pytest.raises(gp.DeviceError, match=rf"{message}(.|\n)*ring.fill"):
        added[1, 256](x, good, np.zeros(x.shape, "i4"), 2, 8)
    added[1, 256](good, good, out := np.zeros_like(good), 2, 8)
    np.testing.assert_array_equal(out, good + good)


@gp.kernel
def scripted(x, out, fills: gp.Const, script: gp.Const, stages: gp.Const = 1):
    ring = coop.Ring(stages, (128, x.dtype))

    def load(role):
        for row in gp.unroll(fills):
            ring.fill(x[row])

    def follow(role):
        for step in script.split():
            if step == "take":
                stage = ring.take(role)
            elif step == "read":
                out[role.rank()] = stage[role.rank()]
            else:
                ring.release(role)

    gp.roles(load, follow)


@pytest.mark.parametrize(
    ("fills", "script", "message"),
    [
        (1, "take release take", "deadlock: this waits for a stage that is never filled"),
        (2, "take", "deadlock: .* or released"),
        (2, "take release", "no thread has waited for this load"),
    ],
)
def test_the_simulator_names_a_misuse(simulator, fills, script, message):
    with pytest.raises(gp.DeviceError, match=rf"{message}(.|\n)*ring\.(fill|take|release)"):
        scripted[2, 128](aligned((2, 128), "i4"), np.zeros(128, "i4"), fills, script)


@pytest.mark.parametrize(
    ("fills", "script", "message"),
    [
        (2, "take take", "already holds all of its 1 stages"),
        (1, "take release release", "holds no stage to release"),
    ],
)
def test_a_miscounted_release_is_an_error_and_no_hang(device, fills, script, message):
    with pytest.raises(gp.DeviceError, match=message):
        scripted[2, 128](aligned((2, 128), "i4"), np.zeros(128, "i4"), fills, script)


def test_a_load_sees_what_the_block_stored_before(device):
    @gp.kernel
    def doubled(x):
        ring, block = coop.Ring(1, (128, x.dtype)), coop.this_block()
        for _ in range(20):
            block.sync()
            ring.fill(x)
            x[block.rank()] = 2 * ring.take(block)[127 - block.rank()]
            ring.release(block)

    wanted = (x := aligned(128, "u4")) << 20
    doubled[1, 128](x)
    np.testing.assert_array_equal(x, wanted)


def test_reading_a_released_stage_is_wrong_on_the_simulator(unchecked, monkeypatch):
    x, out = aligned((2, 128), "i4"), np.zeros(128, "i4")
    for order in ("ascending", "descending"):
        monkeypatch.setenv("GPUCOOP_THREAD_ORDER", order)
        scripted[1, 128](x, out, 2, "take read release take release")
        assert (out == x[0]).all()
        scripted[1, 128](x, out, 2, "take release read take release")
        assert (out != x[0]).any()


def test_reading_a_released_stage_is_a_race(simulator):
    x, out = aligned((2, 128), "i4"), np.zeros(128, "i4")
    with pytest.raises(gp.DeviceError, match=r"(?s)data race(?=.*ring\.fill)(?=.*= stage\[)"):
        scripted[1, 128](x, out, 2, "take release read take release")


def test_a_load_lands_only_when_it_is_waited_for(simulator):
    @gp.kernel
    def changes_the_source(x, out):
        ring, block = coop.Ring(1, (4, x.dtype)), coop.this_block()
        ring.fill(x)
        x[0] = 7
        out[0] = ring.take(block)[0]

    changes_the_source[1, 1](aligned(4, "i4"), out := np.zeros(1))
    assert out[0] == 7


def with_ring(ring, source=lambda x: x[0], reader=coop.this_block):
    def function(x):
        made = coop.Ring(*ring)
        made.fill(source(x))
        made.take(reader())

    return function


def two_fillers(x):
    ring = coop.Ring(2, (8, x.dtype))

    def compute(role):
        ring.take(role)
        ring.fill(x[0])

    gp.roles(lambda role: ring.fill(x[0]), compute)


def fill_by_thread_zero(x):
    ring = coop.Ring(2, (8, x.dtype))

    def load(role):
        if gp.thread_idx.x == 0:  # No loader has this index.
            ring.fill(x[0])

    gp.roles(load, lambda role: ring.release(role))


def never_read(x):
    coop.Ring(2, (8, x.dtype)).fill(x[0])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (with_ring((0, (8, "float32"))), "number of stages must be positive"),
        (with_ring((2, 8, "float32")), r"a \(shape, dtype\) pair for each array"),
        (with_ring((2, (8, "float16"))), "a load does not cast; got float32 for float16"),
        (with_ring((2, (8, "float32"), (8, "float32"))), "a stage has 2 arrays; got 1 sources"),
        (with_ring((2, (8, "float32")), lambda x: x[:, 0]), "a contiguous 1-d array"),
        (with_ring((2, (8, "float32")), lambda x: x[0].tile(0)), "no other view"),
        (with_ring((2, ((1, 1, 8), "float32")), lambda x: x.tile(0, 0)), r"got \[2, 2, 3\]"),
        (with_ring((2, ((8, 2), "float32")), lambda x: x.tile(0, 0)), "of 16 bytes; got 8"),
        (with_ring((2, ((300, 4), "float32")), lambda x: x.tile(0, 0)), "1 to 256 elements"),
        (with_ring((2, (8, "float32")), reader=coop.this_warp), "read by a block, a role"),
        (
            with_ring((3, (8, "float32")), reader=lambda: coop.this_block().group_by(2)),
            "2 groups take turns at this ring, so they must divide its stages.*got 3",
        ),
        (with_ring((8, (8192, "float32"))), "at most 232448 bytes of shared memory"),
        (two_fillers, "a ring is filled by one type of group"),
        (fill_by_thread_zero, "under a condition on a thread's index or rank"),
        (never_read, "never read, so the kernel would hang"),
    ],
)
def test_refused_rings(function, message):
    with pytest.raises(gp.Error, match=message) as caught:
        gp.kernel(function).compile(np.zeros((4, 8), np.float32), block=128)
    assert caught.value.location.file == __file__


def test_a_ring_needs_hopper():
    x = aligned((4, 16), np.int32)
    with pytest.raises(gp.CompileError, match="a ring needs sm_90 or later; the target is sm_89"):
        added.compile(x, x, x, 4, 4, block=256, arch="sm_89")
