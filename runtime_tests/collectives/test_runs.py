"""Votes, histograms, runs, neighbours and batched reductions on every kind of group."""

import functools

import numpy as np
import pytest
from groups import GROUPS, WITHIN_A_BLOCK, counts_for
from support import POISON, compose, random_bits

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("name", ["lanes7", "warp", "block20", "thread", "block48", "warps3of7"])
@pytest.mark.sampled(3)
def test_votes(name, each_order):
    shape = GROUPS[name]

    @gp.kernel
    def vote(x, out):
        group, thread = shape.make(), coop.this_grid().rank()
        own = x[thread]
        out.store((thread, 0), [coop.any(group, own == 3), coop.all(group, own)])
        if shape.size <= 32:
            masks = [coop.match(group, own, bits=bits) for bits in (2, 9, None)]
            out.store((thread, 2), [coop.ballot(group, own & 1), *masks])

    def word(flags):
        return sum(int(flag) << rank for rank, flag in enumerate(flags))

    x = random_bits(np.int64, shape.threads) & 0x10000000103
    x[: shape.threads // 2] |= 0x100
    for _ in each_order():
        vote[2, shape.block](x, out := np.zeros((shape.threads, 6), np.int64))
        for ranks in shape.members():
            for own, found in zip(tile := x[ranks], out[ranks].tolist(), strict=True):
                masks = [word(tile & 1), *(word((tile ^ own) & bits == 0) for bits in (3, 511, -1))]
                assert found[:2] == [(tile == 3).any(), tile.all()]
                assert shape.size > 32 or found[2:] == masks


@pytest.mark.parametrize("algorithm", ["atomic", "sort"])
@pytest.mark.parametrize("name", WITHIN_A_BLOCK)
@pytest.mark.sampled(14)
def test_histogram(name, algorithm, each_order):
    shape = GROUPS[name]
    bins = 2 * shape.size - shape.size // 3

    @gp.kernel
    def count(x, counts, out):
        thread = coop.this_grid().rank()
        options = {"bins": bins, "valid_items": counts[thread], "algorithm": algorithm}
        out.store((thread, 0), coop.histogram(shape.make(), x.load((thread, 0), 3), **options))

    x = np.random.default_rng(0).integers(-1, bins + 2, (shape.threads, 3))
    x[::5, 1] += 2**32
    for _ in each_order():
        count[2, shape.block](x, counts := counts_for(shape, 3), out := np.zeros((len(x), 2)))
        for ranks in shape.members():
            given = x[ranks].ravel()[: counts[ranks[0]]]
            expected = np.bincount(given[(given >= 0) & (given < bins)], minlength=2 * shape.size)
            np.testing.assert_array_equal(out[ranks].ravel(), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32])
@pytest.mark.parametrize("name", WITHIN_A_BLOCK)
@pytest.mark.sampled(28)
def test_run_length_decode(name, dtype, each_order):
    shape = GROUPS[name]

    @gp.kernel
    def decode(x, lengths, rows, offset, window, whole):
        group, thread = shape.make(), coop.this_grid().rank()
        values, own = x.load((thread, 0), 2), lengths.load((thread, 0), 2)
        options = {"decoded_items_per_thread": 3, "decoded_window_offset": offset}
        window.store((thread, 0), coop.run_length_decode(group, (values, own), own, **options)[0])
        row = whole[rows[thread]]
        window[thread, 3] = coop.run_length_decode_into(
            group, values, own, row, destination_offset=1
        )

    random, members, rows = np.random.default_rng(0), shape.members(), np.zeros(shape.threads, int)
    x = random.random((shape.threads, 2))
    lengths = random.choice([0, 0, 1, 2, 9], (shape.threads, 2))
    rows[members] = np.arange(len(members))[:, None]
    for offset, _ in zip((0, 3 * shape.size), each_order(), strict=True):
        window, whole = np.zeros((shape.threads, 4)), np.zeros((len(members), 18 * shape.size + 1))
        decode[2, shape.block](x, lengths.astype(dtype), rows, offset, window, whole)
        for ranks, row in zip(members, whole, strict=True):
            expected = np.repeat(x[ranks], lengths[ranks].ravel())
            padded = np.concatenate([expected, np.zeros(len(row))])
            assert (window[ranks, 3] == len(expected)).all()
            np.testing.assert_array_equal(
                window[ranks, :3].ravel(), padded[offset:][: 3 * len(ranks)]
            )
            np.testing.assert_array_equal(row, [0, *padded[: len(row) - 1]])


@pytest.mark.exhaustive
def test_runs_that_do_not_fit_or_are_negative():
    @gp.kernel
    def decode(lengths, out):
        coop.run_length_decode_into(coop.this_warp(), 7, lengths[gp.thread_idx.x], out)

    for length, message in (2, "room for 40 items; got 64"), (-1, "cannot be negative; got -1"):
        with pytest.raises(gp.DeviceError, match=message):
            decode[1, 32](np.full(32, length), np.zeros(40))


def is_far(first, second):
    assert first != POISON and second != POISON
    return second > first + 1


@pytest.mark.parametrize("has_edges", [False, True])
@pytest.mark.parametrize("name", WITHIN_A_BLOCK)
@pytest.mark.sampled(14)
def test_neighbours(name, has_edges, each_order):
    shape = GROUPS[name]
    left, right = (
        {f"tile_{side}_item": 2} if has_edges else {} for side in ("predecessor", "successor")
    )

    @gp.kernel
    def compare(x, counts, out):
        group, thread = shape.make(), coop.this_grid().rank()
        items, valid = x.load((thread, 0), 2), {"valid_items": counts[thread]}
        results = (
            coop.adjacent_difference(group, items, **valid, **left),
            coop.adjacent_difference(group, (items,), direction="right", **valid, **right)[0],
            *coop.discontinuity(
                group, items, mode="heads_and_tails", flag_op=is_far, **valid, **left, **right
            ),
            coop.discontinuity(group, (items, items), mode="tails"),
        )
        for number, result in enumerate(results):
            out.store((number, thread, 0), result)

    for _ in each_order():
        x = np.random.default_rng(0).integers(0, 4, (shape.threads, 2))
        counts = counts_for(shape, 2)
        for ranks in shape.members():
            x[ranks] = np.where(
                np.arange(x[ranks].size).reshape(-1, 2) < counts[ranks[0]], x[ranks], POISON
            )
        compare[2, shape.block](x, counts, out := np.zeros((5, *x.shape), int))
        for ranks in shape.members():
            tile, count = x[ranks].ravel(), counts[ranks[0]]
            row = np.concatenate([[2 * has_edges], tile[:count], [2 * has_edges]])
            far = np.diff(row) > 1
            far[[0, -1]] |= not has_edges
            expected = np.array([tile, tile, 0 * tile, 0 * tile, [*(np.diff(tile) != 0), 1]])
            expected[:4, :count] = np.diff(row)[:-1], -np.diff(row)[1:], far[:-1], far[1:]
            np.testing.assert_array_equal(out[:, ranks].reshape(5, -1), expected)


@pytest.mark.parametrize("layout", ["blocked", "striped"])
@pytest.mark.parametrize("binary_op", [compose, "+"], ids=["maps", "sum"])
@pytest.mark.parametrize(
    ("name", "slots"),
    [
        ("lanes8", 19),
        ("lanes3", 4),
        ("warp", 5),
        ("block48", 3),
        ("thread", 2),
        ("warp", 15),
        ("warp", 11),
        ("warp", 13),
        ("warp", 16),
    ],
)
@pytest.mark.sampled(9)
def test_reduce_batched(name, slots, binary_op, layout):
    shape = GROUPS[name]

    @gp.kernel
    def fold(x, out):
        thread = coop.this_grid().rank()
        fields = x.load((0, thread, 0), slots), x.load((1, thread, 0), slots)
        totals = coop.reduce_batched(shape.make(), fields, binary_op, output_layout=layout)
        for field, items in enumerate(totals):
            out.store((field, thread, 0), items)

    x = random_bits(np.uint32, 2 * slots * shape.threads).reshape(2, -1, slots) | 1
    fold[2, shape.block](x, out := np.zeros((2, shape.threads, -(-slots // shape.size)), np.uint32))
    step = np.add if binary_op == "+" else lambda a, b: np.array([a[0] * b[0], a[1] * b[0] + b[1]])
    for ranks in shape.members():
        found = out[:, ranks] if layout == "blocked" else out[:, ranks].swapaxes(1, 2)
        expected = functools.reduce(step, x[:, ranks].swapaxes(0, 1))
        np.testing.assert_array_equal(found.reshape(2, -1)[:, :slots], expected)
