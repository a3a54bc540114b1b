"""Sorts, ranks and top-k on every kind of group, against NumPy's and Python's stable sorts."""

import operator

import numpy as np
import pytest
from groups import GROUPS, WITHIN_A_BLOCK, counts_for
from support import FLOATS, INTEGERS, POISON, assemble, awkward_keys, random_bits, stable_order

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("device")

SORTS = {
    "merge": (coop.merge_sort_pairs, {}),
    "match": (coop.radix_sort_pairs, {"provider": "match"}),
    "counters": (coop.radix_sort_pairs, {"provider": "counters"}),
}


@pytest.mark.parametrize("method", SORTS)
@pytest.mark.parametrize("name", WITHIN_A_BLOCK)
@pytest.mark.sampled(13)
def test_a_partial_tile_on_a_group(name, method, each_order):
    shape, (sort, options) = GROUPS[name], SORTS[method]

    @gp.kernel
    def sort_tiles(x, counts, out):
        thread = coop.this_grid().rank()
        keys, *values = [x.load((field, thread, 0), 3) for field in gp.unroll(3)]
        keys, values = sort(
            shape.make(), keys, tuple(values), valid_items=counts[thread], **options
        )
        for field, items in enumerate((keys, *values)):
            out.store((field, thread, 0), items)

    x = random_bits(np.int16, 9 * shape.threads).reshape(3, -1, 3)
    x[0] &= -0x7EF1  # Many keys are then equal.
    for _ in each_order():
        counts = counts_for(shape, 3)
        sort_tiles[2, shape.block](x, counts, out := np.zeros_like(x))
        for ranks in shape.members():
            given, found = (
                each[:, ranks].reshape(3, -1)[:, : counts[ranks[0]]] for each in (x, out)
            )
            np.testing.assert_array_equal(found, given[:, stable_order(given[0])])


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("method", SORTS)
@pytest.mark.parametrize("dtype", [*FLOATS[::-1], *INTEGERS, np.dtype(bool)], ids=str)
@pytest.mark.sampled(26)
def test_every_type_of_key(dtype, method, descending):
    sort, options = SORTS[method]

    @gp.kernel
    def sort_tile(x, out, order):
        block = coop.this_block()
        numbers = [2 * block.rank(), 2 * block.rank() + 1]
        keys, numbers = sort(
            block, coop.load(block, x, 2), numbers, descending=descending, **options
        )
        coop.store(block, out, keys)
        coop.store(block, order, numbers)

    x = awkward_keys(dtype, 128)
    sort_tile[1, 64](x, out := np.zeros_like(x), order := np.zeros(128, np.int64))
    np.testing.assert_array_equal(order, stable_order(x, descending))
    assert out.tobytes() == x[order].tobytes()


@pytest.mark.parametrize("items", [7, 1, 2, 3, 4, 5, 6, 8, 11, 13, 16, 17])
@pytest.mark.sampled(12)
def test_integers_alone_take_a_sorting_network(items):
    @gp.kernel
    def sort_rows(x, counts):
        row = coop.this_grid().rank()
        keys = x.load((row, 0), items)
        options = {"valid_items": counts[row], "oob_default": 2}
        x.store((row, 0), coop.merge_sort_keys(coop.this_thread(), keys, **options))

    # A network that sorts all rows of zeros and ones sorts anything.
    x = (np.arange(max(2**items, 64))[:, None] >> np.arange(items) & 1).astype(np.uint8)
    for count in items, items // 2:
        sort_rows[len(x) // 64, 64](found := x.copy(), np.full(len(x), count))
        assert (found[:, :count] == np.sort(x[:, :count])).all() and (found[:, count:] == 2).all()


@pytest.mark.parametrize(("dtype", "items"), [(np.int32, 4), (np.uint64, 1), (np.uint8, 8)])
@pytest.mark.parametrize("name", WITHIN_A_BLOCK)
@pytest.mark.sampled(21)
def test_integers_alone_are_merged_by_shuffles(name, dtype, items):
    shape, descending = GROUPS[name], items > 1

    @gp.kernel
    def sort_tiles(x, counts, out):
        thread = coop.this_grid().rank()
        options = {"valid_items": counts[thread], "descending": descending}
        keys = coop.merge_sort_keys(shape.make(), x.load((thread, 0), items), **options)
        out.store((thread, 0), keys)

    x = awkward_keys(dtype, items * shape.threads).reshape(-1, items)
    sort_tiles[2, shape.block](x, counts := counts_for(shape, items), out := np.zeros_like(x))
    for ranks in shape.members():
        expected = sorted(x[ranks].ravel()[: counts[ranks[0]]], reverse=descending)
        assert list(out[ranks].ravel()[: len(expected)]) == expected


def by_quotient(a, b):
    assert a[1] != POISON and b[1] != POISON
    return a[0] // a[1] < b[0] // b[1]


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"compare_op": by_quotient, "descending": True}, lambda row: -(row[0] // row[1])),
        ({}, tuple),
        ({"compare_op": lambda a, b: operator.gt(a[1], b[1])}, lambda row: -row[1]),
    ],
)
@pytest.mark.sampled(2)
def test_tuples_as_keys(options, key):
    @gp.kernel
    def sort_tile(x, count):
        block = coop.this_block()
        keys = coop.load(block, x[0], 2), coop.load(block, x[1], 2)
        for field, items in enumerate(
            coop.merge_sort_keys(block, keys, valid_items=count, **options)
        ):
            coop.store(block, x[field], items, valid_items=count)

    x = np.random.default_rng(0).integers(1, 9, (2, 100), np.uint32)
    x[:, 77:] = POISON
    expected = sorted(x.T[:77].tolist(), key=key)
    sort_tile[1, 50](x, 77)
    assert x.T[:77].tolist() == expected


@pytest.mark.parametrize("provider", ["match", "counters"])
@pytest.mark.sampled(2)
def test_some_bits_of_the_keys(provider):
    @gp.kernel
    def sort_tile(x, begin, end):
        block = coop.this_block()
        options = {"begin_bit": begin, "end_bit": end, "provider": provider}
        coop.store(block, x, coop.radix_sort_keys(block, coop.load(block, x, 2), **options))

    x = random_bits(np.int32, 128)
    for begin, end in (0, 32), (3, 14), (29, 32), (7, 7), (32, 32):
        sort_tile[1, 64](found := x.copy(), begin, end)
        digits = (x.astype(np.int64) + 2**31) % 2**end >> begin
        np.testing.assert_array_equal(found, x[stable_order(digits)])
    with pytest.raises(gp.DeviceError, match="the bits lie within the key's 32; got 4 to 33"):
        sort_tile[1, 64](x, 4, 33)


@pytest.mark.parametrize(("bits", "layout"), [(8, "blocked"), (3, "blocked"), (5, "warp_striped")])
@pytest.mark.parametrize("name", WITHIN_A_BLOCK)
@pytest.mark.sampled(20)
def test_ranks_on_a_group(name, bits, layout, each_order):
    shape = GROUPS[name]
    each = -(-(2**bits) // shape.size)

    @gp.kernel
    def rank_tiles(x, counts, ranks, digits):
        thread = coop.this_grid().rank()
        starts = coop.ThreadData(each)
        sizes = coop.ThreadData(each)
        options = {"exclusive_digit_prefix": starts, "digit_counts": sizes, "layout": layout}
        options |= {"begin_bit": 4, "end_bit": 4 + bits, "valid_items": counts[thread]}
        ranks.store(
            (thread, 0), coop.radix_rank_keys(shape.make(), x.load((thread, 0), 2), **options)
        )
        digits.store((0, thread, 0), starts)
        digits.store((1, thread, 0), sizes)

    def in_order(tile):
        warps = np.split(tile, range(32, len(tile), 32))
        return np.concatenate([(w if layout == "blocked" else w.T).ravel() for w in warps])

    x = random_bits(np.uint16, 2 * shape.threads).reshape(-1, 2)
    ranks, digits = np.zeros(x.shape, np.int32), np.zeros((2, shape.threads, each), np.int32)
    for _ in each_order():
        rank_tiles[2, shape.block](x, counts := counts_for(shape, 2), ranks, digits)
        for members in shape.members():
            given = (in_order(x[members])[: counts[members[0]]] >> 4) % 2**bits
            found = in_order(ranks[members])[: len(given)]
            sizes = np.bincount(given, minlength=each * shape.size)
            np.testing.assert_array_equal(found, np.argsort(stable_order(given)))
            tiles = digits[:, members].reshape(2, -1)
            np.testing.assert_array_equal(tiles, [np.cumsum(sizes) - sizes, sizes])


@pytest.mark.parametrize("name", WITHIN_A_BLOCK)
@pytest.mark.sampled(5)
def test_ptxas_has_enough_predicates_to_rank_by_a_byte(name, ptxas, tmp_path):
    shape = GROUPS[name]

    @gp.kernel
    def rank(x, count):
        first = 2 * coop.this_grid().rank()
        options = {"begin_bit": 4, "end_bit": 12, "valid_items": count}
        x.store(first, coop.radix_rank_keys(shape.make(), x.load(first, 2), **options))

    ptx = rank.compile(np.zeros(2, np.uint16), 2, block=shape.block).ptx
    assert "0 bytes spill" in assemble(ptxas, ptx, "sm_90a", tmp_path)


@pytest.mark.exhaustive
def test_topk_of_more_items_than_a_word_has_bits():
    @gp.kernel
    def choose(x, k, out):
        warp = coop.this_warp()
        numbers = [40 * warp.rank() + n for n in gp.unroll(40)]
        coop.store(warp, out, coop.topk_min_pairs(warp, coop.load(warp, x, 40), numbers, k=k)[1])

    x, out = np.random.default_rng(0).integers(0, 3, 1280, np.int16), np.zeros(1280, np.int32)
    for k in 13, 700, 1280:
        choose[1, 32](x, k, out)
        np.testing.assert_array_equal(out[:k], np.sort(stable_order(x, False)[:k]))


@pytest.mark.parametrize(
    ("dtype", "largest"), [(np.float32, True), (np.uint8, False), (np.int64, True)]
)
@pytest.mark.parametrize("name", WITHIN_A_BLOCK)
@pytest.mark.sampled(20)
def test_topk_on_a_group(name, dtype, largest, each_order):
    shape, topk = GROUPS[name], coop.topk_max_pairs if largest else coop.topk_min_pairs

    @gp.kernel
    def choose(x, counts, k, out, numbers):
        group, thread = shape.make(), coop.this_grid().rank()
        own = [3 * group.rank() + n for n in gp.unroll(3)]
        keys, own = topk(group, x.load((thread, 0), 3), own, k=k, valid_items=counts[thread])
        out.store((thread, 0), keys)
        numbers.store((thread, 0), own)

    x = awkward_keys(dtype, 3 * shape.threads).reshape(-1, 3)
    out, numbers = np.zeros_like(x), np.zeros(x.shape, np.int32)
    for _ in each_order():
        for k in 0, 1, shape.size, 2**40:
            choose[2, shape.block](x, counts := counts_for(shape, 3), k, out, numbers)
            for ranks in shape.members():
                given = x[ranks].ravel()[: counts[ranks[0]]]
                best = np.sort(stable_order(given, largest)[:k])
                np.testing.assert_array_equal(numbers[ranks].ravel()[: len(best)], best)
                assert out[ranks].ravel()[: len(best)].tobytes() == given[best].tobytes()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, x: coop.merge_sort_keys(g, x, compare_op=lambda a, b: a - b), "returns a bool"),
        (lambda g, x: coop.merge_sort_pairs(g, x, [1]), "the same number of items"),
        (lambda g, x: coop.merge_sort_keys(coop.this_grid(), x), "up to a block; got the grid"),
        (lambda g, x: coop.merge_sort_keys(g, x, oob_default=0.5), "oob_default is like the keys"),
        (lambda g, x: coop.radix_sort_keys(g, (x, x)), "key is one number"),
        (lambda g, x: coop.radix_sort_keys(g, g.rank() - 5, end_bit=32), "has no width"),
        (lambda g, x: coop.radix_rank_keys(g, g.rank() - 5, begin_bit=30), "has no width"),
        (lambda g, x: coop.sort_key(g.rank()), "has no width"),
        (lambda g, x: coop.radix_sort_keys(g, x, end_bit=33), "within the key's 32; got 0 to 33"),
        (lambda g, x: coop.radix_sort_keys(g, x, descending=x[0] > 0), "True or False"),
        (lambda g, x: coop.radix_rank_keys(g, x, radix_bits=9), "1 to 8 bits; got 9"),
        (lambda g, x: coop.radix_rank_keys(g, x, end_bit=x[0]), "give radix_bits"),
        (lambda g, x: coop.topk_min_keys(g, x, k=-1), "k cannot be negative; got -1"),
        (lambda g, x: coop.histogram(g, x, bins=65, bins_per_thread=1), "1 to 64 bins; got 65"),
        (lambda g, x: coop.histogram(g, x, bins=4, counter_dtype=gp.int8), "cannot hold all 128"),
        (lambda g, x: coop.histogram(g, 0.5, bins=4), "samples are integers"),
        (lambda g, x: coop.ballot(g, x[0]), "up to 32 members; got 64"),
        (lambda g, x: coop.adjacent_difference(g, x, tile_successor_item=1), "other side"),
    ],
)
def test_refusals(call, message):
    @gp.kernel
    def attempt(x):
        call(coop.this_block(), x.load(0, 2))

    with pytest.raises(gp.Error, match=message):
        attempt[1, 64](np.zeros(2, np.int32))


def test_the_low_bits_of_python_integers():
    @gp.kernel
    def by_low_bits(out):
        warp = coop.this_warp()
        out[0, warp.rank()] = coop.radix_sort_keys(warp, warp.rank() - 9, end_bit=3)
        out[1, warp.rank()] = coop.radix_rank_keys(warp, warp.rank() - 9)

    by_low_bits[1, 32](out := np.zeros((2, 32), int))
    keys = np.arange(32) - 9
    np.testing.assert_array_equal(
        out, [keys[stable_order(keys % 8)], stable_order(keys % 16).argsort()]
    )
