"""load, store, exchange and shuffle on every kind of group, against NumPy's indexing."""

import numpy as np
import pytest
from groups import GROUPS, WITHIN_A_BLOCK
from support import random_bits

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("device")

# Each group gets another type and count, so that all paddings and widths of access occur.
TILES = [("f4", 8), ("u1", 16), ("i8", 3), ("f2", 4), ("i4", 12), ("i2", 1), ("f8", 4)]
CASES = [(name, *TILES[n % len(TILES)]) for n, name in enumerate(WITHIN_A_BLOCK)]
CASES = [
    (name, dtype, min(items, 4) if "1000" in name or "32" in name else items)
    for name, dtype, items in CASES
]


def numbered(dtype, *shape):
    return (
        (1 + np.random.default_rng(0).permutation(np.prod(shape)) % 200)
        .astype(dtype)
        .reshape(shape)
    )


def striped(tiles, size):
    """From the tiles of groups, the items of each thread."""
    return tiles.reshape(-1, tiles.shape[-1] // size, size).swapaxes(1, 2)


@pytest.mark.parametrize(("name", "dtype", "items"), CASES)
@pytest.mark.sampled(10)
def test_loads_and_stores(name, dtype, items, each_order):
    shape = GROUPS[name]
    algorithms = [None, "direct", "striped", "vectorize", "transpose"]
    algorithms += ["warp_transpose"] * (shape.size % 32 == 0)
    members, tile = shape.members(), shape.size * items

    @gp.kernel
    def move(x, seen, copies, offset, valid):
        group, thread = shape.make(), coop.this_grid().rank()
        start = offset + gp.block_idx.x * (len(members) // 2 * tile)
        for n, algorithm in enumerate(algorithms):
            options = {"offset": start, "valid_items": valid, "algorithm": algorithm}
            loaded = coop.load(group, x, items, oob_default=222, **options)
            seen.store((n, thread, 0), loaded)
            coop.store(group, copies[n], loaded, **options)

    for _ in each_order():
        for offset, valid in ((0, tile), (3, tile + 5), (16, tile * 2 // 3), (0, -1)):
            is_valid = np.tile(np.arange(tile) < valid, len(members))
            length = offset + np.flatnonzero(is_valid).max(initial=0) + 1  # Nothing lies beyond.
            x = numbered(dtype, offset + len(is_valid))
            seen = np.zeros((len(algorithms), shape.threads, items), dtype)
            copies = np.zeros((len(algorithms), -(-len(x) // 16) * 16), dtype)
            move[2, shape.block](x[:length], seen, copies, offset, valid)
            tiles = np.where(is_valid, x[offset:], 222).reshape(-1, tile)
            written = np.pad(x[offset:] * is_valid, (offset, copies.shape[1] - len(x)))
            for n, algorithm in enumerate(algorithms):
                wanted = striped(tiles, shape.size) if algorithm == "striped" else tiles
                np.testing.assert_array_equal(seen[n, members].ravel(), wanted.ravel(), algorithm)
                np.testing.assert_array_equal(copies[n], written, algorithm)


@pytest.mark.parametrize(("name", "dtype", "items"), CASES)
@pytest.mark.sampled(4)
def test_exchanges_and_shuffles(name, dtype, items, each_order):
    shape = GROUPS[name]
    size, members, reach = shape.size, shape.members(), min(2, items)

    @gp.kernel
    def move(x, ranks, flags, out, distance):
        group, thread = shape.make(), coop.this_grid().rank()
        own, places, keeps = (each.load((thread, 0), items) for each in (x, ranks, flags))
        results = [
            coop.exchange(group, own),
            coop.exchange(group, own, "blocked_to_striped"),
            coop.exchange(group, own, "scatter_to_blocked", ranks=places),
            coop.exchange(
                group, own, "scatter_to_striped_flagged", ranks=places, valid_flags=keeps
            ),
            coop.shuffle(group, own, distance=reach),
            coop.shuffle(group, own, "up"),
            [coop.shuffle(group, own[0], distance=distance)],
            [coop.shuffle(group, (own[0], 1.5), "rotate", distance=distance)[0]],
            coop.exchange(group, own, "blocked_to_warp_striped") if size % 32 == 0 else [0],
        ]
        for n, result in enumerate(results):
            out.store((n, thread, 0), result)

    x, ranks = numbered(dtype, shape.threads, items), np.zeros((shape.threads, items), "i4")
    flags = random_bits("u1", x.size).reshape(x.shape) > 99
    order = np.random.default_rng(1).permutation(size * items)
    ranks[members] = order.reshape(size, items)
    tiles, source = x[members].reshape(len(members), -1), np.argsort(order)
    kept = striped(flags[members].reshape(tiles.shape)[:, source], size)
    for _, distance in zip(each_order(), (2, -size - 1), strict=True):
        move[2, shape.block](x, ranks, flags, out := np.zeros((9, *x.shape), dtype), distance)
        found, others = out[:, members], np.arange(size) + distance
        flat, firsts = found.reshape(9, *tiles.shape), x[members, 0]
        assert (flat[0] == x[members].swapaxes(1, 2).reshape(tiles.shape)).all()
        assert (found[1] == striped(tiles, size)).all()
        assert (flat[2] == tiles[:, source]).all()
        assert (found[3][kept] == striped(tiles[:, source], size)[kept]).all()
        assert (flat[4][:, :-reach] == tiles[:, reach:]).all()
        assert (flat[5][:, 1:] == tiles[:, :-1]).all()
        near = np.where((others >= 0) & (others < size), others, np.arange(size))
        assert (found[6, ..., 0] == firsts[:, near]).all()
        assert (found[7, ..., 0] == firsts[:, others % size]).all()
        if size % 32 == 0:
            assert (flat[8].ravel() == striped(tiles.reshape(-1, 32 * items), 32).ravel()).all()


def test_a_load_fills_thread_data_from_any_stride():
    @gp.kernel
    def double(x, out):
        items = coop.ThreadData(2)
        coop.load(coop.this_block(), x[:, 1], items)
        coop.store(coop.this_block(), out, [2 * item for item in items])

    x, out = numbered("i2", 80, 3), np.zeros(160, "f4")
    double[1, 40](x, out[::-2])
    np.testing.assert_array_equal(out[::-2], 2 * x[:, 1])


def test_a_scatter_drops_ranks_outside_the_tile():
    @gp.kernel
    def scatter(ranks, out):
        block = coop.this_block()
        places = [ranks[block.rank(), 0], ranks[block.rank(), 1]]
        out[block.rank()] = coop.exchange(block, [1, 2], "scatter_to_striped", ranks=places)[0]

    for strays in (np.int64([-(2**32), 2**32 + 1, 8, -1]), np.int32([8, 9, 2**31 - 1, -1])):
        scatter[1, 4](np.stack([np.arange(4, dtype=strays.dtype), strays], 1), out := np.zeros(4))
        assert out.tolist() == [1] * 4


def test_a_whole_tile_moves_16_bytes_at_a_time():
    @gp.kernel
    def copy(x, out, offset):
        coop.store(coop.this_block(), out, coop.load(coop.this_block(), x, 4, offset=offset))

    compiled = copy.compile(np.zeros(9, "f4"), np.zeros(9, "f4"), 0, block=64)
    assert "ld.global.nc.v4" in compiled.ptx and "st.global.v4" in compiled.ptx
    assert compiled.shared_bytes == 0


def test_every_collective_within_a_role(each_order):
    @gp.kernel
    def suffix_sums(x, out, copy):
        def loader(group):
            warp = coop.this_warp()
            coop.store(warp, copy, coop.load(warp, x, 3, valid_items=1000))

        def compute(group):
            items = coop.exchange(group, coop.load(group, x, 3, algorithm="striped"))
            sums = coop.inclusive_sum(group, coop.shuffle(group, items, "up"), reverse=True)
            coop.store(group, out, sums, algorithm="transpose")

        gp.roles(loader=loader, compute=compute)

    x = numbered("i4", 384)
    for _ in each_order():
        suffix_sums[1, 128](x, out := np.zeros_like(x), copy := np.zeros(300, "i4"))
        np.testing.assert_array_equal(copy, x[:300])
        np.testing.assert_array_equal(out[1:], np.cumsum(x[-2::-1])[::-1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda block, x: coop.load(block, x, 2), r"a 1-d array, such as x\[row\].*; got <2-d"),
        (lambda block, x: coop.load(block, x[0], 0), "items_per_thread must be positive"),
        (lambda block, x: coop.load(block, x[0], 2, offset=0.5), "the offset must be an integer"),
        (lambda block, x: coop.load(block, x[0], 2, algorithm="fast"), "one of direct, striped"),
        (
            lambda block, x: coop.load(block, x[0], 2, algorithm="warp_transpose"),
            "needs whole warps",
        ),
        (lambda block, x: coop.load(block, x[0], 2, offset=-1), "cannot be negative; got -1"),
        (lambda block, x: coop.store(block, x[0], x[1]), "must be a coop.ThreadData or numbers"),
        (
            lambda block, x: coop.exchange(block, [1, 2], "scatter_to_blocked"),
            "a scatter takes ranks",
        ),
        (
            lambda block, x: coop.exchange(block, [1, 2], "scatter_to_blocked", ranks=[0]),
            "each of the 2",
        ),
        (lambda block, x: coop.exchange(block, [1], "blocked_to_warp_striped"), "got 40 threads"),
        (lambda block, x: coop.shuffle(block, 1, "up"), "for a number is one of offset, rotate"),
        (lambda block, x: coop.shuffle(block, [1, 2], distance=3), "at most the 2 items; got 3"),
        (lambda block, x: coop.shuffle(coop.this_cluster(), 1), "up to a block; got the cluster"),
    ],
)
def test_a_refusal(call, message):
    with pytest.raises(gp.Error, match=message):
        gp.kernel(lambda x: (call(coop.this_block(), x), None)[1]).compile(
            np.ones((2, 9)), block=40
        )


@pytest.mark.parametrize("start", [0, 1])
def test_an_odd_number_of_items_is_written_in_pairs(start, device):
    @gp.kernel
    def copy(x, out, offset):
        block = coop.this_block()
        coop.store(block, out, coop.load(block, x, 7), offset=offset, algorithm="vectorize")

    x, out = numbered("i4", 7 * 32), np.zeros(7 * 32 + 2, "i4")
    copy[1, 32](x, out, start)
    np.testing.assert_array_equal(out, np.pad(x, (start, 2 - start)))
    assert copy.compile(x, out, start, block=32).ptx.count("st.global.v2") == 3


@pytest.mark.parametrize(
    ("items", "first", "wanted"),
    [(8, 0, "vectorize"), (3, 0, "vectorize"), (7, 0, "warp_transpose"), (8, 1, "warp_transpose")],
)
def test_the_default_takes_few_accesses(items, first, wanted):
    @gp.kernel
    def read(x, out):
        out.store(0, coop.load(coop.this_block(), x, items))

    x = np.zeros(99, "f4")
    assert read.compile(x[first:], x, block=64).remarks[0].choice == wanted


def test_each_warp_loads_and_stores_a_row_of_its_own(device):
    @gp.kernel
    def shift_rows(x, out, sums):
        warp = coop.this_warp()
        row = warp.rank("block")
        items = coop.load(warp, x[row], 8, start=row, oob_default=0)
        coop.store(warp, out[row], items, start=0)
        sums[row] = coop.sum(warp, items)

    x = np.arange(4 * 256).reshape(4, 256)
    shift_rows[1, 128](x, out := np.full_like(x, -1), sums := np.zeros(4, int))
    wanted = np.array([np.pad(row[n:], (0, n)) for n, row in enumerate(x)])
    assert (out == wanted).all() and (sums == wanted.sum(1)).all()


def _carried(x, warp):
    offset = 0
    for _ in range(len(x)):
        coop.load(warp, x[0], 1, offset=offset)
        offset += warp.rank("block")


def _through_thread_data(x, warp):
    rows = coop.ThreadData(1, gp.int32)
    rows[0] = 0
    if gp.thread_idx.x >= 32:
        rows[0] = 1
    coop.store(warp, x[rows[0]], 1)


@pytest.mark.parametrize(
    "access",
    [
        lambda x, warp: coop.load(warp, x[warp.rank("block")], 8),
        lambda x, warp: coop.store(warp, x[coop.this_grid().rank("warp")], 1),
        lambda x, warp: coop.load(warp, x[0], 8, offset=gp.thread_idx.x // 32 * 256),
        lambda x, warp: coop.load(warp, x[0], 1, offset=coop.sum(warp, x[0, 0])),
        lambda x, warp: coop.load(warp, x[0] if warp.rank("block") else x[1], 1),
        lambda x, warp: coop.load(coop.this_thread(), x[0, x[0, warp.rank()] :], 2),
        _carried,
        _through_thread_data,
    ],
)
def test_an_offset_or_a_row_of_the_groups_own_needs_start(access):
    @gp.kernel
    def kernel(x, access):
        access(x, coop.this_warp())

    with pytest.raises(gp.CompileError, match="give start=") as caught:
        kernel.compile(np.zeros((4, 256), int), gp.func(access), block=128)
    assert "coop." in caught.value.location.excerpt()


def test_an_offset_that_the_block_agrees_on_needs_no_start(device):
    @gp.kernel
    def copy(x, out):
        block, warp = coop.this_block(), coop.this_warp()
        row, skipped = coop.this_grid().rank("block"), coop.sum(block, block.rank() < 3)
        for offset in range(skipped, x.shape[1], 128):
            coop.store(warp, out[row], coop.load(warp, x[row], 2, offset=offset), offset=offset)

    x = np.arange(600).reshape(2, 300)
    copy[2, 64](x, out := np.zeros_like(x))
    assert (out[:, 3:] == x[:, 3:]).all() and not out[:, :3].any()
