"""Wide loads and stores of tiles, at any origin and over any edge."""

import ml_dtypes
import numpy as np
import pytest
from support import aligned_copy, whole_numbers

import gpucoop as gp
from gpucoop import coop, tile

ORIGINS = np.array([[0, 0], [-5, 8], [70, 3], [100, 64], [130, -16], [3, 200], [2**33, 0], [8, 80]])


def moved(group, x, out, origins, shape):
    for n in range(len(origins)):
        place = n, origins[n, 0], origins[n, 1]
        tile.store(out.tile(*place), tile.load(group, x.tile(*place[1:]), shape, like=gp.float16))


@gp.kernel
def move(x, out, origins, shape: gp.Const, taken_bytes: gp.Const):
    """With bytes to take, it has roles, and stores by TMA through what memory is left."""
    if taken_bytes is None:
        gp.func(moved)(coop.this_block(), x, out, origins, shape)
    else:
        ballast = gp.shared_array(taken_bytes, gp.uint8)

        def load(loaders):
            ballast[loaders.rank()] = 0

        gp.roles(load, lambda role: gp.func(moved)(role, x, out, origins, shape))


def wanted_of(x, shape):
    wanted = np.full((len(ORIGINS), *x.shape), 7, x.dtype)
    for own, origin in zip(wanted, ORIGINS, strict=True):
        key = tuple(slice(max(a, 0), max(a + b, 0)) for a, b in zip(origin, shape, strict=True))
        own[key] = x[key]
    return wanted


@pytest.mark.parametrize(
    ("dtype", "columns", "shape", "taken_bytes"),
    [
        (np.float16, 149, (128, 192), 190_000),
        (np.float16, 152, (128, 64), None),
        (ml_dtypes.bfloat16, 147, (256, 32), None),
        (np.float32, 149, (128, 40), 128),
        (np.float32, 150, (128, 24), None),
        (np.float16, 152, (256, 48), 210_000),
        (ml_dtypes.float8_e4m3fn, 149, (128, 128), 128),
        (np.float64, 149, (128, 16), 128),
    ],
)
@pytest.mark.exhaustive
def test_only_the_tile_is_written(each_order, dtype, columns, shape, taken_bytes):
    x = aligned_copy(whole_numbers((140, columns), dtype, 4))
    for _ in each_order():
        memory = aligned_copy(np.full((len(ORIGINS), 141, columns + 9), 7, dtype))
        arguments = x, memory[:, :140, :columns], ORIGINS, shape, taken_bytes
        move[1, 256](*arguments)
        np.testing.assert_array_equal(arguments[1].astype(float), wanted_of(x, shape).astype(float))
        assert (memory[:, 140:] == 7).all() and (memory[..., columns:] == 7).all()
    ptx = move.compile(*arguments, block=256).ptx
    assert ("cp.async.bulk.tensor" in ptx) == (taken_bytes is not None)
    assert taken_bytes or "st.global.v" in ptx


def test_nothing_is_written_past_a_row_in_device_memory(gpu):
    """Of a NumPy view, only its own elements come back from a GPU, which would hide it."""
    torch = pytest.importorskip("torch")
    memory = torch.full((len(ORIGINS), 140, 160), 7.0, device="cuda").half()
    move[1, 256](torch.ones_like(memory[0]), memory[..., :149], ORIGINS, (128, 192), 128)
    assert (memory[0, :128, :149] == 1).all() and (memory[..., 149:] == 7).all()


@gp.kernel
def twice(x, out, reads: gp.Const):
    """The second store goes over the first, and each row by another warp."""

    def compute(role):
        for row in range(0, 32, 16):
            tile.store(out.tile(row, 0), tile.load(role, x, (128, 64)) + row)
            role.sync()
        if reads:
            gp.print(out[0, 0])

    gp.roles(lambda loaders: None, compute)


def test_a_barrier_orders_stores_by_tma(device):
    x, out = aligned_copy(whole_numbers((128, 64), "f4")), aligned_copy(np.zeros((144, 64), "f4"))
    twice[1, 256](x, out, False)
    np.testing.assert_array_equal(out, np.concatenate([x[:16], x + 16]))
    choices = [twice.compile(x, out, reads, block=256).remarks for reads in (False, True)]
    remarks = [each for own in choices for each in own if each.subject == "tile.store"]
    assert [each.choice for each in remarks] == ["tma", "threads"]
    assert "in another place too" in remarks[1].refused["tma"]


@gp.kernel
def in_parts(x, out, second: gp.Const):
    def compute(role):
        own = tile.load(role, x, (128, 64))
        tile.store(out, own[:, :32])
        role.sync()
        tile.store(out.tile(0, 16), own[:, 32 : 32 + second])

    gp.roles(lambda loaders: None, compute)


@pytest.mark.parametrize(("second", "choice"), [(32, "tma"), (8, "threads")])
def test_two_stores_to_one_array_go_by_tma_or_neither_does(device, second, choice):
    x, out = aligned_copy(whole_numbers((128, 64), "f2")), aligned_copy(np.zeros((128, 48), "f2"))
    in_parts[1, 256](x, out, second)
    wanted = np.pad(x[:, :32], [(0, 0), (0, 16)])
    wanted[:, 16 : 16 + second] = x[:, 32 : 32 + second]
    np.testing.assert_array_equal(out, wanted)
    remarks = in_parts.compile(x, out, second, block=256).remarks
    assert [each.choice for each in remarks if each.subject == "tile.store"] == [choice] * 2


@pytest.mark.parametrize("start", [-8, 0, 6, 16, 40])
def test_a_row_that_sticks_out_of_its_array(device, start):
    @gp.kernel
    def cut(x, out, start):
        tile.store(out, tile.load(coop.this_warp(), x.tile(start), (1, 32), like=gp.float16))

    memory = aligned_copy(np.arange(1, 129, dtype="f2"))
    cut[1, 32](x := memory[32:80], out := np.empty(32, "f2"), start)
    np.testing.assert_array_equal(out, np.pad(x, 32)[32 + start :][:32])


def test_blocks_that_store_to_one_place_by_tma_race(simulator):
    x, out = aligned_copy(np.zeros((128, 64), "f4")), aligned_copy(np.zeros((144, 64), "f4"))
    with pytest.raises(gp.DeviceError, match="race"):
        twice[2, 256](x, out, False)


def test_rows_that_are_not_aligned_are_a_remark(simulator):
    x, out = np.zeros((9, 9), np.float16), np.zeros((8, 9, 9), np.float16)
    told = repr(gp.explain(move[1, 128], x, out, ORIGINS, (64, 8), None))
    assert "tile.load: an element at a time" in told and "pad them to multiples of 16 bytes" in told


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.float16])
@pytest.mark.sampled(3)
def test_atomic_add(device, dtype):
    @gp.kernel
    def split_sums(x, out, totals):
        own = tile.load(coop.this_block(), x.tile(gp.block_idx.x, 0, 0), (64, 24))
        tile.atomic_add(out, own)
        tile.atomic_add(totals, tile.reduce(own, axis=0))

    x = whole_numbers((5, 61, 21), dtype, 4)
    split_sums[5, 64](x, out := np.ones((61, 21), dtype), totals := np.zeros(21, dtype))
    np.testing.assert_array_equal(out, 1 + x.sum(0))
    np.testing.assert_array_equal(totals, x.sum((0, 1)))


@gp.kernel
def one_after_the_other(out, matrix, stores_in_turn: gp.Const):
    """The second group writes 1, and then the first group 2."""

    def compute(role):
        group = role.group_by(4)
        for n in range(2):
            writes, numbers = (
                n + group.rank("role") == 1,
                tile.full(group, (64, 32), gp.float32(n + 1)),
            )
            group.take_turn()
            if stores_in_turn and writes:
                tile.store(out.tile(matrix, 0, 0), numbers)
            group.pass_turn()
            if not stores_in_turn and writes:
                tile.store(out.tile(matrix, 0, 0), numbers)
        group.take_turn()  # It keeps both from ending, and so from waiting for their stores.
        group.pass_turn()

    gp.roles(lambda loaders: None, compute)


def test_turns_order_stores_by_tma(each_order):
    for _ in each_order():
        one_after_the_other[1, 256](out := aligned_copy(np.zeros((1, 64, 32), "f2")), 0, True)
        assert (out == 2).all()


@pytest.mark.hopper
def test_a_store_by_tma_checks_its_matrix(device):
    with pytest.raises(gp.DeviceError, match="index 1 is out of bounds"):
        one_after_the_other[1, 256](aligned_copy(np.zeros((1, 64, 32), "f2")), 1, True)


@pytest.mark.exhaustive
def test_the_simulator_finds_stores_by_tma_that_overtake_each_other(unchecked):
    with pytest.raises(gp.DeviceError, match="another warp's store by TMA"):
        one_after_the_other[1, 256](aligned_copy(np.zeros((1, 64, 32), "f2")), 0, False)


@pytest.mark.parametrize(
    ("dtype", "column", "advice"),
    [("f4", 0, None), ("i1", 0, "like= the array's dtype"), ("f2", 1, "a multiple of 2")],
)
@pytest.mark.sampled(3)
def test_vectors_or_a_remark(device, dtype, column, advice):
    @gp.kernel
    def copy(x, out):
        tile.store(out, tile.load(coop.this_block(), x.tile(0, column), (64, 64)))

    x, out = aligned_copy(whole_numbers((61, 80), dtype)), aligned_copy(np.zeros((61, 64), dtype))
    copy[1, 128](x, out)
    np.testing.assert_array_equal(out, x[:, column:][:, :64])
    compiled = copy.compile(x, out, block=128)
    if advice:
        assert advice in compiled.remarks[0].refused["vectors"]
    else:
        assert not compiled.remarks and "ld.global.nc.v4" in compiled.ptx
