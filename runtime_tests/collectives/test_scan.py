"""The scans, on every kind of group, against plain Python and NumPy."""

import functools
import itertools

import numpy as np
import pytest
from groups import GROUPS, WITHIN_A_BLOCK
from support import POISON, assert_same, compose, random_bits

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("device")

WAYS = [(name, "warp_scans") for name in WITHIN_A_BLOCK]
WAYS += [(name, "raking") for name in ("warps3of7", "block256", "warps2of4")]
FORMS = [  # Exclusive, reverse, items, with a prefix.
    (False, False, 1, False),
    (True, False, 3, True),
    (False, True, 3, True),
    (True, True, 1, False),
]


def add(first, second):
    return first[0] + second[0], first[1] + second[1]


def expected_folds(tile, combine, initial, is_exclusive, is_reverse):
    def step(so_far, item):
        return tuple(
            x % 2**32 for x in combine(*((item, so_far) if is_reverse else (so_far, item)))
        )

    items = tile[::-1] if is_reverse else tile
    folds = list(itertools.accumulate(items, step, initial=initial))
    folds = folds[:-1] if is_exclusive else folds[-len(items) :]
    return folds[::-1] if is_reverse else folds, functools.reduce(step, items)


@pytest.mark.parametrize(
    ("scan_op", "combine"), [("+", add), (compose, compose)], ids=["sum", "maps"]
)
@pytest.mark.parametrize(("name", "algorithm"), WAYS)
@pytest.mark.sampled(14)
def test_every_form_on_a_group(name, algorithm, scan_op, combine, each_order):
    shape = GROUPS[name]

    @gp.kernel
    def scan_all(x, counts, folds, totals):
        group, thread = shape.make(), coop.this_grid().rank()
        for form, (is_exclusive, is_reverse, items, has_prefix) in enumerate(FORMS):
            fields = tuple(x.load((form, field, thread, 0), items) for field in range(2))
            aggregate = coop.ThreadData(1), coop.ThreadData(1)
            result = (coop.exclusive_scan if is_exclusive else coop.inclusive_scan)(
                group,
                fields,
                scan_op,
                initial_value=(7, 9) if is_exclusive or is_reverse else None,
                aggregate_output=aggregate,
                reverse=is_reverse,
                valid_items=counts[thread] if has_prefix else None,
                algorithm=algorithm,
            )
            for field in gp.unroll(2):
                folds.store((form, field, thread, 0), result[field])
                totals[form, thread, field] = aggregate[field][0]

    random, members = np.random.default_rng(0), shape.members()
    x = random.integers(0, 2**31, (len(FORMS), 2, shape.threads, 3), np.uint32) * 2 + 1
    counts = np.ones(shape.threads, np.int32)
    for number, ranks in enumerate(members):
        counts[ranks] = [random.integers(1, 3 * shape.size + 1), 1, 3 * shape.size][number % 3]
        is_past = np.arange(3 * shape.size).reshape(-1, 3) >= counts[ranks[0]]
        for form in (1, 2):
            x[form, 0, ranks] = np.where(is_past, POISON, x[form, 0, ranks])
    for _ in each_order():
        folds, totals = np.zeros_like(x), np.zeros((len(FORMS), shape.threads, 2), np.uint32)
        scan_all[2, shape.block](x, counts, folds, totals)
        for ranks, (form, options) in itertools.product(members, enumerate(FORMS)):
            is_exclusive, is_reverse, items, has_prefix = options
            count = counts[ranks[0]] if has_prefix else None
            tile, found = (
                list(map(tuple, each[form][:, ranks, :items].reshape(2, -1).T[:count].tolist()))
                for each in (x, folds)
            )
            initial = (7, 9) if is_exclusive or is_reverse else None
            wanted, total = expected_folds(tile, combine, initial, is_exclusive, is_reverse)
            assert found == wanted, options
            assert totals[form, ranks].tolist() == [list(total)] * len(ranks), options


def test_a_block_of_48_ones():
    @gp.kernel
    def count(out):
        block = coop.this_block()
        out[0, block.rank()] = coop.inclusive_sum(block, 1)
        out[1, block.rank()] = coop.exclusive_sum(block, block.rank() >= 0)

    count[1, 48](out := np.zeros((2, 48), np.int32))
    assert out.tolist() == [list(range(1, 49)), list(range(48))]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_operators_and_types_are_numpys():
    ways = [
        (np.maximum, "f4"), (np.fmin, "f2"), (np.minimum, "u1"), (np.maximum, "i1"),
        (np.multiply, "u2"), (np.bitwise_xor, "i8"), (np.bitwise_and, "?"),
    ]  # fmt: skip

    @gp.kernel
    def scan(a, b, c, d, e, f, g):
        block = coop.this_block()
        for (ufunc, _), x in zip(ways, (a, b, c, d, e, f, g), strict=True):
            x[block.rank()] = coop.inclusive_scan(block, x[block.rank()], ufunc)

    inputs = [random_bits(dtype, 80, seed=3) for _, dtype in ways[:-1]] + [np.arange(80) != 50]
    inputs[0][60], inputs[1][[0, 40]], inputs[4][:] = np.nan, np.nan, inputs[4] | 1
    inputs[1][np.isnan(inputs[1])] = np.nan  # NumPy does not skip a signalling one.
    scan[1, 80](*(results := [each.copy() for each in inputs]))
    for (ufunc, dtype), given, found in zip(ways, inputs, results, strict=True):
        assert_same(found, ufunc.accumulate(given, dtype=dtype))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_running_prefix_goes_from_tile_to_tile(reverse, each_order):
    @gp.kernel
    def scan_row(factors, terms, out):
        block, state = (
            coop.this_block(),
            (coop.ThreadData(1, gp.uint32), coop.ThreadData(1, gp.uint32)),
        )
        state[0][0], state[1][0] = 1, 0
        for tile in range(5):
            start = (4 - tile if reverse else tile) * 128
            valid = min(len(terms) - start, 128)
            maps = tuple(coop.load(block, x, 2, offset=start) for x in (factors, terms))
            _, folds = coop.exclusive_scan(
                block, maps, compose, running_prefix=state, reverse=reverse, valid_items=valid
            )
            coop.store(block, out, folds, offset=start)

    factors, terms = random_bits("u4", 577) | 1, random_bits("u4", 577, seed=1)
    tile = list(zip(factors.tolist(), terms.tolist(), strict=True))
    wanted, _ = expected_folds(tile, compose, (1, 0), True, reverse)
    for _ in each_order():
        scan_row[1, 64](factors, terms, out := np.zeros(577, "u4"))
        assert out.tolist() == [term for _, term in wanted]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("dtype", "large"), [(gp.float16, 2048), (gp.bfloat16, 256)])
def test_a_running_prefix_of_half_floats_is_rounded_once(dtype, large, reverse):
    """`large + 1` is the first whole number that the type lacks, and `large + 2` it has."""

    @gp.kernel
    def carry(items, out):
        block = coop.this_block()
        prefix, total = coop.ThreadData.of([dtype(1)]), coop.ThreadData(1, gp.float32)
        options = {"running_prefix": prefix, "aggregate_output": total, "reverse": reverse}
        rank = block.rank()
        out[0, rank] = coop.inclusive_sum(block, items[rank], dtype=dtype, **options)
        out[1, rank], out[2, rank] = prefix[0], total[0]

    carry[1, 2](np.array([large + 0.25, 1], "f4"), out := np.zeros((3, 2), "f4"))
    folds = [large + 2, 2] if reverse else [large, large + 2]
    assert out.tolist() == [folds, [large + 2] * 2, [large] * 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda block: coop.exclusive_scan(block, 1, "max"), "an exclusive scan needs an initial"),
        (lambda block: coop.inclusive_sum(block, 1, broadcast=True), "has no option 'broadcast'"),
        (lambda block: coop.inclusive_sum(block, 1, initial_value=0.5), "int32 cannot start from"),
        (lambda block: coop.inclusive_sum(block, gp.int32(1), initial_value=2**40), "with dtype="),
        (lambda block: coop.inclusive_sum(block, 1, reverse=block.rank()), "True or False when"),
        (
            lambda block: coop.inclusive_sum(block, (1, 2), initial_value=0),
            "a number for each field",
        ),
        (
            lambda block: coop.inclusive_sum(block, 1, running_prefix=0),
            r"a coop.ThreadData\(1\) for",
        ),
        (
            lambda block: coop.inclusive_sum(block, 1, valid_items=33),
            r"must lie in 1\.\.32; got 33",
        ),
        (
            lambda block: coop.inclusive_sum(block, 1, algorithm="raking"),
            "needs several whole warps",
        ),
        (lambda block: coop.inclusive_sum(block, 1, algorithm="fast"), "one of warp_scans, raking"),
        (
            lambda block: coop.inclusive_sum(coop.this_cluster(), 1),
            "up to a block; got the cluster",
        ),
    ],
)
def test_a_refusal(call, message):
    with pytest.raises(gp.Error, match=message):
        gp.kernel(lambda: (call(coop.this_block()), None)[1]).compile(block=32)
