"""Python's numbers mean what they do in Python, and a type that the user names holds."""

import dataclasses
import math
import re

import ml_dtypes
import numpy as np
import pytest
from evaluating import evaluated
from support import all_pairs, edge_cases, on_device

import gpucoop as gp
from gpucoop import coop, tile

HALVES = [np.float16, ml_dtypes.bfloat16]
Index = gp.int16


def test_an_epsilon_beside_half_floats(device):
    assert evaluated(lambda x, eps: x[0] / (math.sqrt(x[1]) + eps), np.zeros(2, "f2"), 1e-8) == 0
    one = np.ones(1, ml_dtypes.bfloat16)
    assert evaluated(lambda x, beta: beta * x[0], one, 0.999) == np.float32(0.999)


def test_half_floats_over_large_numbers(device):
    x = np.full(70_000, 3388, np.float16)
    found = evaluated(lambda x, _: (x[0] / 524288.0, x[0] / len(x)), x, results=2)
    assert found == [3388 / 524288, np.float32(3388 / 70_000)]


def test_python_floats_are_float64(device):
    def clock(x, dt):
        t = 0.0
        for _ in range(10**6):
            t += dt
        return t, x[0] * (0.12 * x.shape[0]), len(x) / 7

    x = np.ones(201)
    assert evaluated(clock, x, 0.001, results=3) == list(clock(x, 0.001))


def test_large_integers_beside_floats(device):
    def times(x, _):
        first = math.inf
        for each in x:
            first = min(first, each)
        return x[0] > 1700000000.0, float(x[1]), first

    x = np.array([1700000060, 1700000063])
    assert evaluated(times, x, results=3) == [True, 1700000063, 1700000060]


@pytest.mark.parametrize("integer", [np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("floating", [np.float16, np.float32, np.float64])
def test_integers_and_floats_compare_exactly(integer, floating, device):
    edges = [2**power + step for power in (11, 24, 30, 53, 62) for step in (-1, 0, 1)]
    whole = np.append(
        edge_cases(integer), np.array([n for n in edges if n < np.iinfo(integer).max], integer)
    )
    with np.errstate(over="ignore"):
        a, b = all_pairs(whole, np.append(edge_cases(floating), whole.astype(floating)))

    def compare(a, b):
        return a < b, a <= b, a == b, a != b, b < a, a >= 2.0**53, a < 2.5, b == 2**24 + 1

    expected = [list(compare(*pair)) for pair in zip(a.tolist(), b.tolist(), strict=True)]
    assert on_device(compare, bool, a, b, results=8).T.tolist() == expected


def test_indices_do_not_wrap(device):
    @gp.kernel
    def fill(out):
        rank = coop.this_block().rank()
        for i in range(41):
            out[rank, i] = i * 10**9 + (1 << i) + rank * 10**9 + 2**i + (rank > 0) * 2**31 * 2

    fill[1, 8](out := np.zeros((8, 41), np.int64))
    rank, i = np.indices(out.shape)
    assert (out == (i + rank) * 10**9 + 2 ** (i + 1) + (rank > 0) * 2**32).all()


def test_the_indices_of_a_tile_do_not_wrap(device):
    @gp.kernel
    def fill(out):
        rows, columns = tile.indices(coop.this_warp(), (16, 8))
        tile.store(out.tile(0, 0), rows * 10**9 + columns)

    fill[1, 32](out := np.zeros((16, 8), np.int64))
    assert (out == np.arange(16)[:, None] * 10**9 + np.arange(8)).all()


def test_a_tile_that_starts_at_a_literal_does_not_wrap(device):
    @gp.kernel
    def fill(out):
        total = tile.full(coop.this_warp(), (16, 8), 0)
        for _ in range(len(out)):
            total += 2**30
        tile.store(out.tile(0, 0), total)

    fill[1, 32](out := np.zeros((16, 8), np.int64))
    assert (out == 2**34).all()


def test_int_of_a_tiles_items_does_not_wrap(device):
    @gp.kernel
    def double(x, out):
        items = tile.load(coop.this_warp(), x, (16, 8))
        tile.store(out, tile.map(int, items) + items)

    double[1, 32](np.full((16, 8), 2**31, np.uint32), out := np.zeros((16, 8), np.int64))
    gp.synchronize()
    assert (out == 2**32).all()


def test_a_hash_wraps_in_the_type_that_it_starts_from(device):
    def hashed(x, seed):
        h = np.uint32(17)
        for i in range(len(x)):
            h = h * 31 + x[i]
            h ^= seed + i
            h ^= h >> 15
        return h

    x = np.arange(200, dtype=np.uint8)
    with np.errstate(over="ignore"):
        assert evaluated(hashed, x, 12345, dtype=np.int64) == hashed(x, 12345)


def mixes_a_seed(x, seed):
    return ((x[0] ^ seed) * 0x45D9F3B) >> 16


def mixes_a_counter(x, _):
    h, count = x[0], 0
    while count < 9:
        h, count = (h ^ count) * 0x45D9F3B, count + 1
    return h >> 1


def widens_in_place(x, _):
    seconds = x[0]
    seconds = int(seconds) * 1000
    return seconds


def subtracts_integers(x, _):
    return int(x[0]) - int(x[1])


def hashes_in_64_bits(x, _):
    h = 0xCBF29CE484222325
    for item in x:
        h = ((h ^ int(item)) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
    return h % 1000 - 1000


@pytest.mark.parametrize(
    "function",
    [mixes_a_seed, mixes_a_counter, widens_in_place, subtracts_integers, hashes_in_64_bits],
)
@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_unsigned_items_wrap_until_int_takes_them(function, dtype, device):
    x = np.array([1_700_000_000, 4_000_000_000], dtype)
    with np.errstate(over="ignore"):
        assert evaluated(function, x, 42, dtype=np.int64) == function(x, 42)


def test_plain_helpers_and_dataclasses_keep_the_types_that_they_name(device):
    @dataclasses.dataclass
    class Size:
        side: gp.int64

    def area(side: np.int64):
        return side * side

    def areas(x, _):
        return area(x[0]), Size(x[0]).side * x[0]

    assert evaluated(areas, np.int32([100_000]), results=2) == [1e10, 1e10]


def test_an_undecorated_helper_sees_the_kind_of_a_number(device):
    def kinds(number):
        return isinstance(number, int), isinstance(number, np.floating), np.isscalar(number)

    found = evaluated(lambda x, n: (*kinds(n), *kinds(x[0])), np.float32([1]), 3, results=6)
    assert found == [*kinds(3), *kinds(np.float32(1))]


def test_thread_data_keeps_an_index_whole_beside_a_float32(device):
    def best(x, first):
        found = coop.ThreadData.of([math.inf, -1])
        for i in range(len(x)):
            if x[i] < found[0]:
                found[1], found[0] = first + i, x[i]
        return found[1]

    assert evaluated(best, np.float32([3, 1, 2]), 2**24) == 2**24 + 1


def test_signed_and_unsigned_items_mix_as_in_numpy(device):
    for signed, unsigned in ((np.int8, np.uint8), (np.int32, np.uint32), (np.int8, np.uint32)):
        a, b = all_pairs(edge_cases(signed), edge_cases(unsigned))
        assert (on_device(lambda a, b: a - b, np.int64, a, b) == a - b).all()


@gp.func
def square(a: gp.int64):
    return a * a


@gp.func
def narrowed(a: "Index") -> np.int8:
    return a * 2


def test_a_type_that_is_named_holds(device):
    def named(x, _):
        t, wide, wrapped = np.float64(0), gp.int32(100_000), 0
        small: gp.uint8 = 0
        alike: x.dtype = 0

        def halved(a: gp.float64):
            return a / 2

        for item in x:
            t += item
            small += 1
            alike += 0.1
            wrapped = gp.uint8(wrapped + 1)
        return (
            t,
            square(wide),
            narrowed(65536 + wide - 100_000 + 70),
            small,
            wrapped,
            alike,
            halved(x[0]) / 3,
        )

    x = np.full(1000, 0.1, np.float32)
    exact = x.astype(np.float64)
    wanted = [exact.cumsum()[-1], 10**10, 140 - 256, 232, 232, x.cumsum()[-1], exact[0] / 2 / 3]
    assert evaluated(named, x, results=7) == wanted


def test_thread_data_of_literals_takes_floats(device):
    def halves(x, _):
        totals = coop.ThreadData.of([0, 3])
        for _ in range(64):
            totals[1] = totals[0] * 2
            totals[0] += 0.5
        return totals[0], totals[1]

    assert evaluated(halves, [0], results=2) == [32, 63]


def test_round_to_digits(device):
    x = np.array([0.4567, 2.675, 0.125, 0.375, -1.005, 1e300, -0.001, np.inf, 1250.0, 1350.0])
    found = on_device(gp.func(lambda x: (round(x, 2), round(x, -2))), np.float64, x, results=2)
    assert found.tolist() == [[round(each, n) for each in x.tolist()] for n in (2, -2)]
    assert evaluated(lambda x, _: round(x[0], 2), np.float32([0.4567])) == np.float32(0.46)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, e: 2**e, "negative power; got -2"),
        (lambda x, e: x[0] ** e, "negative power; got -2"),
        (lambda x, e: 1 << e, "shift count cannot be negative; got -2"),
        (lambda x, e: gp.uint32(1) * e, "beside a uint32 an integer must be one; got -2"),
        (lambda x, e: int(gp.uint64(e)) - 1, "no int64 equals 18446744073709551614 - 1"),
        (lambda x, e: gp.math.popcount(e), "negative Python integer"),
        (lambda x, e: x[0] // (e + 2), "division by zero"),
        (lambda x, e: len(x) % (e + 2), "division by zero"),
        (lambda x, e: int(x[0] * 1e9), "no integer of 64 bits equals"),
        (lambda x, e: math.floor(e * math.nan), "no integer of 64 bits equals"),
        (lambda x, e: min(math.inf, x[0]), "1700000000000000001 shares a variable with a float"),
        (lambda x, e: x[0] if e else 0.5, "1700000000000000001 shares a variable with a float"),
    ],
)
def test_what_has_no_python_meaning_is_an_error(function, message, device):
    with pytest.raises(gp.DeviceError, match=message) as caught:
        evaluated(function, [1700000000000000001], -2)
    assert caught.value.location.line == function.__code__.co_firstlineno


def test_collectives_do_not_wrap_in_the_items_type(device):
    @gp.kernel
    def fold(x, out):
        block, prefix = coop.this_block(), coop.ThreadData.of([0])
        rank, item = block.rank(), x[block.rank()]
        out[0, rank] = coop.sum(block, item)
        out[1, rank] = coop.inclusive_sum(block, item // 200)
        out[2, rank] = coop.sum(block, rank * 10**6)
        out[3, rank] = coop.reduce(block, rank * 10**6, lambda a, b: a + b)
        out[4, rank] = coop.reduce(block, gp.uint8(item if rank < 4 else 1), "product")
        for _ in range(3):
            out[5, rank] = coop.inclusive_sum(block, gp.int32(2**21), running_prefix=prefix)

    fold[1, 512](np.full(512, 200, np.uint8), out := np.zeros((6, 512), np.int64))
    ranks = 511 * 512 // 2 * 10**6
    assert out[:, -1].tolist() == [102400, 512, ranks, ranks, 200**4, 3 * 2**30]


def test_a_fold_of_python_integers_does_not_take_the_type_of_a_uint32(device):
    @gp.kernel
    def fold(x, out):
        warp, own = coop.this_warp(), int(x[0])
        out[0] = coop.reduce(warp, own, lambda a, b: a + b) * x[1]

    fold[1, 32](np.uint32([10**8, 2 * 10**9]), out := np.zeros(1, np.int64))
    gp.synchronize()
    assert out.tolist() == [64 * 10**17]


def test_a_scan_of_python_integers_does_not_take_the_type_of_a_uint32(device):
    @gp.kernel
    def scan(x, out):
        warp = coop.this_warp()
        out[warp.rank()] = coop.exclusive_scan(warp, int(x[0]), "sum", initial_value=1) * x[1]

    scan[1, 32](np.uint32([10**8, 2 * 10**9]), out := np.zeros(32, np.int64))
    gp.synchronize()
    assert out.tolist() == [(1 + n * 10**8) * 2 * 10**9 for n in range(32)]


def test_a_running_prefix_of_half_floats_that_starts_at_a_literal(device):
    @gp.kernel
    def total(x, out):
        prefix = coop.ThreadData.of([0.0])
        for _ in range(3000):
            coop.inclusive_sum(coop.this_thread(), x[0], running_prefix=prefix)
        out[0] = prefix[0]

    total[1, 1](np.ones(1, np.float16), out := np.zeros(1))
    assert out[0] == 3000


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a: (x[0] - 1700000000.0) * gp.float32(1),
        lambda x, a: (x[0] * 1e-3 - 1700000) * gp.float32(1),
        lambda x, a: (1 - (1 - a * 1e20)) * gp.float32(1),
        lambda x, a: x[0] * a * a / (a * 1e-9) * gp.float32(1),
        lambda x, a: math.sin(x[0] * 0.1) * gp.float32(1),
        lambda x, a: math.exp(x[0] * 6e-8) / math.exp(x[0] * 5.9e-8) * gp.float32(1),
    ],
)
def test_float32_is_used_only_where_it_is_accurate(function, device):
    x, a = [1700000063], 1e-30
    assert evaluated(function, x, a) == pytest.approx(float(function(x, a)), rel=1e-6, abs=0)


def instructions(function, *arguments):
    """Those of the kernel's PTX, with their types."""
    ptx = gp.kernel(function).compile(*arguments, block=256).ptx
    return set(re.findall(r"^\t(?:@%\w+ )?([a-z][\w.]+)\s", ptx, re.MULTILINE))


def test_a_float32_kernel_does_no_float64_arithmetic():
    def kernel(x, pixels, out, scale, bias):
        i, total, halves = gp.block_idx.x * 256 + gp.thread_idx.x, 0.0, coop.ThreadData.of([0, 0])
        for j in range(len(x)):
            total += x[j] * (j * 0.5 + 1) / len(x)
            halves[j % 2] += float(x[j]) * 0.5 * x[j]
        shade = (pixels[i] / 255 - 0.5) / 0.25 if i < len(pixels) else 0.0
        out[i, 0] = total * (1 / math.sqrt(len(x))) + shade + halves[0] * (1.0 / scale)
        out[i, 1] = pixels[i] * scale + bias
        out[i, 2] = x[i] > i

    arrays = np.zeros(4, "f4"), np.zeros(4, "u1"), np.zeros((4, 3), "f4")
    used = instructions(kernel, *arrays, 2.0, 1.0)
    assert {each for each in used if "f64" in each} == {"cvt.rn.f32.f64"}  # The two arguments.


def test_index_arithmetic_that_fits_stays_in_32_bits():
    def kernel(x):
        block, shared, turn = coop.this_block(), gp.shared_array(2048, gp.int32), 0
        for j in range(x[0]):
            turn = (turn + 3) % 7
            shared[(block.rank() * 5 + turn) // 3 % 2047] = j
            block.sync()
        count = 0
        for j in range(x[1]):
            count += shared[j % 2048] > 0
        x[2] = coop.sum(block, count)

    used = instructions(kernel, np.zeros(4, np.int32))
    assert not {each for each in used if re.match(r"(mul\.(lo|hi)|div|rem)\..64", each)}
    assert "redux.sync.add.s32" in used or "add.s64" not in used
