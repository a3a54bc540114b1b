"""coop.reduce on every kind of group, by every provider, against NumPy and plain Python."""

import functools
import operator
from typing import NamedTuple

import numpy as np
import pytest
from groups import GROUPS
from support import FLOATS, INTEGERS, POISON, assert_same, compose, edge_cases, random_bits

import gpucoop as gp
from gpucoop import coop

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def providers_for(shape):
    if shape.make is coop.this_cluster:
        return ["cluster"]
    if shape.size <= 32:
        return ["shuffle", "redux", "raking"]
    by_lane = [] if shape.size % 32 else ["warp_reductions_by_lane"]
    halves = [] if shape.size % 64 else ["raking_halves"]
    return ["warp_reductions", *by_lane, "raking", "raking_commutative_only", *halves]


EVERY_WAY = [(name, each) for name, shape in GROUPS.items() for each in providers_for(shape)]
IN_ORDER = [
    way for way in EVERY_WAY if way[1] not in ("redux", "raking_commutative_only", "raking_halves")
]


def check_all_forms(name, provider, operation, fields, oracle, each_order):
    """With and without a broadcast, several items, and a constant or a run-time prefix."""
    shape = GROUPS[name]
    forms = [(True, 1, None), (False, 3, None), (True, 3, "run-time"), (False, 1, "constant")]
    constant = shape.size * 2 // 3 + 1

    @gp.kernel(cluster=shape.cluster)
    def reduce_all(x, out, prefix):
        group, thread = shape.make(), coop.this_grid().rank()
        for form, (broadcast, items, limit) in enumerate(forms):
            parts = [x.load((form, field, thread, 0), items) for field in range(fields)]
            total = coop.reduce(
                group,
                tuple(part if items > 1 else part[0] for part in parts),
                operation,
                broadcast=broadcast,
                valid_items={"run-time": prefix[thread], "constant": constant}.get(limit),
                provider=provider,
            )
            out.store((form, thread, 0), total)

    random, members = np.random.default_rng(0), shape.members()
    for _ in each_order():
        x = random.integers(0, 2**31, (len(forms), fields, shape.threads, 3), np.uint32) * 2 + 1
        prefix, expected = np.ones(shape.threads, np.int32), {}
        for number, ranks in enumerate(members):
            prefix[ranks] = [random.integers(1, 3 * shape.size + 1), 1, 3 * shape.size][number % 3]
            for form, (broadcast, items, limit) in enumerate(forms):
                tile = x[form][:, ranks, :items].reshape(fields, -1)
                count = {"run-time": prefix[ranks[0]], "constant": constant}.get(
                    limit, tile.shape[1]
                )
                tile[:, count:] = POISON
                x[form][:, ranks, :items] = tile.reshape(fields, -1, items)
                expected[form, tuple(ranks if broadcast else ranks[:1])] = oracle(tile[:, :count])
        out = np.zeros((len(forms), shape.threads, fields), np.uint32)
        reduce_all[2 * shape.cluster, shape.block](x, out, prefix)
        for (form, readers), total in expected.items():
            assert out[form, list(readers)].tolist() == [list(total)] * len(readers), forms[form]


@pytest.mark.parametrize(("name", "provider"), EVERY_WAY)
@pytest.mark.sampled(12)
def test_a_built_in_operator(name, provider, each_order):
    check_all_forms(name, provider, "+", 1, lambda tile: tile.sum(1, np.uint32), each_order)


@pytest.mark.parametrize(("name", "provider"), IN_ORDER)
@pytest.mark.sampled(16)
def test_a_callback_gets_operands_in_order_and_never_poison(name, provider, each_order):
    check_all_forms(
        name, provider, compose, 2, lambda tile: functools.reduce(compose, tile.T), each_order
    )


UFUNCS = [np.add, np.multiply, np.minimum, np.maximum, np.fmin, np.fmax]
BITWISE = [np.bitwise_and, np.bitwise_or, np.bitwise_xor]


def rows_for(dtype, ufunc, width):
    """Rows whose reduction is exact in any order, with the special values of the type."""
    random = np.random.default_rng(0)
    if dtype not in FLOATS:
        rows = random_bits(dtype, 8 * width).reshape(8, width)
        rows[0] = random.choice(edge_cases(dtype), width)
        rows[1] |= 1
        rows[2] = rows[2, 0] ^ random.integers(0, 100, width).astype(dtype)  # The same high word.
        return rows
    rows = random.choice([-1.0, 1.0], (8, width))
    rows[:, [1, 5]] = [2, 0.5] if ufunc is np.multiply else [3, -7]
    rows[1, 3], rows[2], rows[3, 0], rows[4, -3], rows[5] = (
        np.nan,
        np.nan,
        np.inf,
        -np.inf,
        -abs(rows[5]),
    )
    if ufunc not in (np.add, np.multiply):
        rows[6] = random.choice(edge_cases(dtype)[:-1].astype(float), width)
        rows[7] = 1 + random.integers(0, 99, width) * 2.0**-52
    return rows.astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
@pytest.mark.parametrize(("threads", "provider"), [(32, None), (32, "shuffle"), (80, None)])
@pytest.mark.sampled(6)
def test_every_operator_on_every_type_is_numpys(dtype, threads, provider):
    ufuncs = UFUNCS + (BITWISE if dtype in INTEGERS else [])

    @gp.kernel
    def reduce_rows(x, out):
        row, block = gp.block_idx.x, coop.this_block()
        for which, ufunc in enumerate(ufuncs):
            value = x[which, row, block.rank()]
            total = coop.reduce(block, value, ufunc, valid_items=threads - 2, provider=provider)
            widens = ufunc in (np.add, np.multiply) and dtype in INTEGERS and dtype.itemsize < 4
            assert total.dtype.bits == 32 if widens else total.dtype is x.dtype
            out[which, row] = total

    x = np.stack([rows_for(dtype, ufunc, threads) for ufunc in ufuncs])
    reduce_rows[8, threads](x, out := np.zeros(x.shape[:2], dtype))
    for ufunc, rows, totals in zip(ufuncs, x[..., :-2], out, strict=True):
        wide = rows.astype(np.float64) if dtype in FLOATS else rows
        assert_same(totals, ufunc.reduce(wide, axis=1).astype(dtype), signed_zeros=False)


def reduce_block(x, dtype=None, **options):
    """One result for each thread, as float64 unless a type is given."""

    @gp.kernel
    def reduce_one(x, out):
        block = coop.this_block()
        out[block.rank()] = coop.reduce(block, x[block.rank()], **options)

    reduce_one[1, len(x)](x, out := np.zeros(len(x), dtype))
    return out


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        ([None, "sum", "+", "add", " Plus ", operator.add], 21),
        (["multiplies", "*", "mul", "multiply", operator.mul], 315),
        (["min", "minimum", "fmin", min, gp.math.minimum], 5),
        (["max", "MAXIMUM", "fmax", max], 9),
        (["bit_and", "bit-and", "&", operator.and_], 1),
        (["bit_or", "|", operator.or_], 15),
        (["bit_xor", "^", operator.xor], 11),
    ],
)
def test_spellings(spellings, expected):
    @gp.kernel
    def reduce_each(x, out):
        for which, spelling in enumerate(spellings):
            out[which] = coop.reduce(coop.this_block(), x[gp.thread_idx.x], binary_op=spelling)

    reduce_each[1, 3](np.array([5, 7, 9]), out := np.zeros(len(spellings)))
    assert set(out) == {expected}


def test_a_sum_of_bytes_wraps_only_if_dtype_says_so():
    @gp.kernel
    def sums(x, out):
        block, value = coop.this_block(), x[gp.thread_idx.x]
        totals = (
            coop.sum(block, value),
            coop.sum(block, value, dtype=gp.uint8),
            coop.sum(block, value > 0),
        )
        out.store(
            0, [*totals, coop.reduce(block, value > 1, "|"), coop.reduce(block, value > 0, "min")]
        )

    sums[1, 256](np.ones(256, np.uint8), out := np.zeros(5, int))
    assert out.tolist() == [256, 0, 256, 0, 1]


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_half_floats_round_once(dtype):
    x = np.ones(1024, dtype)
    x[0] = 2048
    assert set(reduce_block(x)) == {float(dtype.type(3071))}


@pytest.mark.parametrize("algorithm", ["warp_reductions", "raking", "raking_commutative_only"])
@pytest.mark.parametrize("threads", [24, 200])
def test_the_same_bits_in_every_thread_on_every_run_and_device(
    algorithm, threads, each_order, monkeypatch
):
    x = (np.random.default_rng(0).normal(size=threads) * 1e3).astype(np.float32)
    results = [reduce_block(x, algorithm=algorithm) for _ in each_order()]
    monkeypatch.setenv("GPUCOOP_DEVICE", "sim:sm_75")
    results.append(reduce_block(x, algorithm=algorithm))
    (total,) = np.unique(results)
    assert total == pytest.approx(x.sum(dtype=float), abs=0.01)


def test_thread_data_is_inferred_and_left_intact():
    @gp.kernel
    def shares(x):
        items, first = coop.ThreadData(4), gp.thread_idx.x * 4
        for i in range(len(items)):
            items[i] = x[first + i]
        total = coop.sum(coop.this_block(), items)
        for i in range(len(items)):
            x[first + i] = items[i] / total

    shares[1, 64](x := np.arange(256.0))
    np.testing.assert_array_equal(x, np.arange(256) / (255 * 128))


def test_argmax_is_a_lambda():
    @gp.kernel
    def argmax(x, out):
        block = coop.this_block()
        own = x[block.rank()], block.rank()
        _, out[block.rank()] = coop.reduce(block, own, lambda a, b: b if b[0] > a[0] else a)

    x = np.random.default_rng(0).integers(0, 20, 300).astype(np.float16)
    argmax[1, 300](x, out := np.zeros(300, int))
    assert set(out) == {x.argmax()}


class Moments(NamedTuple):
    count: int
    mean: float
    squares: float


def merge(a, b):
    count, delta = a.count + b.count, b.mean - a.mean
    squares = a.squares + b.squares + delta * delta * a.count * b.count / count
    return Moments(count, a.mean + delta * b.count / count, squares)


def test_welfords_variance_is_a_callback():
    @gp.kernel
    def variance(x, out):
        block = coop.this_block()
        value = x[block.rank()] if block.rank() < len(x) else 0
        total = coop.reduce(block, Moments(1, value, x.dtype(0)), merge, valid_items=len(x))
        out[()] = total.squares / total.count

    x = np.random.default_rng(0).normal(1e9, 1, 200)
    variance[1, 256](x, out := np.zeros(()))
    assert out == pytest.approx(x.var(), rel=1e-6)


def test_lambdas_on_one_line_are_told_apart():
    first, last = (lambda a, b: a if a else b), (lambda a, b: b if b else a)
    x = np.array([0, 3, 0, 8, 0])
    assert set(reduce_block(x, binary_op=first)) == {3}
    assert set(reduce_block(x, binary_op=last)) == {8}


@pytest.mark.parametrize("count", [0, -1, 65, 2**32 + 1])
@pytest.mark.parametrize("binary_op", ["max", lambda a, b: a + b], ids=["built-in", "callback"])
def test_a_run_time_prefix_out_of_range_is_reported(count, binary_op):
    @gp.kernel
    def prefix(out, count):
        out[0] = coop.reduce(coop.this_block(), 1, binary_op, valid_items=count)

    with pytest.raises(gp.DeviceError, match=rf"valid_items must lie in 1\.\.64; got {count} "):
        prefix[1, 64](np.zeros(1), count)
