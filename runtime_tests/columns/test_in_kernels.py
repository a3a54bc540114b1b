"""Columns as arguments of a user's kernel."""

import numpy as np
import pytest
from encoders import (
    Case,
    in_runs,
    looked_up,
    patched_integers,
    plain,
    run_ends,
    with_nulls,
)
from support import random_bits

import gpucoop as gp
from gpucoop import codec, coop

DEFAULT = -77


def joined(parts):
    valid = [
        np.ones(len(each.values), bool) if each.valid is None else each.valid for each in parts
    ]
    column = codec.concatenate([each.column for each in parts])
    return Case(column, np.concatenate([each.values for each in parts]), np.concatenate(valid))


def two_trees():
    """Some chunks are far shorter than a tile, and some start inside their buffers."""
    lengths = [700, 1, 2, 1, 1300, 31, 5, 1000]
    makers = (
        lambda n: patched_integers("i4", 1 + n % 9, n + 9)[9:],
        lambda n: with_nulls(plain(random_bits("i4", n))),
    )
    return joined([makers[number % 2](n) for number, n in enumerate(lengths)])


def three_trees():
    ends, codes = run_ends(1111, 5), patched_integers("u1", 6, 1500, [])
    parts = [
        in_runs(ends, plain(random_bits("i8", len(ends)))),
        looked_up(codes, with_nulls(patched_integers("i8", 11, 64))),
        Case(codec.constant(4, 429, np.int64), np.full(429, 4)),
    ]
    return joined(parts)


GROUPS = {
    "block": (coop.this_block, 64, 64),
    "warp": (coop.this_warp, 32, 64),
    "lanes": (lambda: coop.this_warp().group_by(8), 8, 32),
    "odd block": (coop.this_block, 21, 21),
    "thread": (coop.this_thread, 1, 3),
    "warps": (lambda: coop.this_block().group_by(2), 64, 128),
}


@gp.kernel
def copy_tiles(make: gp.Const, algorithm, column, offset, limit, values, valid, items: gp.Const):
    rank = coop.this_grid().rank()
    start = offset + gp.block_idx.x * gp.block_dim.x * items
    found, flags = coop.load(
        make(),
        column,
        items,
        offset=start,
        valid_items=limit,
        oob_default=values.dtype(DEFAULT),
        algorithm=algorithm,
    )
    values.store((rank, 0), found)
    valid.store((rank, 0), flags)


def assert_loads(case, group, items, algorithm=None, offset=0, limit=None):
    make, size, threads = GROUPS[group]
    blocks = len(case.values) // (threads * items) + 2
    values = np.zeros((blocks * threads, items), case.values.dtype)
    valid = np.ones(values.shape, bool)
    copy_tiles[blocks, threads](make, algorithm, case.column, offset, limit, values, valid, items)
    rank, item = np.ogrid[: len(values), :items]
    places = rank % size + item * size if algorithm == "striped" else rank % size * items + item
    rows = offset + rank // size * size * items + places
    padding = 0, max(rows.max() + 1 - len(case.values), 0)
    wanted = np.pad(case.valid, padding)[rows] & (
        places < (size * items if limit is None else limit)
    )
    np.testing.assert_array_equal(valid, wanted)
    np.testing.assert_array_equal(
        values, np.where(wanted, np.pad(case.values, padding)[rows], values.dtype.type(DEFAULT))
    )


@pytest.mark.sampled(24)
@pytest.mark.parametrize("algorithm", [None, "striped"])
@pytest.mark.parametrize("items", [4, 1, 3])
@pytest.mark.parametrize("group", GROUPS)
def test_a_tile_has_the_order_of_an_arrays(group, items, algorithm, each_order):
    case = two_trees()
    for offset, _ in zip((0, 699), each_order(), strict=True):
        assert_loads(case, group, items, algorithm, offset, GROUPS[group][1] * items - (offset > 0))


@pytest.mark.parametrize("items", [16, 17, 35])
@pytest.mark.sampled(4)
def test_flags_that_fill_a_word_or_more(items, device):
    flags = random_bits("u1", 3001) > 99
    case = with_nulls(Case(codec.bits(np.packbits(flags, bitorder="little"), len(flags)), flags))
    assert_loads(case, "warp", items, offset=5)


def test_runs_dictionaries_and_constants_in_one_column(device):
    case = three_trees()
    for rows in (slice(None), slice(1001, -3)):
        assert_loads(case[rows], "block", 2)


def test_an_empty_column_has_no_valid_row(device):
    assert_loads(two_trees()[5:5], "block", 2)


@gp.kernel
def dot(a, b, out):
    block, total = coop.this_block(), gp.int64(0)
    for start in range(0, len(a), 2 * block.count()):
        (x, x_valid), (y, y_valid) = [coop.load(block, each, 2, offset=start) for each in (a, b)]
        total += sum(x[i] * y[i] if x_valid[i] & y_valid[i] else 0 for i in gp.unroll(2))
    out[()] = coop.sum(block, total)


def test_each_column_branches_on_its_own_trees(device):
    a, b, out = two_trees(), three_trees(), np.zeros((), np.int64)
    dot[1, 96](a.column, b.column, out)
    assert out == (a.values * b.values)[a.valid & b.valid].sum()
    ir = dot.compile(a.column, b.column, out, block=96).ir
    assert (ir.count("codec.dispatch"), ir.count("codec.yield")) == (2, 2 + 3)


def test_in_a_role(device):
    @gp.kernel
    def first_rows(column, out):
        def compute(group):
            values, _ = coop.load(group, column, 4)
            coop.store(group, out, values)

        gp.roles(loader=lambda group: None, compute=compute)

    case = patched_integers("i2", 5, 512)
    first_rows[1, 128](case.column, out := np.zeros(512, "i2"))
    np.testing.assert_array_equal(out, case.values)


def test_a_slice_with_the_same_trees_compiles_nothing(simulator, traces):
    @gp.kernel
    def length(column, out):
        out[()] = len(column)

    column, out = two_trees().column, np.zeros((), np.int64)
    for start in (0, 700, 2001):
        length[1, 1](column[start:], out)
        assert out == len(column) - start
    assert sum("@length" in each.text() for each in traces) == 1


def run(body, column, *others):
    function = gp.func(body)

    @gp.kernel
    def kernel(column, other):
        function(column, other)

    kernel[1, 32](column, *(others or [None]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda c, _: c[0], r"reads a column with coop.load\(group"),
        (lambda c, _: coop.store(coop.this_block(), c, [1]), "1-d array.*got a compressed column"),
        (lambda c, _: coop.load(coop.this_cluster(), c, 1), "up to a block; got the cluster"),
        (lambda c, _: coop.load(coop.this_block(), c, 1, oob_default=0.5), "oob_default is a"),
        (lambda c, _: c.sum(), "in a kernel a column has a len, a type, a dtype and literal"),
        (lambda c, _: c.literal(0.055), r"0.055 lies between two values of decimal\(9, 2\)"),
        (lambda c, _: c.literal(gp.thread_idx.x), "a literal is known when compiling"),
    ],
)
def test_refused(body, message, simulator):
    with pytest.raises(gp.Error, match=message) as caught:
        run(body, codec.decimal(np.int32([1]), 9, 2))
    assert caught.value.location.file == __file__


def test_an_offset_outside_the_column_reads_nothing(device):
    case, values, valid = two_trees(), np.zeros((64, 2), "i4"), np.ones((64, 2), bool)
    launch = copy_tiles[1, 64]
    launch(coop.this_block, None, case.column, 2**63 - 1, None, values, valid, 2)
    assert not valid.any()
    with pytest.raises(gp.DeviceError, match="the offset cannot be negative; got -1"):
        launch(coop.this_block, None, case.column, -1, None, values, valid, 2)


def test_the_words_of_a_wide_decimal_compare_with_a_literal(device):
    @gp.kernel
    def compare(column, out):
        block, ten = coop.this_block(), column.literal(10)
        (low, high), _ = coop.load(block, column, 1, oob_default=ten)
        row = low[0], high[0]
        out.store((block.rank(), 0), [row < ten, row == ten, ten <= row])

    unscaled, out = np.int64([-(2**63), -1, 99, 100, 101]), np.zeros((6, 3), bool)
    compare[1, 6](codec.decimal(unscaled, 30, 1), out)
    assert out.tolist() == [[n < 100, n == 100, n >= 100] for n in [*unscaled, 100]]
